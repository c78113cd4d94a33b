"""A frame as a record of plain arrays."""

import numpy as np
import polars as pl

from lookalike.storage import Record


def frame_to_record(frame: pl.DataFrame) -> Record:
    """Numbers, booleans and dates keep their types. Any other column is stored as text."""
    parts = {str(number): _column_to_record(column) for number, column in enumerate(frame)}
    return Record("frame", {"columns": frame.columns}, parts=parts)


def frame_from_record(record: Record) -> pl.DataFrame:
    names = record.meta["columns"]
    try:
        return pl.DataFrame(
            [_column_from_record(record.parts[str(n)]).alias(name) for n, name in enumerate(names)]
        )
    except pl.exceptions.PolarsError as error:
        raise ValueError(f"a stored table does not hold together: {error}") from error


def _column_to_record(column: pl.Series) -> Record:
    meta = {}
    if column.dtype == pl.Date:
        kind, values = "date", column.to_physical()
    elif column.dtype == pl.Datetime:
        kind, values = "datetime", column.dt.replace_time_zone(None).dt.epoch("us")
    elif column.dtype.is_float() or column.dtype.is_integer() or column.dtype == pl.Boolean:
        kind, values = "plain", column
    else:
        levels = column.cast(pl.String).drop_nulls().unique(maintain_order=True)
        kind, values = "text", column.cast(pl.String).cast(pl.Enum(levels)).to_physical()
        meta["levels"] = levels.to_list()
    arrays = {
        "values": values.fill_null(strategy="zero").to_numpy(),
        "gaps": np.flatnonzero(column.is_null().to_numpy()),
    }
    return Record(kind, meta, arrays)


def _column_from_record(record: Record) -> pl.Series:
    if record.arrays["values"].ndim != 1:
        raise ValueError("a stored column has more than one dimension")
    values = pl.Series(record.arrays["values"]).scatter(record.arrays["gaps"], None)
    if record.kind == "text":
        return pl.Series(record.meta["levels"], dtype=pl.String).gather(values)
    dtypes = {"plain": values.dtype, "date": pl.Date(), "datetime": pl.Datetime("us")}
    return values.cast(dtypes[record.kind])
