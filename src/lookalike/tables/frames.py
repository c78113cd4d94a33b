"""The one boundary: whatever users call a table becomes a Polars frame."""

import difflib
import os
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import narwhals as nw
import numpy as np
import polars as pl

from lookalike.tables.reading import read_table

# A pandas or Polars frame, a path, a 2-D array, a dict of columns or a list of dicts.
Table: TypeAlias = Any


def as_frame(table: Table, **options: Any) -> pl.DataFrame:
    """A table as a Polars frame. `options` are those of `read_table`, and apply to a path.

    An array's columns are named column_1, column_2 and so on, as in a file without a header.
    """
    if isinstance(table, str | os.PathLike):
        return read_table(table, **options)
    if isinstance(table, pl.DataFrame | pl.LazyFrame):
        return table.lazy().collect() if isinstance(table, pl.LazyFrame) else table
    if isinstance(table, Mapping):
        return pl.DataFrame([as_column(values, str(name)) for name, values in table.items()])
    frame = nw.from_native(table, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return pl.DataFrame(
            [as_column(column, str(column.name)) for column in frame.iter_columns()]
        )
    if isinstance(table, list) and table and isinstance(table[0], Mapping):
        names = dict.fromkeys(name for row in table for name in row)
        return as_frame({name: [row.get(name) for row in table] for name in names})
    array = np.asarray(table, object if isinstance(table, list | tuple) else None)
    if array.ndim != 2:
        raise TypeError(
            "a table is a pandas or Polars frame, a path, a 2-D array or a dict of columns, "
            f"not a {type(table).__name__} of shape {array.shape}"
        )
    return as_frame({f"column_{n}": column for n, column in enumerate(array.T, 1)})


def as_column(values: Any, name: str) -> pl.Series:
    """One column as a Polars series, without pyarrow. Values of mixed types become text."""
    column = nw.from_native(values, series_only=True, pass_through=True)
    if isinstance(column, nw.Series):
        if column.implementation.is_polars():
            return column.to_native().alias(name)
        if not column.implementation.is_pandas_like():
            return column.to_polars().alias(name)
        if isinstance(column.dtype, nw.Datetime) and column.dtype.time_zone:
            return as_column(column.to_numpy(), name).dt.replace_time_zone("UTC")
        values = column.to_native()
        if not isinstance(values.dtype, np.dtype) or values.dtype == object:
            values = values.astype(object).to_numpy(object, na_value=None)
        series = as_column(np.asarray(values), name)
        labels = column.dtype in (nw.Categorical, nw.Enum)
        return series.cast(pl.String).cast(pl.Categorical) if labels else series
    if isinstance(values, np.ndarray) and values.dtype != object:
        if values.dtype.kind in "mM" and np.datetime_data(values.dtype)[0] not in ("us", "ns"):
            values = values.astype(f"{values.dtype.kind}8[us]")
        return pl.Series(name, values)
    cells = [cell.item() if isinstance(cell, np.generic) else cell for cell in values]
    cells = [None if cell != cell else cell for cell in cells]  # NaN is how pandas spells a gap
    types = {type(cell) for cell in cells} - {type(None)}
    if len(types) > 1 and types != {int, float}:
        cells = [None if cell is None else str(cell) for cell in cells]
    return pl.Series(name, cells, strict=False)


def require_columns(columns: Iterable[str], wanted: Iterable[str]) -> None:
    """Raise a `ValueError` that names the wanted columns that a table lacks."""
    present = dict.fromkeys(columns)
    missing = [name for name in wanted if name not in present]
    if not missing:
        return
    folded = {name.casefold(): name for name in present}
    close = difflib.get_close_matches(str(missing[0]).casefold(), folded, 1, 0.75)
    hint = f"Did you mean {folded[close[0]]!r}?" if close else f"It has {listed(present)}."
    raise ValueError(f"the table has no column {listed(missing)}. {hint}")


def listed(values: Iterable[Any], most: int = 12) -> str:
    """Values for a message: quoted, and cut short if they are many."""
    shown = [repr(value) for value in values]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest
