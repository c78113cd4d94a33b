"""Past cases, searchable in any embedding of their columns."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from lookalike.models.backend import Training
from lookalike.models.reasons import Comparer, beside, column_importance
from lookalike.search import Index
from lookalike.storage import Record
from lookalike.tables import Schema, Target
from lookalike.tables.codes import checked, softmax
from lookalike.tables.sampling import balanced_sample
from lookalike.tables.stored import frame_from_record, frame_to_record

MOST_CASES = 100_000

Embed = Callable[[pl.DataFrame], np.ndarray]


@dataclass(frozen=True, eq=False)
class Cases:
    """Training rows, with their coordinates in an index."""

    schema: Schema
    target: Target
    index: Index
    y: np.ndarray
    rows: np.ndarray  # each case's number in the user's table
    identifiers: pl.DataFrame
    features: pl.DataFrame  # the columns that move the embedding most
    importance: np.ndarray  # how far each of them moves it

    @classmethod
    def build(cls, training: Training, embed: Embed, *, seed: int = 0) -> Self:
        """Keep the rows or, of very many, a sample with all of the rare classes."""
        rng = np.random.default_rng(seed)
        kept = training.take(balanced_sample(training.target, training.y, MOST_CASES, rng)[0])
        return cls.of(kept, embed(kept.features), column_importance(kept.features, embed))

    @classmethod
    def of(cls, kept: Training, coordinates: np.ndarray, importance: dict[str, float]) -> Self:
        """Keep these rows. They must be shuffled, because ties go to the earlier row."""
        features = pl.DataFrame([kept.features[name] for name in importance])
        sizes = np.array(list(importance.values()))
        index = Index(coordinates)
        return cls(
            kept.schema, kept.target, index, kept.y, kept.rows, kept.identifiers, features, sizes
        )

    def __len__(self) -> int:
        return len(self.y)

    def explain(self, features: pl.DataFrame, coordinates: np.ndarray, k: int) -> pl.DataFrame:
        """The `k` nearest cases of each row. Their weights fall with distance, and sum to 1."""
        distances, found = self.index.search(coordinates, min(k, len(self)))
        reach = distances[:, -1:]
        weights = softmax(-distances / np.where(reach > 0, reach, 1))
        return self.describe(features, distances, found, weights)

    def describe(
        self, features: pl.DataFrame, distances: np.ndarray, found: np.ndarray, weights: np.ndarray
    ) -> pl.DataFrame:
        """A line for each case `found` for each row."""
        query, rank = np.indices(found.shape).reshape(2, -1)
        found = found.ravel()
        lines = pl.DataFrame(
            {
                "query": query,
                "rank": rank + 1,
                "row": self.rows[found].astype(np.int64),
                "distance": distances.ravel(),
                "label": self.target.decode(self.y[found]),
                "weight": weights.ravel(),
            }
        ).hstack(self._compare(features, query, found))
        return beside(lines, pl.DataFrame([column[found] for column in self.identifiers]))

    @cached_property
    def _compare(self) -> Comparer:
        return Comparer(self.features, self.importance, self.schema)

    def to_record(self) -> Record:
        arrays = {"y": self.y, "rows": self.rows, "importance": self.importance}
        parts = {
            "index": self.index.to_record(),
            "identifiers": frame_to_record(self.identifiers),
            "features": frame_to_record(self.features),
        }
        return Record("cases", {}, arrays, parts)

    @classmethod
    def from_record(cls, record: Record, schema: Schema, target: Target) -> Self:
        index = Index.from_record(record.parts["index"])
        identifiers = frame_from_record(record.parts["identifiers"])
        features = frame_from_record(record.parts["features"])
        y, rows = (checked(record.arrays[name], len(index)) for name in ("y", "rows"))
        labelled = target.is_regression or (y.dtype.kind == "i" and y.min() >= 0)
        if not labelled or (target.classes and y.max() >= len(target.classes)):
            raise ValueError("a case's label is none of the classes")
        lengths = {len(column) for column in (*identifiers, *features)}
        if lengths - {len(y)} or set(features.columns) - set(schema.features):
            raise ValueError("the cases do not fit their columns")
        importance = checked(record.arrays["importance"], features.width)
        return cls(schema, target, index, y, rows, identifiers, features, importance)
