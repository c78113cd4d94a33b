"""From a sweep's hits to exact scores: as few as may be, and the likeliest first.

A query with no limit yet starts from its seeds, the rows with the least gaps. After that, a
row that probably improves the result is scored at once, which lowers the bar. The others wait,
and most of them fall to a later bar unscored.
"""

from typing import NamedTuple

import numpy as np

from lookalike.kernels.candidates import (
    QUEUE,
    Queue,
    Source,
    first_bit,
    is_candidate,
    score_queue,
    within,
)
from lookalike.kernels.collect import Sink
from lookalike.kernels.jit import address, aligned, call_int, step, vector_step
from lookalike.kernels.screen import MOST_TILE_QUERIES, PANEL, Header
from lookalike.kernels.seeds import SETS_ROOM, lower_sets, needs_seeds, open_sets, seed_bar
from lookalike.kernels.sweep import HIT_WORDS, MOST_TILE_HITS, SIFTED_QUERIES
from lookalike.kernels.vectors import Pointer, Value, multiply_add

BAR, EAGER, LEAD, REACH = (int(Header[name]) for name in ("BAR", "EAGER", "LEAD", "REACH"))
COUNT, ENOUGH = 0, 1  # in the table of hits
FEW = 24  # hits that are worth scoring
MOST_WAITING = QUEUE // 2
_SOWINGS = 6  # under a mask, the first seeds may not be allowed
_SCORED_TOGETHER = 64


class Aims(NamedTuple):
    """Each query's record, with copies of two of its words side by side."""

    routine: int  # the address of `encoding.aimer`
    layout: np.ndarray
    terms: np.ndarray  # the rows'
    records: np.ndarray  # with a spare one at the end, to fill tiles up
    limits: np.ndarray  # that the bars were set for
    bars: np.ndarray
    reaches: np.ndarray


class Hits(NamedTuple):
    table: np.ndarray  # as the sweeps read it
    places: np.ndarray  # (query, slot, the bits of the lead that the gaps include)
    gaps: np.ndarray  # a panel for each hit; infinite once the row is taken
    members: np.ndarray  # by query: its line of `least`
    least: np.ndarray  # the least gaps among disjoint sets of slots
    waiting: np.ndarray  # by query: positions
    waiting_gaps: np.ndarray
    waiting_counts: np.ndarray


def new_hits(queries: int, seed_rows: int, waiting: int) -> Hits:
    room = seed_rows // PANEL * min(queries, MOST_TILE_QUERIES) + FEW + MOST_TILE_HITS
    places = np.empty((room, HIT_WORDS), np.int32)
    gaps = aligned(np.empty, (room, PANEL), np.float32)
    return Hits(
        np.array((0, FEW, address(places), address(gaps))),
        places,
        gaps,
        members=np.empty(queries, np.int32),
        least=np.empty((min(queries, SIFTED_QUERIES), SETS_ROOM), np.float32),
        waiting=np.empty((queries, waiting), np.int32),
        waiting_gaps=np.empty((queries, waiting), np.float32),
        waiting_counts=np.zeros(queries, np.int64),
    )


@step
def aim(sink: Sink, aims: Aims, query: int) -> None:
    if sink.limits[query] != aims.limits[query]:
        record, aims.limits[query] = aims.records[query], sink.limits[query]
        call_int(aims.routine, aims.layout, record, sink.limits[query])
        aims.bars[query], aims.reaches[query] = record[BAR], record[REACH]


@step
def need_seeds(sink: Sink, group: np.ndarray) -> bool:
    unlimited = False
    for query in group:
        unlimited |= needs_seeds(sink, query)
    return unlimited


