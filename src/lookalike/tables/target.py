"""The column that a model predicts: its task, its classes and their codes."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from lookalike.tables.frames import as_column
from lookalike.tables.kinds import NEARLY_ALL, infer_kind
from lookalike.tables.names import listed, warn_of_twins
from lookalike.tables.options import ReadOptions
from lookalike.tables.values import as_numbers, as_text

TASKS = ("binary", "multiclass", "regression")
MOST_NUMBERED_CLASSES = 30  # whole numbers with more distinct values are a quantity
ROWS_A_NUMBERED_CLASS = 5  # and so are those that hardly repeat

Label = str | int | float | bool


@dataclass(frozen=True)
class Target:
    """A target column. `classes` ascend, and a label's code is its place among them."""

    name: str
    task: str
    classes: tuple[Label, ...] = ()
    positive: Label | None = None

    def __post_init__(self) -> None:
        count = len(self.classes)
        fits = {"regression": count == 0, "binary": count == 2, "multiclass": count > 2}
        if not fits.get(self.task) or self.positive not in (*self.classes, None):
            raise ValueError(f"{count} classes do not fit the task {self.task!r}")

    @classmethod
    def infer(cls, column: Any, task: str = "auto", positive: Label | None = None) -> Self:
        """Describe a column of labels or quantities.

        `task` is "auto", "classification", "binary", "multiclass" or "regression". Of two
        classes, the rarer is the positive one unless `positive` names the other.
        """
        if task not in ("auto", "classification", *TASKS):
            raise ValueError(f"task is 'auto', 'classification' or 'regression', not {task!r}")
        column = _labels(column, getattr(column, "name", None) or "target")
        if task == "auto" and column.dtype == pl.String and _spells_quantity(column):
            column = _labels(as_numbers(column), column.name)
        if task == "regression" or (task == "auto" and positive is None and _is_quantity(column)):
            if positive is not None:
                raise ValueError("a regression has no positive class")
            return cls(as_numbers(column).name, "regression")
        classes, counts = column.rename("label").value_counts().sort("label").get_columns()
        if len(classes) < 2:
            raise ValueError(
                f"the target {column.name!r} needs at least two classes, "
                f"and holds {'only ' + listed(classes) if len(classes) else 'no rows'}"
            )
        if len(classes) > max(MOST_NUMBERED_CLASSES, NEARLY_ALL * len(column)):
            raise ValueError(
                f"the target {column.name!r} has {len(classes):,} classes in {len(column):,} "
                "rows, so there is nothing to learn from. Is it an identifier?"
            )
        if classes.dtype == pl.String:
            warn_of_twins(column.name, classes)
        found = "binary" if len(classes) == 2 else "multiclass"
        if task == "binary" != found:
            raise ValueError(f"the target {column.name!r} has {len(classes):,} classes, not two")
        target = cls(column.name, found, tuple(classes))
        if positive is not None:
            positive = target.classes[target.encode([positive])[0]]
        elif found == "binary":
            positive = classes[0] if counts[0] < counts[1] else classes[1]
        return cls(column.name, found, target.classes, positive)

    @property
    def is_regression(self) -> bool:
        return self.task == "regression"

    @property
    def positive_code(self) -> int | None:
        """The code of the positive class, if there is one."""
        return None if self.positive is None else self.classes.index(self.positive)

    @property
    def kinds(self) -> dict[str, str]:
        """How a later file's target is to be read: pass it to `read_table` among the `kinds`."""
        return {self.name: "number" if self.is_regression else "category"}

    def encode(self, column: Any) -> np.ndarray:
        """Labels as int64 codes, or quantities as float64. A gap or a new label is an error."""
        column = _labels(column, self.name)
        if self.is_regression:
            return _labels(as_numbers(column), self.name).cast(pl.Float64).to_numpy()
        codes = {text: code for code, text in enumerate(as_text(pl.Series(self.classes)))}
        text = as_text(column)
        for label in text.unique(maintain_order=True):
            if label not in codes:
                codes[label] = self._code_of_other_spelling(label)
        return text.replace_strict(codes, return_dtype=pl.Int64).to_numpy()

    def decode(self, codes: np.ndarray) -> np.ndarray:
        """Codes as the labels that they stand for. Quantities come back as they are."""
        return np.asarray(codes) if self.is_regression else np.array(self.classes)[codes]

    def to_json(self) -> dict[str, Any]:
        return {**asdict(self), "classes": list(self.classes)}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        classes = tuple(stored["classes"])
        if not all(isinstance(label, Label) for label in classes):
            raise ValueError("a class is neither text nor a number")
        return cls(str(stored["name"]), stored["task"], classes, stored["positive"])

    def __str__(self) -> str:
        if self.is_regression:
            return f"{self.name}: regression"
        positive = "" if self.positive is None else f", positive {self.positive!r}"
        return f"{self.name}: {len(self.classes):,} classes ({listed(self.classes, 6)}){positive}"

    def _code_of_other_spelling(self, label: str) -> int:
        """Files spell one label in several ways: 1 and 1.0, true and TRUE."""
        number = pl.Series([label]).cast(pl.Float64, strict=False).item()
        for code, known in enumerate(self.classes):
            truth = str(known).lower() in ("true", "false") and str(known).lower() == label.lower()
            if truth or known == number:
                return code
        raise ValueError(
            f"the target {self.name!r} has no class {label!r}. It has {listed(self.classes)}."
        )


def _labels(values: Any, name: str) -> pl.Series:
    """A column without gaps, as integers, floats, booleans or text."""
    column = as_column(values, str(name))
    if column.dtype.is_float() or column.dtype == pl.Decimal:
        column = as_numbers(column)
        whole = column.cast(pl.Int64, strict=False)
        column = whole if whole.cast(pl.Float64).equals(column) else column
    elif not column.dtype.is_integer() and column.dtype != pl.Boolean:
        column = as_text(column)
    if gaps := column.null_count():
        raise ValueError(
            f"the target {column.name!r} is empty in {gaps:,} of {len(column):,} rows, first in "
            f"row {column.is_null().arg_max()}. Fill them in or remove those rows."
        )
    return column


def _spells_quantity(text: pl.Series) -> bool:
    many = text.n_unique() > MOST_NUMBERED_CLASSES
    return many and infer_kind(text, ReadOptions()) == "number"


def _is_quantity(column: pl.Series) -> bool:
    distinct = column.n_unique()
    if not column.dtype.is_numeric() or distinct <= 2:
        return False
    if column.dtype.is_float() or distinct > MOST_NUMBERED_CLASSES:
        return True
    numbered_in_turn = column.min() in (0, 1) and column.max() in (distinct - 1, distinct)
    return not numbered_in_turn and len(column) < ROWS_A_NUMBERED_CLASS * distinct
