"""Rows in .npy and Parquet files, read a stretch at a time. Only Parquet imports Polars."""

import os
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from pathlib import Path
from tokenize import TokenError
from typing import Any, NamedTuple

import numpy as np

from lookalike.search import inputs

SUFFIXES = (".npy", ".parquet")


def is_files(source: Any) -> bool:
    """Whether this is a path, or a list of them."""
    first = source[0] if isinstance(source, list | tuple) and source else source
    return isinstance(first, str | os.PathLike)


def list_files(source: Any, suffixes: Sequence[str] = SUFFIXES) -> list[Path]:
    """The given files, with each folder's in the order of their names, part.2 before part.10."""
    found = []
    for path in map(Path, source if isinstance(source, list | tuple) else [source]):
        found += _in_folder(path, suffixes) if path.is_dir() else [path]
    return found


def _in_folder(folder: Path, suffixes: Sequence[str]) -> list[Path]:
    def wanted(path: Path) -> bool:
        # Drafts, and the notes that Spark and others leave, have names that start like this.
        hidden = any(name[0] in "._" for name in path.relative_to(folder).parts)
        return path.suffix.lower() in suffixes and not hidden and not path.is_dir()

    def order(path: Path) -> list[Any]:
        pieces = re.split(r"([0-9]+)", path.as_posix())
        return [[int(piece) if at % 2 else piece for at, piece in enumerate(pieces)], path]

    paths = sorted(filter(wanted, folder.rglob("*")), key=order)
    if not paths:
        raise ValueError(f"the folder {folder} holds no {' or '.join(suffixes)} files")
    if len({path.suffix.lower() for path in paths}) > 1:
        raise ValueError(f"the folder {folder} holds files of two kinds. Name those to read.")
    return paths


def is_array(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(6) == b"\x93NUMPY" or path.suffix.lower() in (".npy", ".npz")


def load_array(path: Path) -> np.ndarray:
    """The values in a .npy file, memory-mapped."""
    try:
        return np.lib.format.open_memmap(path, "r")
    except (ValueError, OverflowError, SyntaxError, TokenError) as error:
        raise ValueError(f"{path} is not a .npy file of numbers, or is damaged ({error})") from None


@contextmanager
def scanning(path: Path) -> Iterator[Any]:
    """A Parquet file as a lazy Polars frame, whose faults name the file."""
    import polars as pl

    try:
        yield pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise ValueError(f"cannot read {path} as Parquet: {str(error).splitlines()[0]}") from None


def count_rows(frame: Any) -> int:
    import polars as pl

    return frame.select(pl.len()).collect().item()


def stamp_of(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def check_unchanged(path: Path, stamp: tuple[int, int]) -> None:
    """Row numbers hold only while a file stays as it was."""
    if stamp_of(path) != stamp:
        raise ValueError(f"{path} has changed since it was opened")


class RowFile(NamedTuple):
    path: Path
    size: int  # in rows
    columns: list[str] | None  # that are read from a Parquet file
    stamp: tuple[int, int]

    @classmethod
    def open(cls, path: Path, columns: Sequence[str] | None, usual: Sequence[str]) -> "RowFile":
        stamp = stamp_of(path)
        if is_array(path):
            shape = load_array(path).shape
            if len(shape) != 2:
                raise ValueError(f"{path} must be 2-D (rows, columns), but has shape {shape}")
            return cls(path, shape[0], None, stamp)
        with path.open("rb") as file:
            if file.read(4) != b"PAR1":
                raise ValueError(f"{path} is neither a .npy nor a Parquet file")
        with scanning(path) as frame:
            schema = frame.collect_schema()
            chosen = _chosen(schema, columns or (usual if set(usual) <= set(schema) else ()), path)
            return cls(path, count_rows(frame), chosen, stamp)

    def read(self, start: int, stop: int) -> np.ndarray:
        """Finite rows, in memory of their own."""
        check_unchanged(self.path, self.stamp)
        name = str(self.path)
        if self.columns is None:
            rows = inputs.copied(inputs.as_rows(load_array(self.path)[start:stop], name))
        else:
            with scanning(self.path) as frame:
                values = _values(frame.select(_named(self.columns))[start:stop].collect())
            rows = inputs.contiguous(inputs.as_rows(values, name))
        inputs.check_finite(rows, name, start)
        return rows


class RowFiles:
    """The rows of several files, one after another. A slice reads them into an array.

    Of Parquet files, `columns` are read. By default those are the `usual` ones if the first file
    has them, or else its one column of lists, or else all columns.
    """

    def __init__(
        self, source: Any, columns: Sequence[str] | None = None, usual: Sequence[str] = ()
    ) -> None:
        self.files: list[RowFile] = []
        for path in list_files(source):
            self.files.append(RowFile.open(path, columns, usual))
            columns = self.files[-1].columns or columns
        self.starts = np.cumsum([0, *(file.size for file in self.files)]).tolist()
        if not self.starts[-1]:
            self.shape, self.dtype, self.columns = (0, 0), np.dtype(float), []
            return
        first = next(file for file in self.files if file.size).read(0, 1)
        self.shape, self.dtype = (self.starts[-1], first.shape[1]), first.dtype
        self.columns = list(columns) if columns and len(columns) == first.shape[1] else []

    def whole(self) -> Any:
        """All the rows, as a frame if their columns have names."""
        if not self.columns:
            return self[:] if self.shape[0] else np.empty(self.shape)
        import polars as pl

        return pl.from_numpy(self[:], self.columns, orient="row")

    def only(self, start: int, stop: int) -> "RowFiles":
        """The same, for reading within these rows alone. It is small enough to send anywhere."""
        low, high = bisect_right(self.starts, start) - 1, bisect_left(self.starts, stop)
        some = copy(self)
        some.files, some.starts = self.files[low:high], self.starts[low : high + 1]
        return some

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, wanted: slice) -> np.ndarray:
        start, stop, _ = wanted.indices(self.shape[0])
        pieces = []
        for file, first in zip(self.files, self.starts, strict=False):
            low, high = max(start - first, 0), min(stop - first, file.size)
            if low < high:
                rows = file.read(low, high)
                pieces.append(inputs.as_batch(rows, str(file.path), self.shape[1], "those before"))
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)


def _named(columns: list[str]) -> Any:
    from polars.selectors import by_name

    return by_name(columns)


def holds_lists(dtype: Any) -> bool:
    return hasattr(dtype, "inner")


def _chosen(schema: Any, columns: Sequence[str] | None, path: Path) -> list[str]:
    import polars as pl

    lists = [name for name, dtype in schema.items() if holds_lists(dtype)]
    # pandas stores a frame's index as a column, which is no part of the rows.
    plain = [
        name for name in schema if not re.fullmatch(r"__(index_level_\d+|null_dask_index)__", name)
    ]
    chosen = [columns] if isinstance(columns, str) else list(columns or lists or plain)
    for name in chosen:
        if name not in schema:
            raise ValueError(f"{path} has no column {name!r}")
        dtype = schema[name].inner if name in lists and len(chosen) == 1 else schema[name]
        if not (dtype.is_numeric() or dtype == pl.Boolean):
            raise TypeError(
                f"column {name!r} of {path} holds {schema[name]}. Name the columns to read: "
                "columns of numbers, or one column of lists of numbers."
            )
    return chosen


def _values(frame: Any) -> Any:
    column = frame.to_series()
    if not holds_lists(column.dtype):
        return frame
    if not hasattr(column.dtype, "size"):
        column = column.list.to_array(column.list.len().max() or 1)
    return column.to_numpy()
