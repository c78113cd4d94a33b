"""From a table to a file."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import polars as pl

from lookalike.storage import StrPath, atomic_path
from lookalike.tables.frames import Table, as_frame


def write_table(table: Table, path: StrPath) -> None:
    """Write a table in the format that the extension names."""
    with table_writer(path) as write:
        write(as_frame(table))


@contextmanager
def table_writer(path: StrPath) -> Iterator[Callable[[pl.DataFrame], None]]:
    """Give a function that appends a batch. The file appears only if the block succeeds."""
    batches: list[pl.DataFrame] = []
    with atomic_path(path) as draft:
        yield batches.append
        frame = pl.concat(batches)
        if draft.suffix == ".parquet":
            frame.write_parquet(draft)
        elif draft.suffix == ".xlsx":
            frame.write_excel(draft)
        else:
            frame.write_csv(draft, separator="\t" if draft.suffix == ".tsv" else ",")
