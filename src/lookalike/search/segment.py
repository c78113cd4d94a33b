"""A run of an index's rows that never changes, and the finders that it has earned so far."""

from typing import Self

import numpy as np

from lookalike.kernels import isa
from lookalike.kernels.candidates import Source
from lookalike.kernels.jit import frozen
from lookalike.kernels.pairs import DOUBLE, scorer
from lookalike.search import engine, planner, threads
from lookalike.search.building import Prepared, prepare
from lookalike.search.collectors import Nearest
from lookalike.search.engine import Visit
from lookalike.search.finders.direct import Direct
from lookalike.search.inputs import Rows, is_sparse
from lookalike.search.metrics import Metric
from lookalike.search.sampling import comparable, sample_places

MOST_ROWS = 2**31 - 2**20  # positions are 32-bit, with room for padding

_COUNTING_UP = frozen(np.empty(0, np.int64))
_ALL_ALLOWED = frozen(np.empty(0, bool))
_PATIENCE = 8  # a search waits for clustering only if this many like it would pay for that


class Segment:
    """Rows start with no preparation. They get more when the queries so far would have paid for it.

    That is the ski-rental rule: whatever comes later, the total is at most twice the best.
    """

    def __init__(
        self,
        metric: Metric,
        rows: Rows,
        first: int = 0,
        numbers: np.ndarray | None = None,
        once: bool = False,
    ) -> None:
        if rows.shape[0] > MOST_ROWS:
            raise ValueError(f"at most {MOST_ROWS:,} rows can be added at once")
        self.metric, self.rows, self.first = metric, rows, first
        self._once = once  # the rows serve one search, and are not kept
        self.numbers = _COUNTING_UP if numbers is None else frozen(numbers)
        self.shape, self.is_sparse = planner.Shape(*rows.shape), is_sparse(rows)
        self.unprepared = Prepared([Direct(metric, self.shape, rows.dtype)])
        self.pair_by_pair = planner.pair_by_pair(metric, self.shape)
        self.prepared = self.unprepared
        self._contrast: float | None = None
        self._served, self._next_review, self.is_settled = 0, 0, False
        self.as_bytes = frozen(
            np.empty((len(self), 0), np.uint8) if self.is_sparse else rows.view(np.uint8)
        )
        if self.is_sparse:
            from lookalike.search.finders.inverted import InvertedLists

            self.settle(Prepared([InvertedLists(metric, rows)]))

    def __len__(self) -> int:
        return self.shape.rows

    def row_numbers(self) -> np.ndarray:
        return self.numbers if len(self.numbers) else np.arange(self.first, self.first + len(self))

    def pick(self, by_number: np.ndarray) -> np.ndarray:
        """This segment's entries of an array that has one for every row number."""
        if len(self.numbers):
            return by_number[self.numbers]
        return by_number[self.first : self.first + len(self)]

    def settle(self, prepared: Prepared) -> Self:
        """Keep these finders for good."""
        self.prepared, self.is_settled = prepared, True
        return self

    def expect(self, queries: int, k: int, clustered_for: int | None = None) -> None:
        """Prepare as well as `queries` would pay for; or, for clustering, `clustered_for`."""
        clustered_for = queries if clustered_for is None else clustered_for
        with threads.lock_of(self):
            if not self._is_outdone(queries, k):
                return
            self._improve(queries, k, planner.NO_CONTRAST)
            if self._is_outdone(clustered_for, k) and self._contrast is None:
                self._contrast = self._measure_contrast(k)
            if self._contrast is not None:
                self._improve(clustered_for, k, self._contrast)

    def _best(self, queries: int, k: int, contrast: float | None) -> planner.Plan:
        dimension = self.prepared.finders[0].shape.dimension
        return planner.plan(
            self.metric, planner.Shape(*self.shape[:2], dimension, contrast), queries, k, self._once
        )

    def _is_outdone(self, queries: int, k: int, contrast: float | None = None) -> bool:
        best = self._best(queries, k, contrast or self._contrast)
        new = all(finder.method != best.method for finder in self.prepared.finders)
        return new and best.seconds(queries) < self.prepared.seconds_each(k) * queries

    def _improve(self, queries: int, k: int, contrast: float) -> None:
        def choose(shape: planner.Shape) -> planner.Plan:
            return planner.plan(
                self.metric, shape._replace(contrast=contrast), queries, k, self._once
            )

        if self._is_outdone(queries, k, contrast):
            self.prepared = prepare(self.metric, self.rows, None, choose)

    @np.errstate(all="ignore")
    def _measure_contrast(self, k: int) -> float:
        """Search for a few of the rows, and compare their k-th neighbours with random rows."""
        places = sample_places(len(self), min(len(self), 48))
        collector = Nearest(min(k, len(self) // 2), self.row_numbers()[places])
        visits = self.visits(self.prepared, None, k, 1)
        engine.search(visits, (), self.rows[places], collector, lambda done: None)
        last = np.searchsorted(self.row_numbers(), collector.result()[1][:, -1])
        own, kth = (comparable(self.metric, self.rows[at]) for at in (places, last))
        near, random = (((own - other) ** 2).sum(1) for other in (kth, np.roll(own, 1, 0)))
        return float(np.fmin(np.median(near) / np.median(random), 1)) + 1e-9

    def serve(self, queries: int, k: int) -> Prepared:
        """The finders for a search of this size, once it has been counted towards better ones."""
        self._served += queries
        if self.is_settled or self._served < self._next_review:
            return self.prepared
        # While another thread prepares, a search waits only if it would have to score every row.
        if (lock := threads.lock_of(self)).acquire(blocking=self.prepared is self.unprepared):
            try:
                self.expect(self._served, k, min(self._served, _PATIENCE * queries))
                self._next_review = self._served + self._served // 4
            finally:
                lock.release()
        return self.prepared

    def scorer(self) -> int:
        dtype = DOUBLE if self.is_sparse else self.rows.dtype
        return scorer(isa.current(), self.metric.formula, dtype).address

    def visits(
        self, prepared: Prepared, allowed: np.ndarray | None, k: float, weight: float
    ) -> list[Visit]:
        source = Source(
            self.scorer(),
            self.metric.parameter,
            self.as_bytes,
            self.first,
            self.numbers,
            _ALL_ALLOWED if allowed is None else frozen(allowed),
            prepared.twins,
        )
        finders, dtype = prepared.finders, self.rows.dtype
        return [
            Visit(one, source, dtype, one.plan(k).each, weight / len(finders)) for one in finders
        ]