@step
def take_hits(
    source: Source,
    sink: Sink,
    queue: Queue,
    order: np.ndarray,
    aims: Aims,
    hits: Hits,
    group: np.ndarray,
) -> None:
    """Deal with every hit, after the seeds of those in the group that need any."""
    for sowing in range(_SOWINGS + 1):
        sown = sowing < _SOWINGS and need_seeds(sink, group)
        if sown:
            _lower_bars_to_seeds(sink, aims, hits, group)
        hit = 0
        while hit < hits.table[COUNT]:
            queued = 0
            while hit < hits.table[COUNT] and queued < _SCORED_TOGETHER:
                queued, hit = _take(source, queue, order, aims, hits, hit, queued), hit + 1
            score_queue(source, sink, queue, queued)
            for pair in range(queued):
                aim(sink, aims, np.uint32(queue.owners[pair]))
        if not sown:
            break
        for query in group:
            aims.bars[query] = aims.records[query, BAR]
    hits.table[COUNT] = 0


@step
def _take(
    source: Source, queue: Queue, order: np.ndarray, aims: Aims, hits: Hits, hit: int, queued: int
) -> int:
    """Queue the hit's rows that pass, or let them wait. Returns the queue's new length."""
    query, slot = np.uint32(hits.places[hit, 0]), hits.places[hit, 1]
    owed = aims.records[query, LEAD] - np.int32(hits.places[hit, 2]).view(np.float32)
    if owed > 0:  # the gaps were found before the query had a limit
        _take_off(hits.gaps, hit * PANEL, aims.terms[np.uint32(slot) // PANEL, 1], owed)
        hits.places[hit, 2] = np.float32(aims.records[query, LEAD]).view(np.int32)
    passing, room = within(hits.gaps, hit * PANEL, aims.bars[query]), hits.waiting.shape[1]
    while passing:
        lane, passing = np.uint32(first_bit(passing)), passing & passing - 1
        position, gap = order[np.uint32(slot + lane)], hits.gaps[hit, lane]
        hits.gaps[hit, lane] = np.inf
        if not is_candidate(source, position):
            continue
        queue.owners[np.uint32(queued)], queue.positions[np.uint32(queued)] = query, position
        if not room:
            queued += 1
            continue
        eager, count = gap <= aims.records[query, EAGER], np.uint32(hits.waiting_counts[query])
        hits.waiting[query, count], hits.waiting_gaps[query, count] = position, gap
        queued, hits.waiting_counts[query] = queued + eager, count + (not eager)
        if hits.waiting_counts[query] == room and thin_out(aims, hits, query) > room // 2:
            queued = release(queue, hits, query, queued)
    return queued


@step
def thin_out(aims: Aims, hits: Hits, query: int) -> int:
    """Drop the waiting rows that no longer pass, and return how many are left."""
    positions, gaps, left = hits.waiting[query], hits.waiting_gaps[query], 0
    for at in range(hits.waiting_counts[query]):
        positions[np.uint32(left)], gaps[np.uint32(left)] = positions[at], gaps[at]
        left += gaps[at] <= aims.records[query, BAR]
    hits.waiting_counts[query] = left
    return left


@step
def release(queue: Queue, hits: Hits, query: int, queued: int) -> int:
    count, hits.waiting_counts[query] = hits.waiting_counts[query], 0
    for at in range(count):
        queue.owners[queued + at], queue.positions[queued + at] = query, hits.waiting[query, at]
    return int(queued + count)


@step
def _lower_bars_to_seeds(sink: Sink, aims: Aims, hits: Hits, group: np.ndarray) -> None:
    sets = 0
    for member, query in enumerate(group):
        hits.members[query], sets = member, open_sets(sink, hits.least[member])
    for hit in range(hits.table[COUNT]):
        query, slot = np.uint32(hits.places[hit, 0]), hits.places[hit, 1]
        if sink.limits[query] == np.inf:
            least = hits.least[np.uint32(hits.members[query])]
            lower_sets(least, slot & sets - 1, hits.gaps, hit * PANEL)
    for member, query in enumerate(group):
        aims.bars[query] = min(aims.bars[query], seed_bar(sink, query, hits.least[member], sets))


@vector_step
def _take_off(gaps: Pointer, first: Value, steps: Pointer, lead: Value) -> None:
    (gaps + first).store(multiply_add(steps.load(PANEL), -lead, (gaps + first).load(PANEL)))
