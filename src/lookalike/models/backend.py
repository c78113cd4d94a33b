"""What a table model asks of the method behind it, and the methods by name."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import polars as pl

from lookalike.progress import Progress
from lookalike.storage import Record
from lookalike.tables import Schema, Target
from lookalike.tables.names import listed

if TYPE_CHECKING:
    from lookalike.models.cases import Cases

# Each is imported on first use.
BACKENDS = {
    "knn": "lookalike.models.knn:KnnBackend",
    "net": "lookalike.models.net:NetBackend",
    "seqone": "lookalike.models.net:SeqOneBackend",
    "rules": "lookalike.models.rules:RulesBackend",
}


@dataclass(frozen=True, eq=False)
class Training:
    """Labelled rows, parsed."""

    schema: Schema
    target: Target
    features: pl.DataFrame
    y: np.ndarray  # class codes, or quantities
    rows: np.ndarray  # each row's number in the user's table
    identifiers: pl.DataFrame  # for showing a past case, never for comparing; may have no columns
    groups: np.ndarray | None = None  # rows with the same code must not vouch for each other

    def __len__(self) -> int:
        return len(self.y)

    @property
    def usual(self) -> float:
        """The trivial answer: the commonest class's code, or the mean."""
        return float(self.y.mean() if self.target.is_regression else np.bincount(self.y).argmax())

    def take(self, rows: np.ndarray) -> Self:
        """The rows at these positions."""
        return replace(
            self,
            features=self.features[rows],
            y=self.y[rows],
            rows=self.rows[rows],
            identifiers=self.identifiers[rows] if self.identifiers.width else self.identifiers,
            groups=None if self.groups is None else self.groups[rows],
        )


class Backend(ABC):
    """A way to score parsed rows. Everything else about a model is `TableModel`'s work."""

    # Whether a fit is short, safe beside other fits in threads, and calls `progress` often.
    # Such a back end is cross-validated on small tables, and its fits run side by side.
    quick: ClassVar[bool] = False
    # Whether `decide` gives the classes. If so, scores get no calibration and no threshold.
    decides: ClassVar[bool] = False
    # The past cases that `explain` shows, or None if it gives other reasons.
    cases: "Cases | None"

    @classmethod
    @abstractmethod
    def fit(cls, training: Training, *, seed: int, progress: Progress) -> Self:
        """Learn from the rows. Further keyword parameters become options of `lookalike.fit`."""

    def refit(self, training: Training, **options: Any) -> Self:
        """The final model, from all rows, once this one has been scored on those it did not see."""
        return self.fit(training, **options)

    @abstractmethod
    def scores(self, features: pl.DataFrame) -> np.ndarray:
        """Float64 probabilities of shape (rows, classes), or quantities of shape (rows,)."""

    def decide(self, features: pl.DataFrame) -> np.ndarray:
        """Each row's class code, for a back end that `decides`."""
        raise NotImplementedError

    @abstractmethod
    def explain(self, features: pl.DataFrame, k: int) -> pl.DataFrame:
        """The reasons for each row's score. The first column, `query`, is the row's position."""

    def describe(self) -> str:
        """One line on what was learned."""
        return ""

    @abstractmethod
    def to_record(self) -> Record: ...

    @classmethod
    @abstractmethod
    def from_record(cls, record: Record, schema: Schema, target: Target) -> Self: ...


def backend_named(name: str) -> type[Backend]:
    if name not in BACKENDS:
        raise ValueError(f"there is no model {name!r}. Choose from {listed(BACKENDS)}.")
    return resolve_name(BACKENDS[name])
