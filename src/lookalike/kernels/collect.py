"""Collectors: they take (distance, row number) for a query, and know no metric and no finder."""

from typing import NamedTuple

import numpy as np

from lookalike.kernels.jit import jit, step
from lookalike.kernels.ordering import LANES, Entries, before, clear, copy, insert, sort

SORTED_UP_TO = 48  # inserting each row at once beats sorting them in batches up to this k


class Sink(NamedTuple):
    """The best k rows of each query or, when k is 0, every row within its limit.

    For the first, each query has a list. A short one is always sorted. A long one is sorted when
    it reaches k entries; later ones queue behind those, and are merged in when it is full.

    The second appends to one list for all, with the query's number in `owners`. It goes on
    counting, in `counts[0]`, when that is full.
    """

    k: int
    limits: np.ndarray  # no row farther than this can enter
    own_rows: np.ndarray  # the row that each query must not find, or −1
    length: int  # of a list
    entries: Entries
    counts: np.ndarray
    owners: np.ndarray
    room: Entries  # for sorting a long list


def list_length(k: int) -> int:
    return -(-k // LANES) * LANES if k <= SORTED_UP_TO else k + k // 4


@jit
def open_lists(sink: Sink) -> None:
    for query in range(len(sink.counts)):
        sink.counts[query] = 0
    clear(sink.entries, 0, len(sink.entries.rows) * (0 < sink.k <= SORTED_UP_TO))


@step
def offer(sink: Sink, query: int, distance: float, row: int) -> bool:
    """Offer a row within the query's limit. False means that no later row of its distance fits."""
    if row == sink.own_rows[query]:
        return True
    (distances, rows), k, distance = sink.entries, sink.k, distance + 0.0
    if k == 0:
        at = sink.counts[0]
        sink.counts[0] += 1
        if at < len(rows):
            distances[at], rows[at], sink.owners[at] = distance, row, query
        return True
    first, count = query * sink.length, sink.counts[query]
    worst = np.uint64(first + k - 1)
    if count >= k and not before(distance, row, distances[worst], rows[worst]):
        return False
    if k <= SORTED_UP_TO:
        insert(distances, rows, first, sink.length, distance, row)
        sink.counts[query] = min(count + 1, k)
    else:
        distances[first + count], rows[first + count] = distance, row
        sink.counts[query] = count + 1
        if count + 1 != k and count + 1 != sink.length:
            return True
        _settle(sink, query)
    sink.limits[query] = min(sink.limits[query], distances[worst])
    return True


@step
def _settle(sink: Sink, query: int) -> None:
    """Sort a long list, and cut it to k entries."""
    count = sink.counts[query]
    sort(sink.entries, query * sink.length, sink.k * (count > sink.k), count, sink.room)
    sink.counts[query] = min(count, sink.k)


@jit
def offer_all(sink: Sink, queries: np.ndarray, distances: np.ndarray, rows: np.ndarray) -> None:
    """For pairs that were scored elsewhere."""
    for entry, query in enumerate(queries):
        if distances[entry] <= sink.limits[query]:
            offer(sink, query, distances[entry], rows[entry])


@jit
def hand_in(
    sink: Sink, queries: np.ndarray, best: Entries, counts: np.ndarray, limits: np.ndarray
) -> None:
    """Merge each list with the `counts[query]` entries that its query has in `best`."""
    k = sink.k
    for own, query in enumerate(queries):
        if not sink.counts[own]:
            continue
        for at in range(query * k, query * k + counts[query]):
            if best.distances[at] <= sink.limits[own]:
                offer(sink, own, best.distances[at], best.rows[at])
        if k > SORTED_UP_TO and sink.counts[own] != k:
            _settle(sink, own)
        counts[query] = sink.counts[own]
        copy(sink.entries, own * sink.length, counts[query], best, query * k)
        if counts[query] == k:
            limits[query] = best.distances[query * k + k - 1]


@jit
def deal(queries: np.ndarray, found: Entries, ends: np.ndarray, dealt: Entries) -> None:
    """Append each entry to its query's stretch, which so far reaches to `ends[query]`."""
    for entry, query in enumerate(queries):
        copy(found, entry, 1, dealt, ends[query])
        ends[query] += 1
