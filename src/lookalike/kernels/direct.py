"""The direct search: every row is scored, pair by pair or in tiles."""

from typing import NamedTuple

import numpy as np

from lookalike.kernels.candidates import (
    GLANCE,
    QUEUE,
    Queue,
    Source,
    accept,
    first_bit,
    score_queue,
    within,
)
from lookalike.kernels.collect import Sink, open_lists
from lookalike.kernels.jit import call_int, jit, step
from lookalike.kernels.ordering import LANES, Entries, copy
from lookalike.kernels.seeds import needs_seeds, seed_bar_of


class Tiles(NamedTuple):
    pack: int  # the addresses of `matrix.packer` and `matrix.tiler`; or 0, to score pair by pair
    score: int
    panels: np.ndarray
    scores: np.ndarray  # (some queries, a block of rows)
    least: np.ndarray  # for picking seeds


@jit
def search_directly(
    source: Source,
    sink: Sink,
    queue: Queue,
    tiles: Tiles,
    positions: np.ndarray,
    start: int,
    stop: int,
) -> int:
    """Score the rows from `start` to `stop` or, if there are `positions`, that stretch of them.

    Returns other than 0 if a score was not finite.
    """
    (height, block), (total, width), unusual = tiles.scores.shape, queue.queries.shape, 0
    for first in range(start, stop, block):
        count = min(block, stop - first)
        for at in range(count):
            queue.positions[at] = positions[first + at] if len(positions) else first + at
        if tiles.pack:
            call_int(tiles.pack, source.rows, width, queue.positions, count, tiles.panels)
        for top in range(0, total, height):
            size = min(height, total - top)
            tile = queue.queries[top], size, tiles.panels, count, width, tiles.scores, block
            odd = not tiles.pack or call_int(tiles.score, *tile, source.parameter) != 0
            for query in range(top, top + size):
                scores = tiles.scores[query - top]
                if odd and not (tiles.pack and _all_finite(scores, count)):
                    unusual |= _score_all(source, sink, queue, query, count)
                    continue
                _offer_near(source, sink, queue, query, scores, count, tiles.least)
    return unusual


@step
def _offer_near(
    source: Source,
    sink: Sink,
    queue: Queue,
    query: int,
    scores: np.ndarray,
    count: int,
    least: np.ndarray,
) -> None:
    bar = sink.limits[query]
    for at in range(count, count + -count % GLANCE):
        scores[at] = np.nan
    if needs_seeds(sink, query) and not len(source.allowed):
        bar = seed_bar_of(sink, query, scores, count, least)
    for first in range(0, count, GLANCE):
        near = within(scores, first, bar)
        while near:
            row, near = np.uint64(first + first_bit(near)), near & near - 1
            if scores[row] <= sink.limits[query]:
                accept(source, sink, query, queue.positions[row], scores[row])
                bar = min(bar, sink.limits[query])


@step
def _all_finite(scores: np.ndarray, count: int) -> bool:
    finite = True
    for at in range(count):
        finite &= abs(scores[at]) < np.inf
    return finite


@step
def _score_all(source: Source, sink: Sink, queue: Queue, query: int, count: int) -> int:
    for at in range(count):
        queue.owners[at] = query
    return score_queue(source, sink, queue, count)


def small_room(queries: int, k: int) -> np.ndarray:
    return np.empty(2 * QUEUE + queries * (3 + 2 * (k + LANES)), np.int64)


@jit
def search_small(
    score: int,
    parameter: float,
    data: np.ndarray,
    first_number: int,
    queries: np.ndarray,
    k: int,
    distances: np.ndarray,
    rows: np.ndarray,
    room: np.ndarray,
) -> int:
    """A whole search in one call, since a small one takes less time than its set-up in Python.

    There is no room for sorting, so k is at most `SORTED_UP_TO`.
    """
    total, words, none, unusual = len(queries), room.view(np.int32), room[:0], 0
    length, own = k + -k % LANES, room[2 * QUEUE :]
    limits, own_rows, counts = own[:total].view(np.float64), own[total:], own[2 * total :][:total]
    lists = own[3 * total :]
    entries = Entries(lists.view(np.float64), lists[total * length :][: total * length])
    source = Source(score, parameter, data, first_number, none, none.view(np.bool_), words[:0])
    sink = Sink(k, limits, own_rows, length, entries, counts, none, entries)
    queue = Queue(queries, words, words[QUEUE:], room[QUEUE:].view(np.float64))
    open_lists(sink)
    for query in range(total):
        limits[query], own_rows[query] = np.inf, -1
    for first in range(0, len(data), QUEUE):
        count = min(QUEUE, len(data) - first)
        for at in range(count):
            queue.positions[at] = first + at
        for query in range(total):
            unusual |= _score_all(source, sink, queue, query, count)
    for query in range(total):
        copy(entries, query * length, k, Entries(distances, rows), query * k)
    return unusual
