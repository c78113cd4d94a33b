"""The screened scan: sweep cells of rows, and score exactly the few rows that pass.

A cell is a stretch of slots. Where cells are clusters, each query visits its nearest ones first,
which lowers its limit early, and skips whatever a cell's radius puts out of reach.
"""

from typing import NamedTuple

import numpy as np

from lookalike.kernels.candidates import QUEUE, Queue, Source, is_candidate, score_queue
from lookalike.kernels.collect import Sink
from lookalike.kernels.jit import call_int, jit, step
from lookalike.kernels.screen import MOST_TILE_QUERIES, PANEL, Header
from lookalike.kernels.sweep import ENOUGH_HITS

BAR, EAGER, REACH, NEED = (int(Header[name]) for name in ("BAR", "EAGER", "REACH", "NEED"))
ROUNDS = 3  # the nearest cell, the next few, the rest
MOST_WAITING = QUEUE // 2


class Codes(NamedTuple):
    layout: np.ndarray
    order: np.ndarray  # each slot's position among the rows, or −1 for padding
    starts: np.ndarray  # each cell's first slot, and the end
    radii: np.ndarray  # by panel: its rows lie this near their cell's centre, ascending in a cell
    aim: int  # addresses of routines
    sweep_one: int
    sweep_many: int
    many: int  # queries that `sweep_many` takes


class Batch(NamedTuple):
    """The queries' state between calls."""

    records: np.ndarray  # with a spare one at the end, to fill tiles up
    aimed: np.ndarray  # the limit that each bar was set for
    reaches: np.ndarray  # the records' own, side by side
    away: np.ndarray  # by (cell, query): a lower bound on the distance to the centre; or empty
    rounds: np.ndarray  # by (cell, query): the round of that visit
    # Rows that passed the screen but probably will not stay. Most fall to a later bar unscored.
    waiting: np.ndarray
    waiting_gaps: np.ndarray
    waiting_counts: np.ndarray
    # Working space.
    chosen: np.ndarray
    group: np.ndarray
    hits: np.ndarray


@jit
def scan(
    source: Source,
    sink: Sink,
    queue: Queue,
    codes: Codes,
    batch: Batch,
    cells: tuple[int, int, int],
    round_: int,
    last: bool,
) -> None:
    """Make one round's visits to a range of cells. After the last, nothing is left waiting."""
    count = len(queue.queries)
    for query in range(count):
        _aim(sink, codes, batch, query)
    for cell in range(cells[0], cells[1], cells[2]):
        chosen, at = _choose(codes, batch, cell, round_), 0
        while at < chosen:
            size = min(chosen - at, codes.many) if chosen - at > 2 else 1
            for member in range(size + MOST_TILE_QUERIES):
                batch.group[member] = batch.chosen[at + member] if member < size else count
            for query in batch.group[: size * (len(batch.away) > 0)]:
                batch.records[query, NEED] = _need(batch, cell, query)
            at += size
            routine = codes.sweep_one if size == 1 else codes.sweep_many
            slot, stop = codes.starts[cell], codes.starts[cell + 1]
            while slot < stop:
                sweep = codes.layout, batch.records, batch.group, size, slot, stop, batch.hits
                slot = call_int(routine, sweep)
                if batch.hits[0, 0] >= ENOUGH_HITS or (at == chosen and slot >= stop):
                    _take_hits(source, sink, queue, codes, batch)
    for query in range(count if last else 0):
        queued = _release(queue, batch, query, _thin_out(batch, query), 0)
        score_queue(source, sink, queue, queued)


