"""Between a finder and a collector: score a candidate exactly, and offer it if it is near enough.

The direct search is here too: it takes every row as a candidate.
"""

from typing import NamedTuple

import numpy as np

from lookalike.kernels.collect import Sink, offer
from lookalike.kernels.jit import call_int, jit, step

_BLOCK_BYTES = 2**17  # rows that stay in cache while each query passes over them


class Source(NamedTuple):
    """Rows of any dtype under any metric. Finders know a row by its position here."""

    seek: int  # the address of `pairs.seeker`
    parameter: float
    rows: np.ndarray  # as bytes
    first_number: int
    numbers: np.ndarray  # each position's row number; empty when they count up from the first
    allowed: np.ndarray  # by position; empty for all
    twins: np.ndarray  # the next position with the same row, or 0; empty if finders hold them all


@step
def consider(
    source: Source, sink: Sink, queries: np.ndarray, query: int, position: int, score: np.ndarray
) -> None:
    """Positions may come from a file, so none is trusted."""
    if not 0 <= position < len(source.rows):
        return
    if len(source.allowed) and not len(source.twins) and not source.allowed[position]:
        return
    found = seek(source, sink, queries, query, position, position + 1, score)
    if found == position and score[0] <= sink.limits[query]:
        accept(source, sink, query, position, score[0])


@step
def seek(
    source: Source,
    sink: Sink,
    queries: np.ndarray,
    query: int,
    start: int,
    stop: int,
    score: np.ndarray,
) -> int:
    """The next position whose score is within the query's limit or is not finite; or `stop`."""
    rows = source.rows, queries.shape[1], start, stop
    return call_int(
        source.seek, (queries[query], *rows, score, source.parameter, sink.limits[query])
    )


@step
def accept(source: Source, sink: Sink, query: int, position: int, distance: float) -> None:
    """Offer a scored row, and then its twins, in the order of their numbers."""
    while True:
        if not len(source.allowed) or source.allowed[position]:
            row = (
                source.numbers[position] if len(source.numbers) else source.first_number + position
            )
            if not offer(sink, query, distance, row):
                return
        if not len(source.twins) or not position < source.twins[position] < len(source.twins):
            return
        position = source.twins[position]


@jit
def search_directly(
    source: Source,
    sink: Sink,
    queries: np.ndarray,
    positions: np.ndarray,
    start: int,
    stop: int,
    score: np.ndarray,
) -> bool:
    """Score the rows from `start` to `stop` or, if there are `positions`, that stretch of them.

    Returns whether every score was finite.
    """
    block, finite = max(1, _BLOCK_BYTES // source.rows.shape[1]), True
    for first in range(start, stop, block):
        last = min(first + block, stop)
        for query in range(len(queries)):
            at = first
            while at < last:
                low, high = (positions[at], positions[at] + 1) if len(positions) else (at, last)
                found = seek(source, sink, queries, query, low, high, score)
                if found < high:
                    finite &= np.isfinite(score[0])
                    if score[0] <= sink.limits[query]:
                        accept(source, sink, query, found, score[0])
                at = at + 1 if len(positions) else found + 1
    return finite
