"""Between a finder and a collector: score candidates exactly, and offer those near enough."""

from typing import NamedTuple

import numpy as np

from lookalike.kernels.collect import Sink, offer
from lookalike.kernels.jit import call_int, step, vector_step
from lookalike.kernels.screen import PANEL
from lookalike.kernels.vectors import Pointer, Value, lowest_bit

QUEUE = 512  # candidates that are scored together
GLANCE = PANEL  # values that are compared with a bar at once


class Source(NamedTuple):
    """Rows of any dtype under any metric. Finders know a row by its position here."""

    score: int  # the address of `pairs.scorer`
    parameter: float
    rows: np.ndarray  # as bytes
    first_number: int
    numbers: np.ndarray  # each position's row number; empty when they count up from the first
    allowed: np.ndarray  # by position; empty for all
    twins: np.ndarray  # the next position with the same row, or 0; empty if finders hold them all


class Queue(NamedTuple):
    """Float64 queries, and room for (query, position) pairs that await their scores."""

    queries: np.ndarray
    owners: np.ndarray
    positions: np.ndarray
    scores: np.ndarray


@vector_step
def within(values: Pointer, first: Value, bar: Value) -> Value:
    """A bit for each of the 16 values from `first` that is no higher than the bar."""
    return ((values + first).load(GLANCE) <= bar).bitmask()


@vector_step
def first_bit(mask: Value) -> Value:
    return lowest_bit(mask)


def new_queue(queries: np.ndarray) -> Queue:
    return Queue(queries, np.empty(QUEUE, np.int32), np.empty(QUEUE, np.int32), np.empty(QUEUE))


@step
def is_candidate(source: Source, position: int) -> bool:
    """Positions may come from a file, so none is trusted. A masked row may stand for its twins."""
    if not 0 <= position < len(source.rows):
        return False
    return not len(source.allowed) or len(source.twins) > 0 or source.allowed[position]


@step
def score_queue(source: Source, sink: Sink, queue: Queue, count: int) -> int:
    """Score and offer the first `count` pairs. Returns other than 0 if a score was not finite."""
    rows = queue.queries, source.rows, queue.queries.shape[1]
    pairs = queue.owners, queue.positions, count
    unusual = call_int(source.score, *rows, *pairs, queue.scores, source.parameter)
    for at in range(count):
        query = np.uint32(queue.owners[at])
        if queue.scores[at] <= sink.limits[query]:
            accept(source, sink, query, queue.positions[at], queue.scores[at])
    return unusual


@step
def accept(source: Source, sink: Sink, query: int, position: int, distance: float) -> None:
    """Offer a scored row, and then its twins, in the order of their numbers."""
    while True:
        if not len(source.allowed) or source.allowed[position]:
            listed = len(source.numbers) > 0
            row = source.numbers[position] if listed else source.first_number + position
            if not offer(sink, query, distance, row):
                return
        if not len(source.twins) or not position < source.twins[position] < len(source.twins):
            return
        position = source.twins[position]
