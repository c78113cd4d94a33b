"""The one boundary: whatever users call a table becomes a Polars frame."""

import math
import os
from collections.abc import Mapping, Sized
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from lookalike.tables.names import column_names
from lookalike.tables.reading import read_table
from lookalike.tables.values import as_text

# A pandas or Polars frame, a path, a 2-D array, a dict of columns or a list of dicts.
Table: TypeAlias = Any


def as_frame(table: Table, **options: Any) -> pl.DataFrame:
    """A table as a Polars frame. `options` are those of `read_table`, and apply to a path.

    An array's columns are named column_1, column_2 and so on, as in a file without a header.
    """
    if isinstance(table, str | os.PathLike):
        return read_table(table, **options)
    if isinstance(table, pl.DataFrame):
        return table
    if isinstance(table, pl.LazyFrame):
        return table.collect()
    if isinstance(table, Mapping):
        return _from_columns(list(table), list(table.values()))
    import narwhals as nw

    if nw.dependencies.is_pandas_like_dataframe(table):  # whose names may repeat
        return _from_columns(list(table.columns), [column for _, column in table.items()])
    frame = nw.from_native(table, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return frame.to_polars()
    if isinstance(table, list) and table and isinstance(table[0], Mapping):
        names = dict.fromkeys(name for row in table for name in row)
        return as_frame({name: [row.get(name) for row in table] for name in names})
    array = np.asarray(table, object if isinstance(table, list | tuple) else None)
    if array.dtype.names:
        return as_frame({name: array[name] for name in array.dtype.names})
    if array.ndim != 2:
        raise TypeError(
            "a table is a pandas or Polars frame, a path, a 2-D array or a dict of columns, "
            f"not a {type(table).__name__} of shape {array.shape}"
        )
    return _from_columns([""] * array.shape[1], list(array.T))


def _from_columns(names: list[Any], columns: list[Any]) -> pl.DataFrame:
    """Single values are the columns of one row."""
    if all(isinstance(column, str) or not isinstance(column, Sized) for column in columns):
        columns = [[value] for value in columns]
    labels = column_names(map(str, names))
    series = [as_column(column, label) for column, label in zip(columns, labels, strict=True)]
    if uneven := [column for column in series if len(column) != len(series[0])]:
        raise ValueError(
            f"column {uneven[0].name!r} has {len(uneven[0]):,} values, "
            f"and {series[0].name!r} has {len(series[0]):,}"
        )
    return pl.DataFrame(series)


def as_column(values: Any, name: str) -> pl.Series:
    """One column as a Polars series, without pyarrow. Values of mixed types become text."""
    if isinstance(values, pl.Series):
        return values.alias(name)
    if not isinstance(values, np.ndarray | list | tuple | range):
        return _from_foreign(values, name)
    if isinstance(values, np.ndarray) and values.ndim != 1:
        raise ValueError(f"column {name!r} must be 1-D, and has the shape {values.shape}")
    if isinstance(values, np.ndarray) and values.dtype != object:
        if values.dtype.kind in "mM":
            values = values.astype(f"{values.dtype.kind}8[us]")
        return pl.Series(name, values, nan_to_null=True)
    cells = list(values)
    if not set(map(type, cells)) <= {str, type(None)}:
        cells = [cell.item() if isinstance(cell, np.generic) else cell for cell in cells]
        cells = [None if isinstance(cell, float) and math.isnan(cell) else cell for cell in cells]
        types = set(map(type, cells)) - {type(None)}
        if len(types) > 1 and types != {int, float}:
            cells = [None if cell is None else str(cell) for cell in cells]
    return pl.Series(name, cells, strict=False)


def _from_foreign(values: Any, name: str) -> pl.Series:
    import narwhals as nw

    column = nw.from_native(values, series_only=True, pass_through=True)
    if not isinstance(column, nw.Series):
        return as_column(np.asarray(values), name)
    if not column.implementation.is_pandas_like():
        return column.to_polars().alias(name)
    if isinstance(column.dtype, nw.Datetime) and column.dtype.time_zone:
        return as_column(column.to_numpy(), name).dt.replace_time_zone("UTC")
    if isinstance(values.dtype, np.dtype) and values.dtype.kind != "O":
        return as_column(values.to_numpy(), name)
    series = as_column(values.astype(object).to_numpy(object, na_value=None), name)
    if column.dtype in (nw.Categorical, nw.Enum) and series.dtype.is_numeric():
        return as_text(series).cast(pl.Categorical)
    return series
