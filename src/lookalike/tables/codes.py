"""A fitted encoder's parts: plain arrays, applied in float64 to each row on its own.

A `Curve` or a `Lookup` turns one column into a few numbers, and `Mixing` combines them.
"""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from lookalike.storage import Record

LARGEST = np.finfo(np.float64).max / 4  # of a knot: differences between knots stay finite


@dataclass(frozen=True, eq=False)
class Curve:
    """A piecewise-linear function of a number, or of a date in whole epoch seconds.

    `table` has a row for each knot, then one for a gap. Past the outer knots the curve is flat.
    With a `period`, the value is first reduced to [0, period).
    """

    column: str
    knots: np.ndarray
    table: np.ndarray
    period: int = 0

    def __call__(self, column: pl.Series) -> np.ndarray:
        return interpolate(self.table, *locate(quantities(column, self.period), self.knots))

    def to_record(self) -> Record:
        meta = {"column": self.column, "period": self.period}
        return Record("curve", meta, {"knots": self.knots, "table": self.table})

    @classmethod
    def from_record(cls, record: Record) -> Self:
        knots = checked(record.arrays["knots"], None)
        if len(knots) < 2 or (np.diff(knots) <= 0).any():
            raise ValueError("a curve's knots do not ascend")
        table = checked(record.arrays["table"], len(knots) + 1, None)
        return cls(str(record.meta["column"]), knots, table, int(record.meta["period"]))


@dataclass(frozen=True, eq=False)
class Lookup:
    """A category's numbers. `table` has a row for each level, then for an unseen one and a gap."""

    column: str
    levels: pl.Series
    table: np.ndarray

    def __call__(self, column: pl.Series) -> np.ndarray:
        return self.table.take(self.rows(column), 0)

    def rows(self, column: pl.Series) -> np.ndarray:
        """Each value's row in the table."""
        ascending, order = self._sorted
        rows = len(order) + column.is_null().to_numpy()
        if len(order):  # a binary search costs nothing a level, unlike a join or a cast to Enum
            places = np.minimum(ascending.search_sorted(column).to_numpy(), len(order) - 1)
            rows = np.where(ascending[places].eq_missing(column).to_numpy(), order[places], rows)
        return rows

    @cached_property
    def _sorted(self) -> tuple[pl.Series, np.ndarray]:
        order = self.levels.arg_sort()
        return self.levels[order], order.to_numpy()

    def to_record(self) -> Record:
        meta = {"column": self.column, "levels": self.levels.to_list()}
        return Record("lookup", meta, {"table": self.table})

    @classmethod
    def from_record(cls, record: Record) -> Self:
        levels = pl.Series(record.meta["levels"], dtype=pl.String)
        if levels.has_nulls() or levels.n_unique() < len(levels):
            raise ValueError("a category's levels are not distinct")
        table = checked(record.arrays["table"], len(levels) + 2, None)
        return cls(str(record.meta["column"]), levels, table)


@dataclass(frozen=True, eq=False)
class Mixing:
    """From the columns' numbers z to coordinates: z @ direct + max(z @ inner + bias, 0) @ outer.

    The result is rounded to float32. That halves the stored rows, and hides the last bits, in
    which one matrix library differs from another.
    """

    direct: np.ndarray
    inner: np.ndarray
    bias: np.ndarray
    outer: np.ndarray

    def __call__(self, z: np.ndarray) -> np.ndarray:
        hidden = np.maximum(row_products(z, self.inner) + self.bias, 0)
        return (row_products(z, self.direct) + row_products(hidden, self.outer)).astype(np.float32)

    def to_record(self) -> Record:
        return Record("mixing", arrays={f.name: getattr(self, f.name) for f in fields(self)})

    @classmethod
    def from_record(cls, record: Record, inputs: int) -> Self:
        direct = checked(record.arrays["direct"], inputs, None)
        inner = checked(record.arrays["inner"], inputs, None)
        bias = checked(record.arrays["bias"], inner.shape[1])
        return cls(direct, inner, bias, checked(record.arrays["outer"], len(bias), direct.shape[1]))


Code = Curve | Lookup


def quantities(column: pl.Series, period: int = 0) -> np.ndarray:
    """A parsed number or date column as float64, with NaN for gaps."""
    if column.dtype == pl.Datetime:
        column = column.dt.epoch("s")
    return (column % period if period else column).cast(pl.Float64).to_numpy()


def locate(values: np.ndarray, knots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The knot at or below each value, and the share of the way from there to the next.

    A gap lies on a knot of its own, after the last.
    """
    values = np.clip(values, knots[0], knots[-1])
    lower = np.searchsorted(knots[1:-1], values, side="right")
    share = (values - knots.take(lower)) / np.diff(knots).take(lower)
    gaps = np.isnan(values)
    lower[gaps], share[gaps] = len(knots), 0
    return lower, share


def interpolate(table: np.ndarray, lower: np.ndarray, share: np.ndarray) -> np.ndarray:
    """A table's rows at the places that `locate` gives."""
    steps = np.diff(table, axis=0, append=table[-1:])
    return table.take(lower, 0) + share[:, None] * steps.take(lower, 0)


def levels_by_count(column: pl.Series) -> tuple[pl.Series, np.ndarray]:
    """A category's levels, commonest first, and their counts."""
    counted = column.drop_nulls().rename("level").value_counts()
    levels, counts = counted.sort(["count", "level"], descending=[True, False]).get_columns()
    return levels, counts.to_numpy().astype(np.int64)


def row_products(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """`rows @ matrix`, as one product a row: a row's rounding must not depend on its batch."""
    return np.matmul(np.ascontiguousarray(rows, np.float64)[:, None], matrix)[:, 0]


def checked(array: np.ndarray, *shape: int | None) -> np.ndarray:
    """A stored array, if it is finite and has this shape. None stands for any length."""
    fits = array.ndim == len(shape) and all(
        wanted in (None, length) for wanted, length in zip(shape, array.shape, strict=True)
    )
    if not fits or not np.isfinite(array).all():
        raise ValueError(f"an array of shape {array.shape} does not fit the rest")
    return array


def softmax(logits: np.ndarray) -> np.ndarray:
    """Along the last axis. SciPy has one too, but takes a third of a second to import."""
    raised = np.exp(logits - logits.max(-1, keepdims=True))
    return raised / raised.sum(-1, keepdims=True)
