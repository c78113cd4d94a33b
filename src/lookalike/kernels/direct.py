"""The direct search: every row is scored, pair by pair or in tiles."""

from typing import NamedTuple

import numpy as np

from lookalike.kernels.candidates import QUEUE, Queue, Source, accept, score_queue
from lookalike.kernels.collect import NO_ROW, Sink
from lookalike.kernels.jit import call_int, jit, step


class Tiles(NamedTuple):
    pack: int  # the addresses of `matrix.packer` and `matrix.tiler`; or 0, to score pair by pair
    score: int
    panels: np.ndarray
    scores: np.ndarray  # (some queries, a block of rows)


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
            call_int(tiles.pack, (source.rows, width, queue.positions, count, tiles.panels))
        for top in range(0, total, height):
            size = min(height, total - top)
            tile = queue.queries[top], size, tiles.panels, count, width, tiles.scores, block
            odd = not tiles.pack or call_int(tiles.score, (*tile, source.parameter)) != 0
            for query in range(top, top + size):
                scores = tiles.scores[query - top]
                if odd and not (tiles.pack and _all_finite(scores, count)):
                    unusual |= _score_all(source, sink, queue, query, count)
                    continue
                limit = sink.limits[query]
                for at in range(count):
                    if scores[at] <= limit:
                        accept(source, sink, query, queue.positions[at], scores[at])
                        limit = sink.limits[query]
    return unusual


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


def small_room(queries: int) -> np.ndarray:
    return np.empty(2 * (QUEUE + queries), np.int64)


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
    """A whole search in one call, since a small one takes less time than its set-up in Python."""
    total, words, none, unusual = len(queries), room.view(np.int32), room[:0], 0
    limits, own_rows = room[2 * QUEUE :][:total].view(np.float64), room[2 * QUEUE + total :]
    for query in range(total):
        limits[query], own_rows[query] = np.inf, -1
    for entry in range(total * k):
        distances[entry], rows[entry] = np.inf, NO_ROW
    source = Source(score, parameter, data, first_number, none, none.view(np.bool_), words[:0])
    sink = Sink(k, limits, distances, rows, own_rows, none, none)
    queue = Queue(queries, words, words[QUEUE:], room[QUEUE:].view(np.float64))
    for first in range(0, len(data), QUEUE):
        count = min(QUEUE, len(data) - first)
        for at in range(count):
            queue.positions[at] = first + at
        for query in range(total):
            unusual |= _score_all(source, sink, queue, query, count)
    return unusual
