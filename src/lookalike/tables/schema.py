"""What each column means: inferred once, stored with a model, applied to later tables."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import polars as pl

from lookalike.storage import StrPath
from lookalike.tables.cells import without
from lookalike.tables.dates import DATETIME, time_format
from lookalike.tables.frames import Table, as_frame
from lookalike.tables.kinds import infer_kind, warn_of_stand_ins
from lookalike.tables.names import as_names, match_columns, require_columns, warn_of_twins
from lookalike.tables.options import KINDS, ReadOptions, check_kinds, gap_spellings
from lookalike.tables.reading import read_batches
from lookalike.tables.rounded_ids import warn_of_rounded_ids
from lookalike.tables.values import as_kind, as_text, is_text

MOST_TYPED_LEVELS = 1_000  # a category with more is not typed by hand
GAP_SPELLINGS = 100  # more than any column of numbers has

_NUMERAL = re.compile(r"0*(0|[1-9][0-9]*)(?:\.0+)?|(?i:true|false)")


def read_for_schema(
    table: Table,
    ignore: str | Iterable[str] = (),
    kinds: Mapping[str, str] | None = None,
    **options: Any,
) -> pl.DataFrame:
    """`as_frame` for a table that a schema is to be inferred from.

    A file's ignored columns stay text, so nothing in them can be an error.
    """
    kinds = {**dict.fromkeys(as_names(ignore), "identifier"), **(kinds or {})}
    frame = as_frame(table, kinds=kinds, **options)
    require_columns(frame.columns, kinds)
    return frame


@dataclass(frozen=True)
class Schema:
    """The kind of each column: number, category, date or identifier."""

    kinds: dict[str, str]
    gaps: tuple[str, ...] = ()  # the user's own spellings of a missing value
    # Categories of numerals, each with its levels that have leading zeros. Programs pass one
    # such level on as 007, 7 and 7.0, or as TRUE and true, and all must find it.
    numerals: dict[str, list[str]] = field(default_factory=dict)
    clocks: tuple[str, ...] = ()  # numbers that are times of day, which are parsed as seconds

    def __post_init__(self) -> None:
        check_kinds(self.kinds)

    @classmethod
    def infer(
        cls,
        table: Table,
        ignore: str | Iterable[str] = (),
        kinds: Mapping[str, str] | None = None,
        gaps: Iterable[Any] = (),
    ) -> Self:
        """Infer the kinds of all columns but the ignored. `kinds` overrides the inference."""
        ignore, given = as_names(ignore), dict(kinds or {})
        frame = read_for_schema(table, ignore, given, gaps=gaps)
        options = ReadOptions(gaps=gap_spellings(gaps))
        leader = frame.columns[0] if frame.width > 3 else None
        columns = [column for column in frame if column.name not in ignore]
        given |= dict.fromkeys(warn_of_rounded_ids(columns, given), "identifier")
        found = {
            c.name: given.get(c.name) or infer_kind(c, options, c.name == leader) for c in columns
        }
        warn_of_stand_ins(without(column, options.gaps) for column in frame)
        numerals = {}
        for column in columns:
            if found[column.name] == "category":
                levels = as_text(column.unique(), options).drop_nulls().unique().sort()
                if (padded := _padded(levels)) is not None:
                    numerals[column.name] = padded
                elif len(levels) <= MOST_TYPED_LEVELS:
                    warn_of_twins(column.name, levels)
        clocks = [c.name for c in columns if found[c.name] == "number" and _holds_times(c)]
        return cls(found, tuple(options.gaps), numerals, tuple(clocks))

    @property
    def features(self) -> list[str]:
        """The columns that describe a row: all but the identifiers."""
        return [name for name, kind in self.kinds.items() if kind != "identifier"]

    def of_kind(self, kind: str) -> list[str]:
        """The columns of one kind."""
        return [name for name, its_kind in self.kinds.items() if its_kind == kind]

    def read(
        self, table: Table, also: Mapping[str, str] | None = None, **options: Any
    ) -> pl.DataFrame:
        """A later table, whole, with its columns spelt as in the first.

        A file is read by the stored kinds and those in `also`. Its other columns stay text.
        """
        options = self._options(also, options)
        return _respelt(as_frame(table, **options), options["kinds"])

    def read_batches(
        self, path: StrPath, also: Mapping[str, str] | None = None, **options: Any
    ) -> Iterator[pl.DataFrame]:
        """`read` for a file, a batch at a time. `options` are those of `read_batches`."""
        options = self._options(also, options)
        for batch in read_batches(path, **options):
            yield _respelt(batch, options["kinds"])

    def parse(self, table: Table, **options: Any) -> pl.DataFrame:
        """The features of a table, matched by name, with null for gaps.

        Numbers are finite Float64, categories String, and dates Datetime without a zone.
        """
        frame = self.read(table, **options)
        require_columns(frame.columns, self.features)
        checked = ReadOptions(
            decimal=options.get("decimal"),
            day_first=options.get("day_first"),
            gaps=self._gaps(options),
        )
        columns = [as_kind(frame[name], self.kinds[name], checked) for name in self.features]
        return pl.DataFrame(
            [
                _as_first_spelt(c, self._spellings[c.name]) if c.name in self.numerals else c
                for c in columns
            ]
        )

    def as_shown(self, parsed: pl.Series) -> pl.Series:
        """A parsed column for people to read: a time of day is one again."""
        if parsed.name not in self.clocks:
            return parsed
        return (parsed * 1e6).round().cast(pl.Int64, strict=False).cast(DATETIME).dt.time()

    def to_json(self) -> dict[str, Any]:
        numerals = {name: levels for name, levels in self.numerals.items() if name in self.kinds}
        return {
            "kinds": dict(self.kinds),
            "gaps": list(self.gaps),
            "numerals": numerals,
            "clocks": [name for name in self.clocks if name in self.kinds],
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        kinds = {str(name): kind for name, kind in stored["kinds"].items()}
        numerals = {name: list(map(str, levels)) for name, levels in stored["numerals"].items()}
        if any(kinds.get(name) != "category" for name in numerals):
            raise ValueError("a column with stored levels is not a category")
        clocks = tuple(name for name in stored.get("clocks", ()) if kinds.get(name) == "number")
        return cls(kinds, gap_spellings(stored["gaps"]), numerals, clocks)

    def __str__(self) -> str:
        titles = dict(
            zip(KINDS, ["numbers", "categories", "dates", "identifiers (not used)"], strict=True)
        )
        groups = {title: self.of_kind(kind) for kind, title in titles.items()}
        return "\n".join(f"{title}: {_some(names)}" for title, names in groups.items() if names)

    @cached_property
    def _spellings(self) -> dict[str, dict[str, str]]:
        return {
            name: {_plain(level): level for level in levels}
            for name, levels in self.numerals.items()
        }

    def _gaps(self, options: Mapping[str, Any]) -> tuple[str, ...]:
        return self.gaps + gap_spellings(options.get("gaps"))

    def _options(self, also: Mapping[str, str] | None, options: dict[str, Any]) -> dict[str, Any]:
        kinds = {**(options.get("kinds") or {}), **self.kinds, **(also or {})}
        return {**options, "kinds": kinds, "other_kind": "identifier", "gaps": self._gaps(options)}


def _holds_times(numbers: pl.Series) -> bool:
    """One time among text that is read as numbers proves that all of it is times."""
    if not is_text(numbers):
        return numbers.dtype == pl.Time
    values = as_text(numbers.unique()).drop_nulls()
    return any(map(time_format, values.head(GAP_SPELLINGS + 1)))


def _some(names: list[str], most: int = 40) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def _respelt(frame: pl.DataFrame, names: Iterable[str]) -> pl.DataFrame:
    changes = {
        own: name for name, own in match_columns(frame.columns, names).items() if own != name
    }
    return frame.rename(changes) if changes else frame


def _plain(level: str) -> str:
    """A numeral without needless zeros, a truth in lower case, and other text as it is."""
    match = _NUMERAL.fullmatch(level)
    return (match[1] or level.lower()) if match else level


def _padded(levels: pl.Series) -> list[str] | None:
    """The levels that `_plain` changes, if all are numerals and no two then become one."""
    if levels.is_empty() or not levels.str.contains(f"^(?:{_NUMERAL.pattern})$").all():
        return None
    plain = {_plain(level): level for level in levels}
    return (
        [level for key, level in plain.items() if key != level]
        if len(plain) == len(levels)
        else None
    )


def _as_first_spelt(text: pl.Series, padded: Mapping[str, str]) -> pl.Series:
    changes = {}
    for level in text.unique().drop_nulls().to_list():
        plain = _plain(level)
        # A new code keeps its zeros if the known ones did.
        spelt = padded.get(plain, level if padded and level.isdecimal() else plain)
        if spelt != level:
            changes[level] = spelt
    return text.replace(changes) if changes else text
