"""Inverted lists, for sparse rows.

With rows and queries scaled into float32's range, and S what a row shares with the query:

    cosine, dot   S = q·x                      −q·x   = 0 − S
    Euclidean     S = 2 q·x                    d² − ‖q‖² = ‖x‖² − S
    Manhattan     S = Σ |q| + |x| − |q − x|    d − ‖q‖₁  = ‖x‖₁ − S

S has no more terms than either row has entries, so its rounding error is covered by taking that
many units in the last place off each side's length. Other metrics score every row.
"""

import numpy as np
from scipy.sparse import csr_array

from lookalike.kernels.candidates import Source
from lookalike.kernels.collect import Sink
from lookalike.kernels.jit import frozen
from lookalike.kernels.sparse import Lists, Search, search_lists
from lookalike.search import planner
from lookalike.search.finders.base import Finder, Share, steps
from lookalike.search.inputs import Rows
from lookalike.search.metrics import Metric
from lookalike.search.sparse import as_csr, is_moderate, longest_row, new_scorer, row_sums
from lookalike.search.threads import Task

_DISJOINT = {"cosine": 1.0, "dot": 0.0}
_BOUNDED = (*_DISJOINT, "euclidean", "sqeuclidean", "manhattan")
_UNDERFLOW = 2.0**-80  # more than all that float32 can lose below its range


class InvertedLists(Finder):
    method = "inverted lists"
    shares_rows = False
    overhead = 300e-6

    def __init__(self, metric: Metric, rows: Rows) -> None:
        super().__init__(metric, planner.Shape(*rows.shape), None)
        self.rows, self.longest = as_csr(rows), longest_row(rows)
        self.bounded = metric.name in _BOUNDED and is_moderate(rows)
        self.scale = 1 / (abs(rows.data).max(initial=0) or 1) if self.bounded else 1.0
        # A hashed vocabulary may have far more columns than entries: only those used get lists.
        self.used = np.unique(rows.indices) if rows.shape[1] > 4 * rows.nnz else None
        values, lengths = self._scaled(rows, as_query=False)
        by_column = self._over_lists(rows, values).tocsc()
        base = (
            self._least(rows, lengths).astype(np.float32)
            if self.bounded
            else np.zeros(rows.shape[0], np.float32)
        )
        self.lists = Lists(
            as_csr(by_column, np.float32, np.int32),
            frozen(base),
            float(base.min()),
            absolute=metric.name == "manhattan",
            squared=metric.name == "euclidean",
            disjoint=_DISJOINT.get(metric.name, np.nan),
        )
        entries = (np.diff(by_column.indptr) ** 2.0).sum() / rows.shape[0]
        self._plan = planner.inverted_lists(self.shape, entries if self.bounded else None, rows.nnz)

    def plan(self, k: float) -> planner.Plan:
        return self._plan

    def bytes_each(self) -> int:
        return 64 * (self.longest + 1)

    @np.errstate(all="ignore")
    def _scaled(self, rows: Rows, as_query: bool) -> tuple[np.ndarray, np.ndarray]:
        """The values as the lists compare them, and each row's length in the metric's sense."""
        name, values = self.metric.name, rows.data * self.scale
        if name == "cosine":
            lengths = np.maximum(
                np.sqrt(row_sums(rows, rows.data**2)), max(self.metric.parameter, 1e-150)
            )
            return rows.data / np.repeat(lengths, np.diff(rows.indptr)), np.ones(len(lengths))
        if name == "manhattan":
            return values, row_sums(rows, abs(values))
        squares = row_sums(rows, values**2)
        return (values, np.sqrt(squares)) if name == "dot" else (values * (1 + as_query), squares)

    def _least(self, rows: Rows, lengths: np.ndarray) -> np.ndarray:
        """A row's own part of the distance, less its part of the error."""
        error = (np.diff(rows.indptr) + 8) * 2.0**-22
        return lengths * ((self.metric.name not in _DISJOINT) - error) - _UNDERFLOW

    def _over_lists(self, rows: Rows, values: np.ndarray) -> Rows:
        """The rows with new values, and with only the columns that have lists."""
        columns, count = rows.indices, rows.shape[1] if self.used is None else len(self.used) + 1
        kept = np.full(len(values), self.bounded)
        if self.used is not None:
            columns = np.searchsorted(self.used, columns)
            kept &= np.append(self.used, -1)[columns] == rows.indices
        offsets = np.append(0, np.cumsum(kept))[rows.indptr]
        return csr_array((values[kept], columns[kept], offsets), (rows.shape[0], count))

    def find(self, source: Source, queries: Rows, share: Share, each: float, sink: Sink) -> Task:
        name, count = self.metric.name, queries.shape[0]
        values, lengths = self._scaled(queries, as_query=True)
        sizes = np.diff(queries.indptr)
        with np.errstate(all="ignore"):
            factors = np.full(count, self.scale ** (1 + (name in ("dot", "sqeuclidean"))))
            if name == "cosine":
                factors, shifts = np.ones(count), np.full(count, 2.0**-30 - 1)
            elif name == "dot":  # at unit length, as the rows' margins assume
                lengths = np.maximum(lengths, 1e-150)
                values, factors, shifts = (
                    values / np.repeat(lengths, sizes),
                    factors / lengths,
                    np.zeros(count),
                )
            else:
                shifts = -self._least(queries, lengths)
            extreme = row_sums(
                queries, (abs(np.log10(abs(queries.data * self.scale))) > 15) & (queries.data != 0)
            )
        # A query that float32 cannot hold is scored against every row.
        unbounded = (extreme > 0) | (not self.bounded)
        shifts[unbounded], values = np.inf, np.where(np.repeat(unbounded, sizes), 0, values)
        search = Search(
            new_scorer(self.metric, self.shape.width, self.longest + longest_row(queries)),
            self.rows,
            as_csr(queries),
            as_csr(self._over_lists(queries, values), np.float32, np.int32),
            factors,
            shifts,
            np.zeros(self.shape.rows, np.float32),
        )
        for start, stop in steps(0, count, each * count):
            search_lists(source, sink, self.lists, search, start, stop)
            yield stop - start
