"""From a file to a typed table."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import polars as pl

from lookalike.progress import Progress, track
from lookalike.storage import StrPath


def read_table(
    path: StrPath, *, kinds: Mapping[str, str] | None = None, **options: Any
) -> pl.DataFrame:
    """Read a CSV, TSV, xlsx or Parquet file."""
    path = Path(path)
    if path.suffix == ".parquet":
        return pl.read_parquet(path)
    if path.suffix == ".xlsx":
        return pl.read_excel(path)
    with path.open("rb") as file:
        separator = max(",;\t", key=file.readline().decode(errors="replace").count)
    text = {name: pl.String for name, kind in (kinds or {}).items() if kind != "number"}
    frame = pl.read_csv(path, separator=separator, n_rows=1, infer_schema=False)
    text = {name: dtype for name, dtype in text.items() if name in frame.columns}
    return pl.read_csv(path, separator=separator, infer_schema_length=None, schema_overrides=text)


def read_batches(
    path: StrPath, *, batch_rows: int = 65_536, progress: Progress = False, **options: Any
) -> Iterator[pl.DataFrame]:
    """Read a file a batch at a time."""
    frame = read_table(path, **options)
    with track(progress, Path(path).name, len(frame)) as advance:
        for batch in frame.iter_slices(batch_rows):
            yield batch
            advance(len(batch))
