"""A column of any type as the numbers, dates or text that its kind calls for."""

import polars as pl

from lookalike.tables import dates
from lookalike.tables.cells import PADDING, TEXT_GAPS, as_written, without
from lookalike.tables.columns import typed
from lookalike.tables.names import quoted
from lookalike.tables.options import ReadOptions

_DEFAULTS = ReadOptions()
_TICKS_A_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}
_FIRST_DAY, _LAST_DAY = -719_162, 2_932_896  # 0001-01-01 and 9999-12-31, from 1970
# Padding, a gap, or an accent that is stored apart from its letter, as on macOS.
_GAP = "|".join(map(pl.escape_regex, TEXT_GAPS))
_UNTIDY = rf"^[{PADDING}]|[{PADDING}]$|^(?:{_GAP})$|[\p{{M}}\u{{1160}}-\u{{11ff}}]"


def as_kind(column: pl.Series, kind: str, options: ReadOptions = _DEFAULTS) -> pl.Series:
    parse = {"number": as_numbers, "date": as_dates}.get(kind, as_text)
    return parse(column, options)


def as_numbers(column: pl.Series, options: ReadOptions = _DEFAULTS) -> pl.Series:
    """Finite Float64, with null for gaps. Times of day and durations are in seconds."""
    if is_text(column):
        column = typed(column.cast(pl.String), "number", options)
    if column.dtype in (pl.Time, pl.Duration):
        column = column.cast(pl.Duration("us")).to_physical() / 1e6
    elif not column.dtype.is_numeric() and column.dtype not in (pl.Boolean, pl.Null):
        raise _other_type(column, "numbers")
    column = without(column.cast(pl.Float64), options.gaps)
    if column.is_finite().all():
        return column
    if (infinite := column.is_infinite()).any():
        row = infinite.arg_max() or 0
        raise ValueError(
            f"column {quoted(column.name)} is {column[row]} in row {row:,}. Correct it, or name "
            f"it as a gap with --gap={column[row]} (gaps= in Python)."
        )
    return column.fill_nan(None)


def as_dates(column: pl.Series, options: ReadOptions = _DEFAULTS) -> pl.Series:
    """Datetime in microseconds. Times with a zone are given in UTC, without the zone."""
    if is_text(column) or column.dtype.is_numeric():
        column = typed(as_text(column), "date", options)
    elif column.dtype not in (pl.Date, pl.Datetime, pl.Null):
        raise _other_type(column, "dates")
    else:
        check_years(column)
    return column.cast(dates.DATETIME)


def check_years(column: pl.Series, first_row: int = 0) -> None:
    """Refuse stored dates outside Python's calendar. Polars panics on far ones."""
    if isinstance(column.dtype, pl.Datetime):
        days = column.to_physical() // (86_400 * _TICKS_A_SECOND[column.dtype.time_unit])
    elif column.dtype == pl.Date:
        days = column.to_physical()
    else:
        return
    if (outside := (days < _FIRST_DAY) | (days > _LAST_DAY)).any():
        raise ValueError(
            f"column {quoted(column.name)} has a date outside the years 1 to 9999 in row "
            f"{first_row + (outside.arg_max() or 0):,}. It is damaged, or stored in the wrong "
            "unit of time."
        )


def as_text(column: pl.Series, options: ReadOptions = _DEFAULTS) -> pl.Series:
    """String, as a file would hold it. A whole number reads the same from a float."""
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary):
        raise _other_type(column, "text")
    if column.dtype.is_float():
        return without(column.fill_nan(None), options.gaps).cast(pl.String).str.strip_suffix(".0")
    if column.dtype == pl.Datetime:
        return column.dt.to_string("%Y-%m-%d %H:%M:%S%.f").str.strip_suffix(" 00:00:00")
    if not is_text(column):
        text = column.dt.to_string() if column.dtype == pl.Duration else column.cast(pl.String)
        return without(text, options.gaps)
    text = column.cast(pl.String)
    if not options.gaps and not text.str.contains(_UNTIDY).any():
        return text
    return as_written(text, options.gaps).str.normalize("NFC")


def is_text(column: pl.Series) -> bool:
    return column.dtype in (pl.String, pl.Categorical, pl.Enum)


def _other_type(column: pl.Series, wanted: str) -> ValueError:
    return ValueError(
        f"column {quoted(column.name)} holds {column.dtype}, which cannot be used as {wanted}. "
        "Convert it or ignore it."
    )