@step
def _choose(codes: Codes, batch: Batch, cell: int, round_: int) -> int:
    """List the queries that visit the cell in this round, and return their number."""
    chosen, clustered = 0, len(batch.away) > 0
    radius = codes.radii[(codes.starts[cell + 1] - 1) // PANEL] if clustered else 0
    for query in range(len(batch.aimed)):
        batch.chosen[np.uint64(chosen)] = query
        chosen += not clustered or (
            (batch.rounds[cell, query] == round_) & (_need(batch, cell, query) <= radius)
        )
    return chosen


@step
def _need(batch: Batch, cell: int, query: int) -> float:
    """A row that is nearer than this to the cell's centre is out of the query's reach."""
    return batch.away[np.uint64(cell), query] - batch.reaches[query]


@step
def _aim(sink: Sink, codes: Codes, batch: Batch, query: int) -> None:
    if sink.limits[query] != batch.aimed[query]:
        batch.aimed[query] = sink.limits[query]
        call_int(codes.aim, (codes.layout, batch.records[query], sink.limits[query]))
        batch.reaches[query] = batch.records[query, REACH]


@step
def _take_hits(source: Source, sink: Sink, queue: Queue, codes: Codes, batch: Batch) -> None:
    """Score the hits that probably improve a result, and let the others wait."""
    count, queued, room = batch.hits[0, 0], 0, batch.waiting.shape[1]
    for at in range(1, count + 1):
        query, position = np.uint32(batch.hits[at, 0]), codes.order[np.uint32(batch.hits[at, 1])]
        gap = np.int32(batch.hits[at, 2]).view(np.float32)
        if is_candidate(source, position):
            queue.owners[queued], queue.positions[queued] = query, position
            if not room:
                queued += 1
            else:
                eager, waiting = gap <= batch.records[query, EAGER], batch.waiting_counts[query]
                batch.waiting[query, waiting], batch.waiting_gaps[query, waiting] = position, gap
                queued += eager
                batch.waiting_counts[query] = waiting + (not eager)
                if batch.waiting_counts[query] == room and _thin_out(batch, query) > room // 2:
                    queued = _release(queue, batch, query, batch.waiting_counts[query], queued)
        if queued >= QUEUE - MOST_WAITING - 1 or at == count:
            score_queue(source, sink, queue, queued)
            for pair in range(queued):
                _aim(sink, codes, batch, queue.owners[pair])
            queued = 0
    batch.hits[0, 0] = 0


@step
def _thin_out(batch: Batch, query: int) -> int:
    """Drop the waiting rows that no longer pass, and return how many are left."""
    positions, gaps, left = batch.waiting[query], batch.waiting_gaps[query], 0
    for at in range(batch.waiting_counts[query]):
        positions[left], gaps[left] = positions[at], gaps[at]
        left += gaps[at] <= batch.records[query, BAR]
    batch.waiting_counts[query] = left
    return left


@step
def _release(queue: Queue, batch: Batch, query: int, count: int, queued: int) -> int:
    for at in range(count):
        queue.owners[queued + at], queue.positions[queued + at] = query, batch.waiting[query, at]
    batch.waiting_counts[query] = 0
    return queued + count


@jit
def rank_cells(
    away: np.ndarray,
    squares: np.ndarray,
    centre_squares: np.ndarray,
    error: float,
    dot: bool,
    rounds: np.ndarray,
    nearest: np.ndarray,
    worst: np.ndarray,
) -> None:
    """Turn `away` from products of centres and points into a batch's bounds, and set its `rounds`.

    `nearest` has room for each query's nearest cells, and `worst` starts infinite.
    """
    share, zero = np.float32(error), np.float32(0)
    for cell in range(len(away)):
        bounds, own = away[cell], centre_squares[cell]
        for query in range(len(squares)):
            both, product = squares[query] + own, bounds[query]
            if dot:
                bounds[query] = -product - share * np.sqrt(squares[query] * own)
            else:
                bounds[query] = np.sqrt(max(both - share * both - product - product, zero))
        for query in range(len(squares)):
            if bounds[query] < worst[query] or cell < nearest.shape[1]:
                cells, at = nearest[query], min(cell, nearest.shape[1] - 1)
                while at > 0 and bounds[query] < away[cells[at - 1], query]:
                    cells[at] = cells[at - 1]
                    at -= 1
                cells[at] = cell
                worst[query] = away[cells[min(cell, len(cells) - 1)], query]
    for query in range(len(squares)):
        for at in range(nearest.shape[1]):
            rounds[nearest[query, at], query] = min(at, 1)
