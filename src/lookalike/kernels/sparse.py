"""Sparse rows: exact scores over the union of two rows' columns, and a search by inverted lists.

The search adds up, in float32, what each row shares with the query. As in a screen, that gives a
gap, `base − shared`, which cannot be above the query's bar if the row is within its limit.
"""

from typing import NamedTuple

import numpy as np

from lookalike.kernels.candidates import Source, accept
from lookalike.kernels.collect import Sink
from lookalike.kernels.jit import call_int, jit, step

_STRETCH = 64  # rows that are tested at once, in vectors
_DONE = np.float32(np.nan)


class Csr(NamedTuple):
    offsets: np.ndarray
    places: np.ndarray
    values: np.ndarray


class Scorer(NamedTuple):
    score: int  # the address of the dense scorer, for float64
    parameter: float
    counted_over: int  # for a metric that is a share of all the columns, their number; or 0
    room: np.ndarray  # three lines: the query's values, the row's, and (0, the score)


class Lists(NamedTuple):
    by_column: Csr
    base: np.ndarray
    least_base: float
    absolute: bool  # a column shares |q| + |x| − |q − x|, not q·x
    squared: bool  # bar = (factor · limit)² + shift, not factor · limit + shift
    disjoint: float  # the exact score of rows with no column in common; NaN if that varies


class Search(NamedTuple):
    """All that a batch of queries needs."""

    scorer: Scorer
    rows: Csr
    queries: Csr
    weights: Csr  # the queries in float32, over the lists' columns
    factors: np.ndarray
    shifts: np.ndarray
    shared: np.ndarray  # a zero for each row, before and after a query


@step
def _score(scorer: Scorer, a: Csr, i: int, b: Csr, j: int) -> float:
    left, right, count = scorer.room[0], scorer.room[1], 0
    at, stop, other, other_stop = a.offsets[i], a.offsets[i + 1], b.offsets[j], b.offsets[j + 1]
    left[0] = right[0] = 0
    while at < stop or other < other_stop:
        in_a = other == other_stop or (at < stop and a.places[at] <= b.places[other])
        in_b = at == stop or (other < other_stop and b.places[other] <= a.places[at])
        left[count], right[count] = a.values[at] if in_a else 0, b.values[other] if in_b else 0
        at, other, count = at + in_a, other + in_b, count + 1
    count, zero, score = max(count, 1), scorer.room[2], scorer.room[2, 1:]
    call_int(scorer.score, left, right, count, zero, zero, 1, score, scorer.parameter)
    return np.rint(score[0] * count) / scorer.counted_over if scorer.counted_over else score[0]


@jit
def score_pairs(
    scorer: Scorer, a: Csr, a_rows: np.ndarray, b: Csr, b_rows: np.ndarray, out: np.ndarray
) -> None:
    for pair in range(len(out)):
        out[pair] = _score(scorer, a, a_rows[pair], b, b_rows[pair])


@jit
def search_lists(
    source: Source, sink: Sink, lists: Lists, search: Search, start: int, stop: int
) -> None:
    shared, base, listed = search.shared, lists.base, lists.by_column
    for query in range(start, stop):
        columns = search.weights.places[
            search.weights.offsets[query] : search.weights.offsets[query + 1]
        ]
        few = _add_up(lists, search.weights, query, shared) * 16 < len(shared)
        bar = _bar(sink, lists, search, query)
        # Rows that share something come first, and seldom leave room for the rest.
        for column in columns[: len(columns) * few]:
            for row in listed.places[listed.offsets[column] : listed.offsets[column + 1]]:
                if shared[row] > 0:
                    bar = _try(source, sink, lists, search, query, row, bar)
        for first in range(0, 0 if few else len(shared), _STRETCH):
            if _any_passes(base[first : first + _STRETCH], shared[first : first + _STRETCH], bar):
                for row in range(first, min(first + _STRETCH, len(shared))):
                    if shared[row] > 0:
                        bar = _try(source, sink, lists, search, query, row, bar)
        if lists.least_base <= bar:
            _search_rest(source, sink, lists, search, query, columns, bar)
        elif few:
            for column in columns:
                for row in listed.places[listed.offsets[column] : listed.offsets[column + 1]]:
                    shared[row] = 0
            continue
        for row in range(len(shared)):
            shared[row] = 0


@step
def _add_up(lists: Lists, weights: Csr, query: int, shared: np.ndarray) -> int:
    """Returns how many entries of the lists that took."""
    listed, entries = lists.by_column, 0
    for at in range(weights.offsets[query], weights.offsets[query + 1]):
        q, column = weights.values[at], weights.places[at]
        start, stop = listed.offsets[column], listed.offsets[column + 1]
        rows, values = listed.places[start:stop], listed.values[start:stop]
        for entry in range(len(rows)):
            x = values[entry]
            shared[np.uint32(rows[entry])] += (
                abs(q) + abs(x) - abs(q - x) if lists.absolute else q * x
            )
        entries += len(rows)
    return entries


@step
def _any_passes(base: np.ndarray, shared: np.ndarray, bar: float) -> bool:
    count, narrow = np.int32(0), np.float32(bar + abs(bar) * 2.0**-22)
    for row in range(len(shared)):
        count = np.int32(count + ((shared[row] > 0) & (base[row] - shared[row] <= narrow)))
    return bool(count > 0)


@step
def _bar(sink: Sink, lists: Lists, search: Search, query: int) -> float:
    reach = (sink.limits[query] + 1e-300) * search.factors[query]
    reach = reach * reach if lists.squared else reach
    bar = reach + abs(reach) * 2.0**-20 + search.shifts[query]
    return bar if bar < np.inf else np.inf


@step
def _try(
    source: Source, sink: Sink, lists: Lists, search: Search, query: int, row: int, bar: float
) -> float:
    """Score the row if it passes, and mark it as done. Returns the bar after that."""
    gap = lists.base[row] - search.shared[row]
    search.shared[row] = _DONE
    if not gap <= bar or (len(source.allowed) and not source.allowed[row]):
        return bar
    score = _score(search.scorer, search.queries, query, search.rows, row)
    if score <= sink.limits[query]:
        accept(source, sink, query, row, score)
    return _bar(sink, lists, search, query)


@step
def _search_rest(
    source: Source,
    sink: Sink,
    lists: Lists,
    search: Search,
    query: int,
    columns: np.ndarray,
    bar: float,
) -> None:
    """Where rows that share no column all have one score, they need no scoring."""
    shared, listed = search.shared, lists.by_column
    known = not np.isnan(lists.disjoint) and search.shifts[query] < np.inf
    for column in columns[: len(columns) * known]:
        for row in listed.places[listed.offsets[column] : listed.offsets[column + 1]]:
            bar = _try(source, sink, lists, search, query, row, bar)
    for row in range(len(shared)):
        if not known:
            bar = _try(source, sink, lists, search, query, row, bar)
        elif shared[row] == 0 and lists.disjoint <= sink.limits[query]:
            accept(source, sink, query, row, lists.disjoint)
