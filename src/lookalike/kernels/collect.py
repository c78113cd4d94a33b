"""Collectors: they take (distance, row number) for a query, and know no metric and no finder."""

from typing import NamedTuple

import numpy as np

from lookalike.kernels.jit import jit, step

NO_ROW = np.iinfo(np.int64).max
SORTED_UP_TO = 24  # shifting a sorted list beats a heap up to this k


class Sink(NamedTuple):
    """The best k rows of each query or, when k is 0, every row within its limit.

    The first keeps k entries a query, from (inf, NO_ROW). The second appends, with the query's
    number in `owners`, and goes on counting when it is full.
    """

    k: int
    limits: np.ndarray  # no row farther than this can enter
    distances: np.ndarray
    rows: np.ndarray
    own_rows: np.ndarray  # the row that each query must not find, or −1
    owners: np.ndarray
    tally: np.ndarray  # one number: the entries appended


@step
def offer(sink: Sink, query: int, distance: float, row: int) -> bool:
    """Offer a row within the query's limit. False means that no later row of its distance fits."""
    if row == sink.own_rows[query]:
        return True
    distances, rows, k, distance = sink.distances, sink.rows, sink.k, distance + 0.0
    if k == 0:
        at = sink.tally[0]
        sink.tally[0] += 1
        if at < len(rows):
            distances[at], rows[at], sink.owners[at] = distance, row, query
        return True
    first = query * k
    worst = first + k - 1 if k <= SORTED_UP_TO else first
    if not _before(distance, row, distances[worst], rows[worst]):
        return False
    if k <= SORTED_UP_TO:
        _insert(distances, rows, first, worst, distance, row)
    else:
        _sink(distances, rows, first, k, 0, distance, row)
    sink.limits[query] = min(sink.limits[query], distances[worst])
    return True


@step
def _before(distance: float, row: int, other: float, other_row: int) -> bool:
    """In integers, which compare in a third of the time. No distance is NaN or −0."""
    return bool(_rank(distance) - (row < other_row) < _rank(other))


@step
def _rank(distance: float) -> np.int64:
    bits = np.float64(distance).view(np.int64)
    return bits ^ ((bits >> 63) & 0x7FFFFFFFFFFFFFFF)


@step
def _insert(
    distances: np.ndarray, rows: np.ndarray, first: int, at: int, distance: float, row: int
) -> None:
    """Put an entry into the sorted stretch from `first`, over the one at `at`."""
    # Every entry is written again, so that no branch depends on where the new one goes.
    to, one, free = np.uint64(at), np.uint64(1), np.uint64(at)
    for _ in range(at - first):
        other, other_row = distances[to - one], rows[to - one]
        moves = _before(distance, row, other, other_row)
        distances[free], rows[free] = other, other_row
        to, free = to - one, free - np.uint64(moves)
    distances[free], rows[free] = distance, row


@step
def _sink(
    distances: np.ndarray,
    rows: np.ndarray,
    first: int,
    size: int,
    at: int,
    distance: float,
    row: int,
) -> None:
    """Put an entry into the max-heap from `first`, over the one at place `at`."""
    distances, rows, one = distances[first:], rows[first:], np.uint64(1)
    hole, last = np.uint64(at), np.uint64(size - 1)
    while hole + hole < last:
        left = hole + hole + one
        right = min(left + one, last)
        child = left + np.uint64(
            _before(distances[left], rows[left], distances[right], rows[right])
        )
        if not _before(distance, row, distances[child], rows[child]):
            break
        distances[hole], rows[hole], hole = distances[child], rows[child], child
    distances[hole], rows[hole] = distance, row


@jit
def sort_stretches(distances: np.ndarray, rows: np.ndarray, offsets: np.ndarray) -> None:
    """Order each stretch between two offsets by (distance, row)."""
    for stretch in range(len(offsets) - 1):
        first, size = offsets[stretch], offsets[stretch + 1] - offsets[stretch]
        for at in range(size // 2 - 1, -1, -1):
            _sink(distances, rows, first, size, at, distances[first + at], rows[first + at])
        for left in range(size - 1, 0, -1):
            distance, row = distances[first + left], rows[first + left]
            distances[first + left], rows[first + left] = distances[first], rows[first]
            _sink(distances, rows, first, left, 0, distance, row)


@jit
def deal(
    queries: np.ndarray,
    distances: np.ndarray,
    rows: np.ndarray,
    ends: np.ndarray,
    all_distances: np.ndarray,
    all_rows: np.ndarray,
) -> None:
    """Append each entry to its query's stretch, which so far reaches to `ends[query]`."""
    for entry, query in enumerate(queries):
        all_distances[ends[query]], all_rows[ends[query]] = distances[entry], rows[entry]
        ends[query] += 1
