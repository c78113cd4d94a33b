"""`Index`: rows that are kept for searching."""

import threading
from itertools import pairwise
from typing import Any, Self

import numpy as np

from lookalike import storage
from lookalike.kernels.jit import frozen
from lookalike.progress import Progress
from lookalike.search import inputs, records
from lookalike.search.contents import USUAL_K, Contents, new_part
from lookalike.search.inputs import Rows
from lookalike.search.metrics import resolve


class Index:
    """Rows to search exactly, under one metric. The index keeps its own copy of them.

    Results are ordered by (distance, row number). Rows are numbered from 0 as they arrive, and a
    number is never used again. Any number of threads may search while another adds or removes.

    >>> index = Index([[0, 0], [3, 4], [1, 0]])
    >>> distances, rows = index.search([0, 0], k=2)
    >>> distances.tolist(), rows.tolist()
    ([[0.0, 1.0]], [[0, 2]])
    """

    def __init__(
        self, rows: Any, metric: str = "euclidean", p: float | None = None, *, eps: float = 0.0
    ) -> None:
        chosen, values = resolve(metric, p, eps), inputs.as_rows(rows)
        chosen.check(values.shape[1], inputs.is_sparse(values))
        values = inputs.copied(values)
        inputs.check_finite(values, "rows")
        self._start(Contents.of(new_part(chosen, values, 0)), inputs.column_names(rows))
        self._returning = inputs.returning(rows)

    def _start(self, contents: Contents, columns: list[str] | None) -> None:
        self._contents, self._columns, self._changing = contents, columns, threading.Lock()
        self._returning = inputs.returning()

    def __len__(self) -> int:
        return self._contents.size()

    def __contains__(self, row_number: int) -> bool:
        return bool((self.row_numbers == row_number).any())

    def __repr__(self) -> str:
        p = "" if self.p is None else f", p={self.p:g}"
        return f"<Index of {len(self):,} rows × {self.width:,} columns, {self.metric}{p}>"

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
        """The live rows, read-only, in the order of `row_numbers`."""
        rows = self._contents.rows()
        return rows.copy() if inputs.is_sparse(rows) else frozen(rows)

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

    def within(
        self, queries: Any, radius: Any, where: Any = None, *, progress: Progress = False
    ) -> tuple[list[Any], list[Any]]:
        """The distances and row numbers of all rows no farther than `radius`, one array a query.

        The radius is one number, or one for each query. `queries` and `where` are as in `search`.
        """
        distances, rows, offsets = self.within_flat(queries, radius, where, progress=progress)
        give = self._returning if queries is None else inputs.returning(queries)
        distances, rows, cuts = give(distances), give(rows), list(pairwise(offsets.tolist()))
        return [distances[a:b] for a, b in cuts], [rows[a:b] for a, b in cuts]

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
        with self._changing:
            first = self._contents.next_number
            if values.shape[0]:
                self._contents = self._contents.with_rows(values)
        return np.arange(first, first + values.shape[0])

    def remove(self, row_numbers: Any) -> None:
        """Remove rows by number. If one of them is not in the index, none is removed."""
        numbers = inputs.as_array(row_numbers, "row numbers")
        if numbers.size and numbers.dtype.kind not in "iu":
            raise TypeError(f"row numbers must be whole numbers, not {numbers.dtype}")
        with self._changing:
            self._contents = self._contents.without(np.unique(numbers).astype(np.int64))

    def prepare(self, queries: int = 10**9, k: int = USUAL_K) -> Self:
        """Do now the preparation that this many queries would pay for.

        An index does so by itself as it is searched. Call this to take that time before serving
        queries, or before `save`: an index from a file keeps what it was saved with.
        """
        for part in self._contents.parts:
            if not part.segment.is_sparse:
                part.segment.expect(queries, k)
        return self

    def plan(self, k: int = USUAL_K) -> str:
        """How the rows are searched now, a line for each group of them."""
        groups = (
            finder for part in self._contents.parts for finder in part.segment.prepared.finders
        )
        return "\n".join(str(finder.plan(k)) for finder in groups)

    def save(self, path: storage.StrPath) -> None:
        """Write one file, atomically, that `lookalike.load` opens on any machine."""
        storage.save(path, self.to_record())

    def to_record(self) -> storage.Record:
        return records.to_record(self._contents, self._columns)

    @classmethod
    def from_record(cls, record: storage.Record) -> Self:
        index = cls.__new__(cls)
        index._start(*records.from_record(record))
        return index

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_record, (self.to_record(),)
