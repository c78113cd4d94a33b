"""How the user's own table spells what the rules speak of.

Rules are mined on parsed columns, where " cash" is "cash" and "" is a gap. Polars and SQL run
on the table as it is, so they need the spellings back.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import polars as pl

from lookalike.rules.conditions import Rule
from lookalike.tables import Schema
from lookalike.tables.target import Label

HELD: dict[Any, str] = {pl.Boolean: "boolean", pl.Duration: "duration"}


@dataclass(frozen=True)
class Source:
    """One column's values that stand for a gap, and those that stand for a level."""

    gaps: tuple[Label, ...] = ()
    levels: tuple[tuple[Label, str], ...] = ()
    held: str = ""  # "float", "boolean" or "duration", where the column's kind does not say so

    @classmethod
    def of(cls, column: pl.Series, schema: Schema, levels: set[str]) -> Self:
        """`levels` are those that the rules list."""
        kind, held = schema.kinds[column.name], HELD.get(column.dtype.base_type(), "")
        if kind != "category":
            numbers = pl.Series(schema.gaps, dtype=pl.String).cast(pl.Float64, strict=False)
            gaps = numbers.filter(numbers.is_finite()) if kind == "number" else ()
            return cls(tuple(gaps), (), held)
        values = column.unique().drop_nulls().drop_nans().sort()
        parsed = replace(schema, kinds={column.name: kind}).parse(values.to_frame()).to_series()
        if values.dtype.is_float():
            values, held = values.cast(pl.Float64), "float"
        elif held != "boolean" and not values.dtype.is_integer():
            values = values.cast(pl.String)
        listed = parsed.is_in(levels).fill_null(False)
        pairs = tuple(zip(values.filter(listed), parsed.filter(listed), strict=True))
        plain = all(value == level for value, level in pairs)
        return cls(tuple(values.filter(parsed.is_null())), () if plain else pairs, held)

    def spellings(self, levels: Iterable[str]) -> list[Label]:
        def of(wanted: str) -> list[Label]:
            return [value for value, level in self.levels if level == wanted] or [wanted]

        return [value for level in levels for value in of(level)]

    def parsed(self, name: str, kind: str) -> pl.Expr:
        """The column as conditions test it."""
        pattern = name == "*" or name.startswith("^")  # as `pl.col` would take it
        column = pl.col(f"^{pl.escape_regex(name)}$" if pattern else name).alias("value")
        if kind == "date":
            return column.cast(pl.Datetime("us"))
        if kind == "time" or (kind == "number" and self.held == "duration"):
            return column.cast(pl.Duration("us")).to_physical() / 1e6
        if kind == "number":
            return column.cast(pl.Float64).fill_nan(None).replace(dict.fromkeys(self.gaps))
        changes = {**dict(self.levels), **dict.fromkeys(self.gaps)}
        if self.held == "float":
            changes[float("nan")] = None
            column = column.cast(pl.Float64)
        spelt = pl.Series(list(changes)).cast(pl.String)
        return column.cast(pl.String).replace(
            spelt, pl.Series([*changes.values()], dtype=pl.String)
        )

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        levels = tuple((value, str(level)) for value, level in stored["levels"])
        if not all(isinstance(value, Label) for value in (*stored["gaps"], *dict(levels))):
            raise ValueError("a spelling is neither text nor a number")
        return cls(tuple(stored["gaps"]), levels, str(stored["held"]))


def find_sources(frame: pl.DataFrame, schema: Schema, rules: Iterable[Rule]) -> dict[str, Source]:
    """The sources of those of the rules' columns that are not as parsed already."""
    listed: dict[str, set[str]] = {}
    for condition in (condition for rule in rules for condition in rule.conditions):
        levels = condition.value if isinstance(condition.value, tuple) else ()
        listed.setdefault(condition.column, set()).update(levels)
    sources = {name: Source.of(frame[name], schema, levels) for name, levels in listed.items()}
    return {name: source for name, source in sources.items() if source != Source()}
