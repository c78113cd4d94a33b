"""`Index`: rows that are kept for searching."""

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise, repeat
from typing import Any, Self

import numpy as np

from lookalike import storage
from lookalike.kernels.jit import frozen
from lookalike.progress import Advance, Progress, track
from lookalike.search import devices, inputs, records, threads
from lookalike.search.contents import MANY_QUERIES, USUAL_K, Contents
from lookalike.search.inputs import Rows
from lookalike.search.metrics import resolve
from lookalike.search.streams import Stream
from lookalike.search.writing import write_index

BATCH_ROWS = 2**14  # of queries: each batch makes one pass over an index's codes


class Index:
    """Rows to search exactly, under one metric. The index keeps its own copy of them.

    Results are ordered by (distance, row number). Rows are numbered from 0 as they arrive, and a
    number is never used again. Any number of threads may search while another adds or removes.

    `device` is "cpu", "cuda" or one such as "cuda:1". By default, CUDA tensors are searched on
    their GPU and all else on the CPU.

    >>> index = Index([[0, 0], [3, 4], [1, 0]])
    >>> distances, rows = index.search([0, 0], k=2)
    >>> distances.tolist(), rows.tolist()
    ([[0.0, 1.0]], [[0, 2]])
    """

    def __init__(
        self,
        rows: Any,
        metric: str = "euclidean",
        p: float | None = None,
        *,
        eps: float = 0.0,
        device: Any = None,
    ) -> None:
        chosen, place = resolve(metric, p, eps), devices.device_name(device, rows)
        values = inputs.as_rows(rows)
        chosen.check(values.shape[1], inputs.is_sparse(values))
        empty = Contents(chosen, values.shape[1], inputs.is_sparse(values), (), 0).on(place)
        values = inputs.copied(values)
        inputs.check_finite(values, "rows")
        self._start(empty.with_rows(values), inputs.column_names(rows))
        self._returning = inputs.returning(rows)

    @classmethod
    def build(
        cls,
        rows: Any,
        path: storage.StrPath,
        metric: str = "euclidean",
        p: float | None = None,
        *,
        eps: float = 0.0,
        columns: Sequence[str] | None = None,
        part_rows: int | None = None,
        progress: Progress = False,
    ) -> Self:
        """Stream rows into an index file, which may be far larger than memory, and open it.

        `rows` is a .npy or Parquet file, a folder or a list of them, an array that can be sliced,
        or an iterator over batches. `columns` picks those of Parquet files. `part_rows` rows are
        prepared at a time: by default, about 256 MB. An earlier file at `path` is replaced only
        once the new one is whole.
        """
        chosen = resolve(metric, p, eps)
        write_index(Stream(rows, "rows", columns), path, chosen, part_rows, progress)
        return cls.from_record(storage.load(path))

    def to(self, device: Any) -> Self:
        """An index of the same rows that searches on `device`. Later changes are not shared."""
        index = type(self).__new__(type(self))
        index._start(self._contents.on(devices.device_name(device)), self._columns)
        index._returning = self._returning
        return index

    def _start(self, contents: Contents, columns: list[str] | None) -> None:
        self._contents, self._columns = contents, columns
        self._returning = inputs.returning()

    def __len__(self) -> int:
        return self._contents.size()

    def __contains__(self, row_number: int) -> bool:
        numbers = np.array([row_number])
        if numbers.dtype.kind not in "iu":
            return False
        return any(part.locate(numbers.astype(np.int64))[0][0] for part in self._contents.parts)

    def __repr__(self) -> str:
        p = "" if self.p is None else f", p={self.p:g}"
        on = f", on {self.device}" if self._contents.device else ""
        return f"<Index of {len(self):,} rows × {self.width:,} columns, {self.metric}{p}{on}>"

    @property
    def columns(self) -> list[str] | None:
        """The columns' names, if the rows came with any."""
        return self._columns and list(self._columns)

    @property
    def device(self) -> str:
        return self._contents.device.name if self._contents.device else devices.CPU

    @property
    def width(self) -> int:
        return self._contents.width

    @property
    def metric(self) -> str:
        """The metric's name. Minkowski with p of 1, 2 or infinity goes by its own name."""
        return self._contents.metric.name

    @property
    def p(self) -> float | None:
        return self._contents.metric.p

    @property
    def eps(self) -> float:
        return self._contents.metric.parameter if self.metric == "cosine" else 0.0

    @property
    def row_numbers(self) -> np.ndarray:
        """The live rows' numbers, ascending: the order in which `search(None)` answers."""
        return self._contents.row_numbers()

    @property
    def next_number(self) -> int:
        """The number that the next row added will get, and so the length of a `where` mask."""
        return self._contents.next_number

    @property
    def rows(self) -> Rows:
        """The live rows, read-only, in the order of `row_numbers`.

        An index of several parts joins them in memory for this. `take` reads only some.
        """
        rows = self._contents.rows()
        return rows.copy() if inputs.is_sparse(rows) else frozen(rows)

    def take(self, row_numbers: Any) -> Rows:
        """A copy of the rows with these numbers."""
        return self._contents.take(as_numbers(row_numbers).ravel())

    def search(
        self, queries: Any = None, k: int = 10, where: Any = None, *, progress: Progress = False
    ) -> tuple[Any, Any]:
        """The distances and row numbers of each query's k nearest rows, both (queries, k).

        Without queries, each row's neighbours among the others. `where` is a boolean mask over
        row numbers: only rows where it is true are found.
        """
        batch = None if queries is None else self._conformed(queries, "queries")
        distances, rows = self._contents.nearest(batch, k, where, progress)
        give = self._returning if queries is None else inputs.returning(queries)
        return give(distances), give(rows)

    def search_batches(
        self,
        queries: Any = None,
        k: int = 10,
        where: Any = None,
        *,
        batch_rows: int = BATCH_ROWS,
        columns: Sequence[str] | None = None,
        progress: Progress = False,
    ) -> Iterator[tuple[Any, Any]]:
        """`search` for more queries than memory holds: one answer for each batch, in order.

        `queries` and `columns` are as the rows of `build`. Batches that are given stay as they
        are. Every batch sees the index as it was at the first.
        """
        if operator.index(batch_rows) < 1:
            raise ValueError(f"batch_rows must be at least 1, not {batch_rows}")
        contents, give, done = self._contents, self._returning, 0
        batches: Iterator[tuple[Any, Any]]
        if queries is None:
            total, batches = contents.size(), contents.own_batches(batch_rows)
        else:
            stream = Stream(queries, "queries", columns, self._columns or ())
            total, batches = stream.total, zip(stream.batches(batch_rows), repeat(None))
        with track(progress, "Searching", total) as advance:
            for batch, own_rows in batches:
                if own_rows is None:
                    give = inputs.returning(batch)
                    batch = self._conformed(batch, f"the batch from query {done:,}")
                report = partial(_forward, advance, [0]) if progress else False
                distances, rows = contents.nearest(batch, k, where, report, own_rows)
                done += len(rows)
                yield give(distances), give(rows)

    def within(
        self, queries: Any, radius: Any, where: Any = None, *, progress: Progress = False
    ) -> tuple[list[Any], list[Any]]:
        """The distances and row numbers of all rows no farther than `radius`, one array a query.

        The radius is one number, or one for each query. `queries` and `where` are as in `search`.
        """
        flat = self.within_flat(queries, radius, where, progress=progress)
        return per_query(*flat, self._returning if queries is None else inputs.returning(queries))

    def within_flat(
        self, queries: Any, radius: Any, where: Any = None, *, progress: Progress = False
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`within` as the three NumPy arrays of a CSR matrix: distances, row numbers, offsets."""
        batch = None if queries is None else self._conformed(queries, "queries")
        return self._contents.within(batch, radius, where, progress)

    def _conformed(self, data: Any, name: str) -> Rows:
        return self._contents.conformed(inputs.in_order_of(data, self._columns), name)

    def add(self, rows: Any) -> np.ndarray:
        """Add rows, or one row, and return their numbers. The earlier rows are not rebuilt."""
        values = self._conformed(rows, "the new rows")
        if inputs.is_sparse(values) and not self._contents.is_sparse:
            values = values.toarray()
        values = inputs.copied(values)
        with threads.lock_of(self):
            first = self._contents.next_number
            if values.shape[0]:
                self._contents = self._contents.with_rows(values)
        return np.arange(first, first + values.shape[0])

    def remove(self, row_numbers: Any) -> None:
        """Remove rows by number. If one of them is not in the index, none is removed."""
        numbers = np.unique(as_numbers(row_numbers))
        with threads.lock_of(self):
            self._contents = self._contents.without(numbers)

    def prepare(self, queries: int = MANY_QUERIES, k: int = USUAL_K) -> Self:
        """Do now the preparation that this many queries would pay for.

        An index does so by itself as it is searched. Call this to take that time before serving
        queries, or before `save`: an index from a file keeps what it was saved with.
        """
        for part in self._contents.parts:
            if self._contents.device:
                self._contents.device.prepare(part.segment)
            elif not part.segment.is_sparse:
                part.segment.expect(queries, k)
        return self

    def plan(self, k: int = USUAL_K) -> str:
        """How the rows are searched now, a line for each group of them."""
        if device := self._contents.device:
            return "\n".join(device.plan(part.segment) for part in self._contents.parts)
        groups = (
            finder for part in self._contents.parts for finder in part.segment.prepared.finders
        )
        return "\n".join(str(finder.plan(k)) for finder in groups)

    def save(self, path: storage.StrPath) -> None:
        """Write one file, atomically, that `lookalike.load` opens on any machine."""
        contents = self._contents
        records.save(path, records.head(contents, self._columns), records.part_records(contents))

    def to_record(self) -> storage.Record:
        return records.to_record(self._contents, self._columns)

    @classmethod
    def from_record(cls, record: storage.Record) -> Self:
        index = cls.__new__(cls)
        index._start(*records.from_record(record))
        return index

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_record, (self.to_record(),), self.device

    def __setstate__(self, device: str) -> None:
        self._contents = self._contents.on(devices.device_name(device))


def per_query(
    distances: np.ndarray, rows: np.ndarray, offsets: np.ndarray, give: Callable[[np.ndarray], Any]
) -> tuple[list[Any], list[Any]]:
    distances, rows, cuts = give(distances), give(rows), list(pairwise(offsets.tolist()))
    return [distances[a:b] for a, b in cuts], [rows[a:b] for a, b in cuts]


def as_numbers(row_numbers: Any) -> np.ndarray:
    numbers = inputs.as_array(row_numbers, "row numbers")
    if numbers.size and numbers.dtype.kind not in "iu":
        raise TypeError(f"row numbers must be whole numbers, not {numbers.dtype}")
    return numbers.astype(np.int64)


def _forward(advance: Advance, reported: list[int], done: int, total: int) -> None:
    """Count one batch's progress towards that of all."""
    advance(done - reported[0])
    reported[0] = done
