"""From parsed columns to the float64 matrix that a net reads. The net does its own scaling."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from lookalike.models.last_days import Jump
from lookalike.storage import Record
from lookalike.tables import Schema
from lookalike.tables.codes import Lookup, levels_by_count, quantities

MOST_LEVELS = 10_000  # of a category; the rarer ones count as unseen
DAY = 86_400
PERIODS = (DAY, 7 * DAY)  # a date also gives its time of day and of the week, in seconds


@dataclass(frozen=True)
class Quantity:
    """A number, or a date in epoch seconds, modulo `period` if there is one. A gap is NaN."""

    column: str
    period: int = 0
    jump: Jump | None = None

    def __call__(self, column: pl.Series) -> np.ndarray:
        values = quantities(column, self.period)
        return (self.jump(values) if self.jump else values)[:, None]

    def to_record(self) -> Record:
        return Record("quantity", {"column": self.column, "period": self.period, "jump": self.jump})

    @classmethod
    def from_record(cls, record: Record) -> Self:
        jump = record.meta.get("jump")
        return cls(
            record.meta["column"],
            int(record.meta["period"]),
            Jump(*map(float, jump)) if jump else None,
        )


@dataclass(frozen=True)
class NetInputs:
    """A part for each column of the matrix. A `Lookup` gives a code, and -1 for an unseen level."""

    parts: list[Quantity | Lookup]

    @classmethod
    def fit(cls, features: pl.DataFrame) -> Self:
        return cls([part for column in features for part in _parts(column)])

    def after(self, jumps: dict[str, Jump]) -> Self:
        """With these jumps in place of any earlier ones."""
        return type(self)(
            [
                part
                if isinstance(part, Lookup) or part.period
                else replace(part, jump=jumps.get(part.column))
                for part in self.parts
            ]
        )

    def __call__(self, features: pl.DataFrame) -> np.ndarray:
        return np.hstack([part(features[part.column]) for part in self.parts])

    @property
    def categories(self) -> dict[int, int]:
        """The number of codes in each column that holds codes: one for each level and a gap."""
        return {
            number: len(part.levels) + 1
            for number, part in enumerate(self.parts)
            if isinstance(part, Lookup)
        }

    def to_record(self) -> Record:
        parts = {str(number): part.to_record() for number, part in enumerate(self.parts)}
        return Record("net-inputs", parts=parts)

    @classmethod
    def from_record(cls, record: Record, schema: Schema) -> Self:
        parts = [
            (Lookup if part.kind == "lookup" else Quantity).from_record(part)
            for part in record.parts.values()
        ]
        for part in parts:
            kinds = ("category",) if isinstance(part, Lookup) else ("number", "date")
            if schema.kinds[part.column] not in kinds:
                raise ValueError(f"the net and the schema disagree on {part.column!r}")
        return cls(parts)


def _parts(column: pl.Series) -> list[Quantity | Lookup]:
    if column.dtype == pl.String:
        levels = levels_by_count(column)[0][:MOST_LEVELS]
        codes = np.r_[np.arange(len(levels)), -1.0, len(levels)]
        return [Lookup(column.name, levels, codes[:, None])]
    periods = [0]
    if column.dtype == pl.Datetime and column.count():
        seconds = quantities(column.drop_nulls())
        periods += [p for p in PERIODS if np.ptp(seconds) > p and np.ptp(seconds % p)]
    return [Quantity(column.name, period) for period in periods]
