"""The screened scan: sweep cells of rows, and score exactly the few rows that pass.

A cell is a stretch of slots. Where cells are clusters, each query visits its nearest ones first,
which lowers its limit early, and skips whatever a cell's radius puts out of reach.
"""

from typing import NamedTuple

import numpy as np

from lookalike.kernels.candidates import Source, consider
from lookalike.kernels.collect import Sink
from lookalike.kernels.jit import call_int, jit, lowest_bit, step
from lookalike.kernels.screen import MOST_TILE_ROWS, PANEL, Header

BAR, EAGER, REACH = int(Header.BAR), int(Header.EAGER), int(Header.REACH)
ROUNDS = 3  # the nearest cell, the next few, the rest


class Codes(NamedTuple):
    layout: np.ndarray
    order: np.ndarray  # each slot's position among the rows, or −1 for padding
    starts: np.ndarray  # each cell's first slot, and the end
    radii: np.ndarray  # by panel: its rows lie this near their cell's centre, ascending in a cell
    aim: int  # addresses of routines
    sweep_one: int
    sweep_many: int
    tile_queries: int
    tile_rows: int


class Batch(NamedTuple):
    """Queries, and their state between calls."""

    queries: np.ndarray
    records: np.ndarray
    sequence: np.ndarray  # the order in which queries are put into tiles
    away: np.ndarray  # by (cell, query): a lower bound on the distance to the centre; or empty
    rounds: np.ndarray  # by (cell, query): the round of that visit
    # Rows that passed the screen but probably will not stay. Most fall to a later bar unscored.
    waiting: np.ndarray
    waiting_gaps: np.ndarray
    waiting_counts: np.ndarray
    # Working space.
    chosen: np.ndarray
    masks: np.ndarray
    gaps: np.ndarray
    score: np.ndarray


@jit
def scan(
    source: Source, sink: Sink, codes: Codes, batch: Batch, cells: tuple, round_: int, last: bool
) -> None:
    """Make one round's visits to the given cells. After the last, nothing is left waiting."""
    count, clustered = len(batch.queries), len(batch.away) > 0
    for query in range(count):
        _aim(sink, codes, batch, query)
    for cell in range(cells[0], cells[1], cells[2]):
        start, stop = codes.starts[cell], codes.starts[cell + 1]
        chosen = 0
        for query in batch.sequence:
            batch.chosen[chosen] = query
            chosen += not clustered or (
                batch.rounds[cell, query] == round_
                and _least_radius(batch, cell, query) <= codes.radii[(stop - 1) // PANEL]
            )
        at = 0
        while at < chosen:
            size = min(chosen - at, codes.tile_queries) if chosen - at > 2 else 1
            slot = start
            if clustered:
                least = np.inf
                for query in batch.chosen[at : at + size]:
                    least = min(least, _least_radius(batch, cell, query))
                while slot < stop and codes.radii[slot // PANEL] < least:
                    slot += PANEL
            _sweep(source, sink, codes, batch, at, size, slot, stop)
            at += size
    for query in range(count if last else 0):
        _settle(source, sink, codes, batch, query, 0)


@step
def _least_radius(batch: Batch, cell: int, query: int) -> float:
    """A row nearer to its centre than this is out of the query's reach."""
    return batch.away[cell, query] - batch.records[query, REACH]


@step
def _aim(sink: Sink, codes: Codes, batch: Batch, query: int) -> None:
    call_int(codes.aim, (codes.layout, batch.records[query], sink.limits[query]))


@step
def _sweep(
    source: Source, sink: Sink, codes: Codes, batch: Batch, at: int, size: int, slot: int, stop: int
) -> None:
    routine = codes.sweep_one if size == 1 else codes.sweep_many
    chosen = batch.chosen[at:]
    for spare in range(size, codes.tile_queries if size > 1 else 1):
        chosen[spare] = chosen[0]
    while slot < stop:
        slot = call_int(routine, (codes.layout, batch.records, chosen, slot, stop, batch.masks))
        if slot >= stop:
            return
        for member in range(size):
            query, mask = chosen[member], batch.masks[member]
            while mask:
                row = lowest_bit(mask)
                mask &= mask - 1
                gap = batch.gaps[member * MOST_TILE_ROWS + row]
                if slot + row < stop and gap <= batch.records[query, BAR]:
                    waiting = batch.waiting_counts[query]
                    batch.waiting[query, waiting] = codes.order[slot + row]
                    batch.waiting_gaps[query, waiting] = gap
                    batch.waiting_counts[query] = waiting + 1
                    full = waiting + 1 == batch.waiting.shape[1]
                    if full or gap <= batch.records[query, EAGER]:
                        keep = batch.waiting.shape[1] // 2 if full else waiting
                        _settle(source, sink, codes, batch, query, keep)
        slot += codes.tile_rows


@step
def _settle(source: Source, sink: Sink, codes: Codes, batch: Batch, query: int, keep: int) -> None:
    """Score the rows that came last, until at most `keep` wait."""
    positions, gaps = batch.waiting[query], batch.waiting_gaps[query]
    count = batch.waiting_counts[query]
    if count > keep + 1:
        count, before = 0, count
        for at in range(before):
            positions[count], gaps[count] = positions[at], gaps[at]
            count += gaps[at] <= batch.records[query, BAR]
    while count > keep:
        count -= 1
        limit = sink.limits[query]
        consider(source, sink, batch.queries, query, positions[count], batch.score)
        if sink.limits[query] < limit:
            _aim(sink, codes, batch, query)
    batch.waiting_counts[query] = count


@jit
def rank_cells(
    products: np.ndarray,
    squares: np.ndarray,
    centre_squares: np.ndarray,
    error: float,
    dot: bool,
    away: np.ndarray,
    rounds: np.ndarray,
    nearest: np.ndarray,
) -> None:
    """Fill a batch's `away` and `rounds` from the products of its points and the cells' centres."""
    for query in range(len(products)):
        found = 0
        for cell in range(len(away)):
            both, product = squares[query] + centre_squares[cell], products[query, cell]
            if dot:
                bound = -product - error * np.sqrt(squares[query] * centre_squares[cell])
            else:
                bound = np.sqrt(max(both * (1 - error) - 2 * product, 0.0))
            away[cell, query], rounds[cell, query] = bound, ROUNDS - 1
            at = found
            while at > 0 and bound < away[nearest[at - 1], query]:
                nearest[at] = nearest[at - 1]
                at -= 1
            nearest[at] = cell
            found = min(found + 1, len(nearest) - 1)
        for at in range(found):
            rounds[nearest[at], query] = min(at, 1)
