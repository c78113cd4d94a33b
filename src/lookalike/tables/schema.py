"""What each column means: inferred once, stored with a model, applied to later tables."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import polars as pl

from lookalike.tables.frames import Table, as_frame, require_columns
from lookalike.tables.values import as_dates, as_numbers, as_text

KINDS = ("number", "category", "date", "identifier")
_PARSERS = {"number": as_numbers, "category": as_text, "date": as_dates}


@dataclass(frozen=True)
class Schema:
    """The kind of each column: number, category, date or identifier."""

    kinds: dict[str, str]

    @classmethod
    def infer(
        cls, table: Table, ignore: str | Iterable[str] = (), kinds: Mapping[str, str] | None = None
    ) -> Self:
        """Infer the kinds of all columns but the ignored. `kinds` overrides the inference."""
        frame = as_frame(table, kinds=kinds)
        ignore = [ignore] if isinstance(ignore, str) else list(ignore)
        kinds = dict(kinds or {})
        require_columns(frame.columns, [*ignore, *kinds])
        return cls({c.name: kinds.get(c.name) or _infer(c) for c in frame.drop(ignore)})

    @property
    def features(self) -> list[str]:
        """The columns that describe a row: all but the identifiers."""
        return [name for name, kind in self.kinds.items() if kind != "identifier"]

    def of_kind(self, kind: str) -> list[str]:
        """The columns of one kind."""
        return [name for name, its_kind in self.kinds.items() if its_kind == kind]

    def parse(self, table: Table, **options: Any) -> pl.DataFrame:
        """The features of a table: Float64 numbers, String categories, Datetime dates."""
        frame = as_frame(table, **{**options, "kinds": self.kinds})
        require_columns(frame.columns, self.features)
        return pl.DataFrame([_PARSERS[self.kinds[name]](frame[name]) for name in self.features])

    def to_json(self) -> dict[str, Any]:
        return {"kinds": dict(self.kinds)}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        return cls(dict(stored["kinds"]))

    def __str__(self) -> str:
        groups = {kind: self.of_kind(kind) for kind in KINDS}
        return "\n".join(f"{kind}: {', '.join(names)}" for kind, names in groups.items() if names)


def _infer(column: pl.Series) -> str:
    distinct = column.n_unique() > max(20, len(column) / 2)
    if column.dtype in (pl.Date, pl.Datetime):
        return "date"
    if column.dtype.is_numeric():
        return "identifier" if distinct and re.search(r"(?i)(\b|_)id$", column.name) else "number"
    return "identifier" if distinct else "category"
