"""A run of an index's rows that never changes, and the finders that it has earned so far."""

import threading
from collections.abc import Iterator
from typing import Self

import numpy as np

from lookalike.kernels import isa
from lookalike.kernels.candidates import Source
from lookalike.kernels.collect import SORTED_UP_TO
from lookalike.kernels.direct import search_small, small_room
from lookalike.kernels.jit import frozen
from lookalike.kernels.pairs import DOUBLE, scorer
from lookalike.search import engine, planner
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
_NO_CONTRAST = 1.0  # stands in for a contrast that is not measured: no skipping is expected
_SUBSET_BYTES = 2**25  # of codes that a search with a mask may build at a time
_SMALL_SECONDS = 120e-6  # about what the engine takes to set a search up
_PATIENCE = 8  # a search waits for clustering only if this many like it would pay for that


class Segment:
    """Rows start with no preparation. They get more when the queries so far would have paid for it.

    That is the ski-rental rule: whatever comes later, the total is at most twice the best.
    """

    def __init__(
        self, metric: Metric, rows: Rows, first: int = 0, numbers: np.ndarray | None = None
    ) -> None:
        if rows.shape[0] > MOST_ROWS:
            raise ValueError(f"at most {MOST_ROWS:,} rows can be added at once")
        self.metric, self.rows, self.first = metric, rows, first
        self.numbers = _COUNTING_UP if numbers is None else frozen(numbers)
        self.shape, self.is_sparse = planner.Shape(*rows.shape), is_sparse(rows)
        self.direct = Direct(metric, self.shape, rows.dtype)
        self._unprepared = Prepared([self.direct])
        self._pair_by_pair = planner.pair_by_pair(metric, self.shape)
        self._prepared: Prepared | None = self._unprepared  # None while it is being replaced
        self._contrast: float | None = None
        self._served, self._next_review, self.is_settled = 0, 0, False
        self._lock = threading.RLock()
        self._bytes = frozen(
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

    @property
    def prepared(self) -> Prepared:
        if prepared := self._prepared:
            return prepared
        with self._lock:
            return self._prepared or self._unprepared

    def settle(self, prepared: Prepared) -> Self:
        """Keep these finders for good."""
        self._prepared, self.is_settled = prepared, True
        return self

    def expect(self, queries: int, k: int, clustered_for: int | None = None) -> None:
        """Prepare as well as `queries` would pay for; or, for clustering, `clustered_for`."""
        clustered_for = queries if clustered_for is None else clustered_for
        with self._lock:
            if not self._is_outdone(queries, k):
                return
            self._improve(queries, k, _NO_CONTRAST)
            if self._is_outdone(clustered_for, k) and self._contrast is None:
                self._contrast = self._measure_contrast(k)
            if self._contrast is not None:
                self._improve(clustered_for, k, self._contrast)

    def _best(self, queries: int, k: int, contrast: float | None) -> planner.Plan:
        dimension = self.prepared.finders[0].shape.dimension
        return planner.plan(
            self.metric, planner.Shape(*self.shape[:2], dimension, contrast), queries, k
        )

    def _is_outdone(self, queries: int, k: int, contrast: float | None = None) -> bool:
        best = self._best(queries, k, contrast or self._contrast)
        new = all(finder.method != best.method for finder in self.prepared.finders)
        return new and best.seconds(queries) < self.prepared.seconds_each(k) * queries

    def _improve(self, queries: int, k: int, contrast: float) -> None:
        def choose(shape: planner.Shape) -> planner.Plan:
            return planner.plan(self.metric, shape._replace(contrast=contrast), queries, k)

        if self._is_outdone(queries, k, contrast):
            self._prepared = None  # let the old codes go before the new ones are made
            prepared = self._unprepared
            try:
                prepared = prepare(self.metric, self.rows, None, choose)
            finally:
                self._prepared = prepared

    @np.errstate(all="ignore")
    def _measure_contrast(self, k: int) -> float:
        """Search for a few of the rows, and compare their k-th neighbours with random rows."""
        places = sample_places(len(self), 48)
        collector = Nearest(min(k, len(self) // 2), self.row_numbers()[places])
        visits = self._visits(self.prepared, None, k, 1)
        engine.search(visits, (), self.rows[places], collector, lambda done: None)
        last = np.searchsorted(self.row_numbers(), collector.result()[1][:, -1])
        own, kth = (comparable(self.metric, self.rows[at]) for at in (places, last))
        near, random = (((own - other) ** 2).sum(1) for other in (kth, np.roll(own, 1, 0)))
        return float(np.fmin(np.median(near) / np.median(random), 1)) + 1e-9

    def nearest_if_small(
        self, queries: Rows | None, k: int
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """The whole answer to a plain search so small that setting it up would take the longer."""
        if type(queries) is not np.ndarray or type(k) is not int or len(self.numbers):
            return None
        count, size = len(queries), self.shape.rows
        if not (0 < k <= min(size, SORTED_UP_TO) and count * self._pair_by_pair < _SMALL_SECONDS):
            return None
        distances, rows = np.empty((count, k)), np.empty((count, k), np.int64)
        score = scorer(isa.current(), self.metric.formula, self.rows.dtype).address
        source = score, self.metric.parameter, self._bytes, self.first
        doubles, room = queries.astype(np.float64, "C"), small_room(count, k)
        unusual = search_small(*source, doubles, k, distances.ravel(), rows.ravel(), room)
        return None if unusual else (distances, rows)

    def visits(
        self, allowed: np.ndarray | None, queries: int, k: int, weight: float
    ) -> tuple[list[Visit], Iterator[Visit] | None]:
        """How to search the allowed rows: visits that are ready, or else ones built on the way."""
        self._served += queries
        if not self.is_settled and self._served >= self._next_review:
            self._next_review = self._served + self._served // 4
            self.expect(self._served, k, min(self._served, _PATIENCE * queries))
        prepared = self.prepared
        kept = len(self) if allowed is None else int(np.count_nonzero(allowed))
        if not kept:
            return [], None
        if allowed is None or kept == len(self) or self.is_sparse:
            if self._is_small(prepared, queries, k):
                prepared = self._unprepared
            return self._visits(prepared, allowed, k, weight), None
        # With most rows masked, a finder meets as many candidates as it would for a larger k.
        wider = k * len(self) / kept
        subset = planner.Shape(
            kept, self.shape.width, prepared.finders[0].shape.dimension, _NO_CONTRAST
        )
        fresh = planner.plan(self.metric, subset, queries, k)
        if fresh.seconds(queries) < prepared.seconds_each(wider) * queries:
            return [], self._subset_visits(allowed, kept, queries, k, weight)
        return self._visits(prepared, allowed, wider, weight), None

    def _is_small(self, prepared: Prepared, queries: int, k: int) -> bool:
        if self.is_sparse or not prepared.finders[0].overhead:
            return False
        return self._unprepared.seconds_each(k) * (queries + 2) < prepared.finders[0].overhead

    def _subset_visits(
        self, allowed: np.ndarray, kept: int, queries: int, k: int, weight: float
    ) -> Iterator[Visit]:
        def choose(shape: planner.Shape) -> planner.Plan:
            return planner.plan(self.metric, shape._replace(contrast=_NO_CONTRAST), queries, k)

        width = self.shape.width
        row_bytes = 40 + (8 * width if width <= planner.WIDEST_TREE else width)
        stretch = -(-len(self) // -(-kept * row_bytes // _SUBSET_BYTES))
        for start in range(0, len(self), stretch):
            positions = np.flatnonzero(allowed[start : start + stretch]).astype(np.int32) + start
            share = weight * len(positions) / kept
            yield from self._visits(
                prepare(self.metric, self.rows, positions, choose), None, k, share
            )

    def _visits(
        self, prepared: Prepared, allowed: np.ndarray | None, k: float, weight: float
    ) -> list[Visit]:
        dtype = DOUBLE if self.is_sparse else self.rows.dtype
        source = Source(
            scorer(isa.current(), self.metric.formula, dtype).address,
            self.metric.parameter,
            self._bytes,
            self.first,
            self.numbers,
            _ALL_ALLOWED if allowed is None else frozen(allowed),
            prepared.twins,
        )
        finders = prepared.finders
        return [Visit(one, source, one.plan(k).each, weight / len(finders)) for one in finders]
