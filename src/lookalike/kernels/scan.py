"""The screened scan: sweep cells of rows, and score exactly the few rows that pass.

A cell is a stretch of slots. Where cells are clusters, each query visits its nearest ones first,
which lowers its limit early, and skips whatever a cell's radius puts out of reach.
"""

from typing import NamedTuple

import numpy as np

from lookalike.kernels.aims import NEED, Aims, aim
from lookalike.kernels.candidates import Queue, Source
from lookalike.kernels.collect import Sink
from lookalike.kernels.hits import FEW, Hits, need_seeds, score_waiting, take_hits
from lookalike.kernels.jit import call_int, jit, step
from lookalike.kernels.screen import MOST_TILE_QUERIES, PANEL
from lookalike.kernels.sweep import COUNT, ENOUGH, MOST_TILE_HITS

ROUNDS = 3  # the nearest cell, the next few, the rest


class Cells(NamedTuple):
    order: np.ndarray  # each slot's position among the rows, or −1 for padding
    starts: np.ndarray  # each cell's first slot, and the end
    radii: np.ndarray  # by panel: its rows lie this near their cell's centre, ascending in a cell
    sweep_one: int  # addresses of routines
    sweep_many: int
    many: int  # queries that `sweep_many` takes


class Itinerary(NamedTuple):
    away: np.ndarray  # by (cell, query): a lower bound on the distance to the centre; or empty
    rounds: np.ndarray  # by (cell, query): the round of that visit
    chosen: np.ndarray  # room for the queries that visit one cell
    group: np.ndarray  # and for those that are swept together


@jit
def scan(
    source: Source,
    sink: Sink,
    queue: Queue,
    cells: Cells,
    aims: Aims,
    hits: Hits,
    itinerary: Itinerary,
    stretch: tuple[int, int, int],
    round_: int,
    last: bool,
    rate: float,
) -> bool:
    """Make one round's visits to a range of cells. After the last, nothing is left waiting.

    Each pair that goes by earns `rate` of credit. In debt, the scan breaks off and says so.
    """
    count = len(queue.queries)
    for query in range(count):
        aim(sink, aims, query)
    for cell in range(stretch[0], stretch[1], stretch[2]):
        if hits.credit[0] < 0:
            return True
        hits.credit[0] += rate * count * (cells.starts[cell + 1] - cells.starts[cell])
        chosen, at = _choose(cells, aims, itinerary, cell, round_), 0
        while at < chosen:
            size = min(chosen - at, cells.many) if chosen - at > 2 else 1
            for member in range(size + MOST_TILE_QUERIES):
                itinerary.group[member] = itinerary.chosen[at + member] if member < size else count
            group, at = itinerary.group[:size], at + size
            for query in group[: size * (len(itinerary.away) > 0)]:
                aims.records[query, NEED] = _need(aims, itinerary, cell, query)
            routine = cells.sweep_one if size == 1 else cells.sweep_many
            slot, stop = cells.starts[cell], cells.starts[cell + 1]
            seeding = need_seeds(sink, group)
            while slot < stop:
                hits.table[ENOUGH] = len(hits.gaps) - MOST_TILE_HITS if seeding else FEW
                slot = call_int(
                    routine, aims.layout, aims.records, group, size, slot, stop, hits.table
                )
                if seeding or hits.table[COUNT] >= FEW or (at == chosen and slot >= stop):
                    take_hits(source, sink, queue, cells.order, aims, hits, group[: size * seeding])
                    seeding = seeding and need_seeds(sink, group)
    if last:
        score_waiting(source, sink, queue, aims, hits)
    return False


@step
def _choose(cells: Cells, aims: Aims, itinerary: Itinerary, cell: int, round_: int) -> int:
    """List the queries that visit the cell in this round, and return their number."""
    chosen, clustered = 0, len(itinerary.away) > 0
    radius = cells.radii[(cells.starts[cell + 1] - 1) // PANEL] if clustered else 0
    for query in range(len(aims.limits)):
        itinerary.chosen[np.uint64(chosen)] = query
        chosen += not clustered or (
            (itinerary.rounds[cell, query] == round_)
            & (_need(aims, itinerary, cell, query) <= radius)
        )
    return chosen


@step
def _need(aims: Aims, itinerary: Itinerary, cell: int, query: int) -> float:
    """A row that is nearer than this to the cell's centre is out of the query's reach."""
    return itinerary.away[np.uint64(cell), query] - aims.reaches[query]


@jit
def bound_centres(
    away: np.ndarray, squares: np.ndarray, centre_squares: np.ndarray, error: float, dot: bool
) -> None:
    """Turn `away` from products of centres and points into bounds."""
    share, zero = np.float32(error), np.float32(0)
    for cell in range(len(away)):
        bounds, own = away[cell], centre_squares[cell]
        for query in range(len(squares)):
            both, product = squares[query] + own, bounds[query]
            if dot:
                bounds[query] = -product - share * np.sqrt(squares[query] * own)
            else:
                bounds[query] = np.sqrt(max(both - share * both - product - product, zero))


@jit
def rank_cells(
    away: np.ndarray, rounds: np.ndarray, nearest: np.ndarray, worst: np.ndarray
) -> None:
    """Put each query's `nearest` cells, as many as that has room for, in the first two rounds."""
    for cell in range(len(away)):
        bounds = away[cell]
        for query in range(len(worst)):
            if cell < nearest.shape[1] or bounds[query] < worst[query]:
                cells, at = nearest[query], min(cell, nearest.shape[1] - 1)
                while at > 0 and bounds[query] < away[cells[at - 1], query]:
                    cells[at] = cells[at - 1]
                    at -= 1
                cells[at] = cell
                worst[query] = away[cells[min(cell, len(cells) - 1)], query]
    for query in range(len(worst)):
        for at in range(nearest.shape[1]):
            rounds[nearest[query, at], query] = min(at, 1)
