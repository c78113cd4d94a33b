"""Which rows vote on each query, and how many times over.

A row with a sample weight stands for that many copies of itself. So neighbours are taken until
their copies number k, the last one in part. A row that is left out goes with all its copies, or
they would vote on it, and k = 1 would look perfect.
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
    copies: np.ndarray | None  # None for one each
    offsets: np.ndarray  # where each query's voters start

    def only(self, kept: np.ndarray) -> "Voters":
        copies = None if self.copies is None else self.copies[kept]
        offsets = _offsets(kept)[self.offsets]
        return Voters(self.queries, self.distances[kept], self.rows[kept], copies, offsets)


class Nearest(NamedTuple):
    """Some queries' neighbours as (queries, depth) arrays, deep enough for the k asked for."""

    queries: np.ndarray
    distances: np.ndarray
    rows: np.ndarray
    copies: np.ndarray | None

    def first(self, k: int) -> Voters:
        if self.copies is None:
            distances, rows = self.distances[:, :k].ravel(), self.rows[:, :k].ravel()
            return Voters(self.queries, distances, rows, None, np.arange(0, len(rows) + 1, k))
        taken, low, high = _spans(self.copies, k)
        offsets = _offsets(np.count_nonzero(taken, axis=1))
        return Voters(self.queries, self.distances[taken], self.rows[taken], high - low, offsets)

    def stages(self, most: int) -> tuple[np.ndarray | slice, np.ndarray | float, np.ndarray]:
        """Cut `first(most)` where the copies reach each k, for the kernels' running results.

        Returns the voter that each piece comes from, its copies, and each stage's offset.
        """
        stages = len(self.queries) * most
        if self.copies is None:
            return slice(None), 1, np.arange(stages + 1)
        taken, low, high = _spans(self.copies, most)
        first = low.astype(np.int64)
        pieces = np.ceil(high).astype(np.int64) - first
        voter = np.repeat(np.arange(len(pieces)), pieces)
        stage = np.arange(len(voter)) + (first - _offsets(pieces)[:-1])[voter]
        copies = np.minimum(high[voter], stage + 1) - np.maximum(low[voter], stage)
        cells = np.nonzero(taken)[0][voter] * most + stage
        return voter, copies, _offsets(np.bincount(cells, minlength=stages))


def _spans(copies: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Lay each query's copies end to end: who lies between 0 and k, from where and to where."""
    ends = np.zeros((len(copies), copies.shape[1] + 1))
    np.cumsum(copies, axis=1, out=ends[:, 1:])
    taken = (copies > 0) & (ends[:, :-1] < k * ROUNDING)
    return taken, ends[:, :-1][taken], np.minimum(ends[:, 1:][taken], k)


def nearest(
    searcher: Searcher, queries: Rows | None, k: int, weights: np.ndarray | None
) -> Iterator[Nearest]:
    """Blocks that hold each query once. Without queries, each row's among the others."""
    joined = queries is None
    queries = searcher.rows if queries is None else queries
    if weights is not None:
        yield from _weighted(searcher, queries, joined, k, weights)
        return
    for places in _blocks(np.arange(queries.shape[0]), k):
        distances, rows = searcher.nearest(_take(queries, places), k + joined)
        if joined:
            # A row with more than k twins before it does not find itself: then the last one goes.
            past = np.logical_or.accumulate(rows[:, :-1] == places[:, None], axis=1)
            distances, rows = (np.where(past, a[:, 1:], a[:, :-1]) for a in (distances, rows))
        yield Nearest(places, distances, rows, None)


def _weighted(
    searcher: Searcher, queries: Rows, joined: bool, k: int, weights: np.ndarray
) -> Iterator[Nearest]:
    """Search as deep as usual weights need, then ever deeper for queries short of k copies."""
    wanted, deepest = None if weights.all() else weights > 0, max(searcher.depth(queries), 1)
    waiting = np.arange(queries.shape[0])
    usual = min(weights.sum() / np.count_nonzero(weights), 1)
    depth = math.ceil(min(k / usual, deepest)) + joined
    while len(waiting):
        depth, short = min(depth, deepest), []
        for places in _blocks(waiting, depth):
            distances, rows = searcher.nearest(_take(queries, places), depth, wanted)
            copies = np.where(joined and rows == places[:, None], 0, weights[rows])
            enough = copies.sum(axis=1) >= k * ROUNDING
            if depth == deepest and not enough.all():
                raise ValueError(
                    f"n_neighbors is {k}, but a query's {depth} neighbours have a sample weight of "
                    f"{copies.sum(axis=1).min():g} in all. A weight counts copies of a row, so "
                    "scale the weights to a mean of 1 or more."
                )
            short.append(places[~enough])
            yield Nearest(places[enough], distances[enough], rows[enough], copies[enough])
        waiting, depth = np.concatenate(short), 3 * depth


def within(
    searcher: Searcher, queries: Rows | None, radius: float, weights: np.ndarray | None
) -> Iterator[Voters]:
    joined = queries is None
    queries = searcher.rows if queries is None else queries
    start, size = 0, FIRST_RADIUS_BLOCK
    while start < queries.shape[0]:
        places = np.arange(start, min(start + size, queries.shape[0]))
        distances, rows, offsets = searcher.within(_take(queries, places), radius)
        start, size = start + size, min(4 * size, max(BLOCK_CELLS * size // (len(rows) + 1), 256))
        found = Voters(places, distances, rows, None if weights is None else weights[rows], offsets)
        if joined:
            found = found.only(found.rows != np.repeat(places, np.diff(offsets)))
        yield found if found.copies is None else found.only(found.copies > 0)


def _take(queries: Rows, places: np.ndarray) -> Rows:
    """A view where the ascending places leave no gap."""
    start, stop = places[0], places[-1] + 1
    return queries[start:stop] if stop - start == len(places) else queries[places]


def _blocks(places: np.ndarray, depth: int) -> Iterator[np.ndarray]:
    size = max(BLOCK_CELLS // depth, 1)
    return (places[start : start + size] for start in range(0, len(places), size))


def _offsets(sizes: np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets
