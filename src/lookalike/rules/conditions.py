"""Conditions and rules as plain data."""

import math
import operator
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Self, TypeVar

import polars as pl

from lookalike.tables import Schema
from lookalike.tables.target import Label

DAY = 86_400  # seconds
COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
OPPOSITES = {"<": ">=", "<=": ">", "in": "not in", "missing": "present"}
OPPOSITES |= {after: before for before, after in OPPOSITES.items()}
OPERATORS = {
    "number": (*COMPARISONS, "missing", "present"),
    "time": (*COMPARISONS, "missing", "present"),
    "date": ("<", ">=", "missing", "present"),  # these alone ignore fractions of a second
    "category": ("in", "not in", "missing", "present"),
}

Column = TypeVar("Column", pl.Series, pl.Expr)


def moment(seconds: float) -> datetime:
    return datetime(1970, 1, 1) + timedelta(seconds=seconds)


def condition_kinds(schema: Schema) -> dict[str, str]:
    """The kind of each column's conditions: its own, but "time" for a time of day."""
    return {name: "time" if name in schema.clocks else kind for name, kind in schema.kinds.items()}


@dataclass(frozen=True)
class Condition:
    """A test of one column.

    `value` is a float for a number, seconds since midnight for a time, whole seconds since 1970
    for a date, a tuple of levels for a category, and None for "missing" and "present". A gap
    passes "missing", and a comparison or a set only if `or_missing` is set. `shown` is a shorter
    form, for people to read.
    """

    column: str
    kind: str
    op: str
    value: Any = None
    or_missing: bool = False
    shown: "Condition | None" = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        if self.op not in OPERATORS.get(self.kind, ()):
            raise ValueError(f"{self.op!r} is no test of a {self.kind}")
        if self.op in COMPARISONS:
            valid = isinstance(self.value, int | float) and math.isfinite(self.value)
            valid = valid and (self.kind != "time" or 0 <= self.value < DAY)
        elif self.op in ("in", "not in"):
            valid = isinstance(self.value, tuple) and set(map(type, self.value)) == {str}
        else:
            valid = self.value is None and not self.or_missing
        if not valid:
            raise ValueError(f"{self.column!r} {self.op} cannot take {self.value!r}")

    def test(self, column: Column) -> Column:
        """Which values pass, never null. The column is as `Schema.parse` gives it."""
        if self.op == "missing":
            return column.is_null()
        if self.op == "present":
            return column.is_not_null()
        if self.op in COMPARISONS:
            bound = moment(self.value) if self.kind == "date" else self.value
            passes = COMPARISONS[self.op](column, bound)
        else:
            passes = column.is_in(self.value)
            passes = passes if self.op == "in" else ~passes
        return passes.fill_null(self.or_missing)

    def opposite(self, gaps: bool = True) -> "Condition":
        """The test that all other rows pass. Without `gaps`, it says nothing of missing values."""
        or_missing = gaps and self.value is not None and not self.or_missing
        return Condition(self.column, self.kind, OPPOSITES[self.op], self.value, or_missing)

    def to_json(self) -> dict[str, Any]:
        stored: dict[str, Any] = {"column": self.column, "kind": self.kind, "op": self.op}
        if self.value is not None:
            stored["value"] = list(self.value) if self.kind == "category" else self.value
            stored["or_missing"] = self.or_missing
        if self.shown and self.shown != self:
            stored["shown"] = self.shown.to_json()
        return stored

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        value = stored.get("value")
        return cls(
            str(stored["column"]),
            stored["kind"],
            stored["op"],
            tuple(value) if isinstance(value, list) else value,
            bool(stored.get("or_missing")),
            cls.from_json(stored["shown"]) if "shown" in stored else None,
        )


@dataclass(frozen=True)
class Rule:
    """Rows that pass all the conditions are of the class `label`."""

    conditions: tuple[Condition, ...]
    label: Label

    def test(self, columns: Mapping[str, pl.Expr]) -> pl.Expr:
        """Which rows pass, given each column as `Schema.parse` gives it."""
        tests = [condition.test(columns[condition.column]) for condition in self.conditions]
        return pl.all_horizontal(tests or pl.repeat(True, pl.len()))

    def __str__(self) -> str:
        from lookalike.rules.wording import conditions_text

        return conditions_text(self.conditions)
