"""Cells of text without their padding, and the spellings of a gap."""

from collections.abc import Sequence

import polars as pl

from lookalike.tables.numbers import plain_floats

PADDING = " \t\r\n\0\xa0\u3000\u200b\ufeff"
# Among text only these are gaps: NA is Namibia, and None may be an answer.
TEXT_GAPS = ["", "NULL", "null", "N/A", "n/a", "#N/A", "NaN", "nan", "<NA>", r"\N"]
# Among numbers and dates, these are too.
VALUE_GAPS = [
    *("NA", "na", "Na", "N.A.", "n.a.", "NAN", "NaT", "None", "none", "NONE", "Null", "nil"),
    *("missing", "Missing", "(null)", "(blank)", "unknown", "Unknown", "UNKNOWN"),
    *("无", "空", "缺失", "未知", "不详", "暂无"),
    *("-", "--", "---", "–", "—", "——", "－", "?", ".", "/", "\\"),
    *("#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"),
    *("0000-00-00", "0000-00-00 00:00:00"),
]
TRUTHS = {"true": True, "True": True, "TRUE": True, "false": False, "False": False, "FALSE": False}


def as_written(cells: pl.Series, gaps: Sequence[str] = (), trimmed: bool = False) -> pl.Series:
    """Text without padding, with null for gaps."""
    text = cells if trimmed else cells.str.strip_chars(PADDING)
    spellings = [*TEXT_GAPS, *gaps]
    shortest = text.str.len_bytes().min() or 0
    return without(text, [gap for gap in spellings if len(gap.encode()) >= shortest])  # type: ignore[operator]


def without(column: pl.Series, gaps: Sequence[str]) -> pl.Series:
    """A column with null for these spellings. Among numbers, -200 also stands for -200.0."""
    if not gaps:
        return column
    if column.dtype == pl.String:
        found = column.is_in(gaps)
    elif column.dtype.is_numeric() and (values := plain_floats(pl.Series(gaps))).count():
        found = column.cast(pl.Float64).is_in(values.drop_nulls().to_list())
    else:
        return column
    return column.set(found.fill_null(False), None) if found.any() else column
