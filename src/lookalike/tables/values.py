"""A column of any type as numbers, dates or text."""

import polars as pl


def as_numbers(column: pl.Series) -> pl.Series:
    """Float64, with null for gaps."""
    return column.cast(pl.Float64).fill_nan(None)


def as_dates(column: pl.Series) -> pl.Series:
    """Datetime in microseconds, without a time zone."""
    if column.dtype == pl.String:
        column = column.str.to_datetime()
    return column.cast(pl.Datetime("us"))


def as_text(column: pl.Series) -> pl.Series:
    """String. A whole number reads the same from an integer and from a float."""
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return column.cast(pl.String)
