"""Which rows vote on each query, and how many times over.

A row with a sample weight stands for that many copies of itself. So neighbours are taken until
their copies number k, the last one in part, and a row that is left out loses one copy.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lookalike.neighbors.searchers import Searcher
from lookalike.search.inputs import Rows

BLOCK_CELLS = 2**21  # queries × neighbours that are held at a time
FIRST_RADIUS_BLOCK = 2048  # queries; later blocks go by how many neighbours these had
ROUNDING = 1 - 1e-9  # ten weights of 0.1 make one copy


class Voters(NamedTuple):
    """The voters of some queries, flat and nearest first."""

    queries: np.ndarray  # their places in the batch
    distances: np.ndarray
    rows: np.ndarray
    copies: np.ndarray | None  # above 0; None for one each
    offsets: np.ndarray  # where each query's voters start


class Nearest(NamedTuple):
    """Some queries' neighbours as (queries, depth) arrays, deep enough for the k asked for."""

    queries: np.ndarray
    distances: np.ndarray
    rows: np.ndarray
    copies: np.ndarray | None
    reached: np.ndarray | None  # the running sum of `copies`

    def first(self, k: int) -> Voters:
        if self.copies is None or self.reached is None:
            distances, rows = self.distances[:, :k].ravel(), self.rows[:, :k].ravel()
            return Voters(self.queries, distances, rows, None, np.arange(0, len(rows) + 1, k))
        before = self.reached - self.copies
        taken = (self.copies > 0) & (before < k * ROUNDING)
        copies = np.minimum(self.copies[taken], k - before[taken])
        offsets = _offsets(np.count_nonzero(taken, axis=1))
        return Voters(self.queries, self.distances[taken], self.rows[taken], copies, offsets)

    def stages(self, most: int) -> tuple[np.ndarray | slice, np.ndarray | None, np.ndarray]:
        """Cut `first(most)` where the copies reach each k, for the kernels' running results.

        Returns the voter that each piece comes from, its copies, and each stage's offset.
        """
        count = len(self.queries)
        if self.copies is None or self.reached is None:
            return slice(None), None, np.arange(count * most + 1)
        before = self.reached - self.copies
        taken = (self.copies > 0) & (before < most * ROUNDING)
        low, high = np.maximum(before[taken], 0), np.minimum(self.reached[taken], most)
        first = low.astype(np.int64)
        pieces = np.maximum(np.ceil(high).astype(np.int64) - first, 1)
        voter = np.repeat(np.arange(len(pieces)), pieces)
        stage = np.arange(len(voter)) + (first - _offsets(pieces)[:-1])[voter]
        copies = np.minimum(high[voter], stage + 1) - np.maximum(low[voter], stage)
        cells = np.nonzero(taken)[0][voter] * most + stage
        return voter, copies, _offsets(np.bincount(cells, minlength=count * most))


def nearest(
    searcher: Searcher, queries: Rows | None, k: int, weights: np.ndarray | None
) -> Iterator[Nearest]:
    """Blocks that hold each query once. Those short of k copies are searched again, deeper."""
    joined, wanted = queries is None, None if weights is None or weights.all() else weights > 0
    queries = searcher.rows if queries is None else queries
    usual = 1 if weights is None else min(np.median(weights[weights > 0]), 1)
    depth, waiting = math.ceil(min(k / usual, 4 * k)) + joined, np.arange(queries.shape[0])
    deepest = max(searcher.depth(queries), 1) if weights is not None else depth
    while len(waiting):
        depth, short = min(depth, deepest), []
        for places in np.array_split(waiting, -(-len(waiting) // max(BLOCK_CELLS // depth, 1))):
            distances, rows = searcher.nearest(_take(queries, places), depth, wanted)
            if weights is None:
                yield Nearest(places, *_others(distances, rows, places, joined), None, None)
                continue
            copies = np.maximum(weights[rows] - (joined and rows == places[:, None]), 0)
            block = Nearest(places, distances, rows, copies, reached := copies.cumsum(axis=1))
            enough = reached[:, -1] >= k * ROUNDING
            if depth == deepest and not enough.all():
                raise ValueError(
                    f"n_neighbors is {k}, but a query's {depth} neighbours have a sample weight of "
                    f"{reached[:, -1].min():g} in all. A weight counts copies of a row, so scale "
                    "the weights to a mean of 1 or more."
                )
            short.append(places[~enough])
            yield Nearest(*(array[enough] for array in block))  # type: ignore[index]
        waiting, depth = np.concatenate([waiting[:0], *short]), 3 * depth


def within(searcher: Searcher, queries: Rows | None, radius: float) -> Iterator[Voters]:
    joined = queries is None
    queries = searcher.rows if queries is None else queries
    start, size = 0, FIRST_RADIUS_BLOCK
    while start < queries.shape[0]:
        places = np.arange(start, min(start + size, queries.shape[0]))
        distances, rows, offsets = searcher.within(_take(queries, places), radius)
        start, size = start + size, min(4 * size, max(BLOCK_CELLS * size // (len(rows) + 1), 256))
        if joined:
            others = rows != np.repeat(places, np.diff(offsets))
            distances, rows, offsets = distances[others], rows[others], _offsets(others)[offsets]
        yield Voters(places, distances, rows, None, offsets)


def _take(queries: Rows, places: np.ndarray) -> Rows:
    """A view where the ascending places leave no gap."""
    start, stop = places[0], places[-1] + 1
    return queries[start:stop] if stop - start == len(places) else queries[places]


def _others(
    distances: np.ndarray, rows: np.ndarray, own: np.ndarray, joined: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Drop each row from its own neighbours, or the last of them where it is not among them."""
    if not joined:
        return distances, rows
    past = np.logical_or.accumulate(rows[:, :-1] == own[:, None], axis=1)
    distances, rows = (np.where(past, found[:, 1:], found[:, :-1]) for found in (distances, rows))
    return distances, rows


def _offsets(sizes: np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets
