"""From a sweep's hits to exact scores: as few as may be, and the likeliest first.

A query with no limit yet starts from its seeds, the rows with the least gaps. After that, a
row that probably improves the result is scored at once, which lowers the bar. The others wait,
and most of them fall to a later bar unscored.
"""

from typing import NamedTuple

import numpy as np

from lookalike.kernels.aims import BAR, EAGER, LEAD, Aims, aim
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
from lookalike.kernels.jit import address, aligned, step, vector_step
from lookalike.kernels.screen import MOST_TILE_QUERIES, PANEL, panel_offset
from lookalike.kernels.seeds import SETS_ROOM, lower, needs_seeds, open_sets, seed_bar
from lookalike.kernels.sweep import COUNT, HIT_WORDS, MOST_TILE_HITS, SIFTED_QUERIES, HitTable
from lookalike.kernels.vectors import (
    F32,
    I32,
    I64,
    Pointer,
    Value,
    Variable,
    constant,
    count_of,
    loop,
    multiply_add,
    repeat,
    when,
)

FEW = 24  # hits that are worth scoring
MOST_WAITING = QUEUE
_SOWINGS = 6  # under a mask, the first seeds may not be allowed
_TAKEN_TOGETHER = QUEUE // PANEL  # hits


class Hits(NamedTuple):
    table: np.ndarray  # see `HitTable`
    places: np.ndarray  # (query, slot, the bits of the lead that the gaps include)
    gaps: np.ndarray  # a panel for each hit; infinite once the row is taken
    listed: np.ndarray  # those that pass, a few at a time
    members: np.ndarray  # by query: its line of `least`
    least: np.ndarray  # the least gaps among disjoint sets of slots
    waiting: np.ndarray  # by query: positions
    waiting_gaps: np.ndarray
    waiting_counts: np.ndarray
    credit: np.ndarray  # one number, from which each score takes 1


def new_hits(queries: int, seed_rows: int, waiting: int) -> Hits:
    room = seed_rows // PANEL * min(queries, MOST_TILE_QUERIES) + FEW + MOST_TILE_HITS
    places = np.empty((room, HIT_WORDS), np.int32)
    gaps = aligned(np.empty, (room, PANEL), np.float32)
    return Hits(
        np.array((0, FEW, address(places), address(gaps))),
        places,
        gaps,
        listed=np.empty(_TAKEN_TOGETHER + 1, np.int64),
        members=np.empty(queries, np.int32),
        least=np.empty((min(queries, SIFTED_QUERIES), SETS_ROOM), np.float32),
        waiting=np.empty((queries, waiting), np.int32),
        waiting_gaps=np.empty((queries, waiting), np.float32),
        waiting_counts=np.zeros(queries, np.int64),
        credit=np.zeros(1),
    )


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
        hit, listed = 0, hits.listed
        while hit < hits.table[COUNT]:
            records = aims.records, aims.records.shape[1]
            terms = aims.terms, aims.terms.shape[1]
            hit, queued = _sieve(hits.table, hit, aims.bars, *records, *terms, listed), 0
            for at in range(listed[0]):
                queued = _take(source, queue, order, aims, hits, np.uint32(listed[at + 1]), queued)
            score_queue(source, sink, queue, queued)
            hits.credit[0] -= queued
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
        count, record = hits.waiting_counts[query], aims.records[query]
        if count == room - 1 and not gap <= record[EAGER]:  # a damaged file may make it NaN
            count = _thin_out(aims, hits, query)
            if count > room // 2:  # no more can wait until the bar falls
                record[EAGER] = np.inf
        eager, at = gap <= record[EAGER], np.uint32(count)
        hits.waiting[query, at], hits.waiting_gaps[query, at] = position, gap
        queued, hits.waiting_counts[query] = queued + eager, count + (not eager)
    return queued


@step
def _thin_out(aims: Aims, hits: Hits, query: int) -> int:
    """Drop the waiting rows that no longer pass, and return how many are left."""
    positions, gaps, left = hits.waiting[query], hits.waiting_gaps[query], 0
    for at in range(hits.waiting_counts[query]):
        positions[np.uint32(left)], gaps[np.uint32(left)] = positions[at], gaps[at]
        left += gaps[at] <= aims.records[query, BAR]
    hits.waiting_counts[query] = left
    return left


@step
def score_waiting(source: Source, sink: Sink, queue: Queue, aims: Aims, hits: Hits) -> None:
    for query in range(len(hits.waiting)):
        count = _thin_out(aims, hits, query)
        for at in range(count):
            queue.owners[at], queue.positions[at] = query, hits.waiting[query, at]
        score_queue(source, sink, queue, count)


@step
def _lower_bars_to_seeds(sink: Sink, aims: Aims, hits: Hits, group: np.ndarray) -> None:
    sets = 0
    for member, query in enumerate(group):
        hits.members[query], sets = member, open_sets(sink, hits.least[member])
    _lower_all_sets(hits.table, sink.limits, hits.members, hits.least, sets)
    for member, query in enumerate(group):
        aims.bars[query] = min(aims.bars[query], seed_bar(sink, query, hits.least[member], sets))


@vector_step
def _lower_all_sets(
    table: Pointer, limits: Pointer, members: Pointer, least: Pointer, sets: Value
) -> None:
    hits = HitTable(table)
    for hit in loop(0, table[COUNT]):
        place = hits.place(hit)
        with when(limits[place[0]].equals(np.inf)):
            own = least + members[place[0]] * SETS_ROOM
            lower(own, place[1].to(I64) & sets - 1, hits.gaps, hit * PANEL)


@vector_step
def _sieve(
    table: Pointer,
    first: Value,
    bars: Pointer,
    records: Pointer,
    record_words: Value,
    terms: Pointer,
    term_count: Value,
    listed: Pointer,
) -> Value:
    """List the next hits that pass now, after their number. Returns the hit to go on from."""
    hits, hit, count = HitTable(table), Variable(first), Variable(constant(0))
    total = table[COUNT]
    for _ in repeat(lambda: (hit.value < total) & (count.value < _TAKEN_TOGETHER)):
        place, gaps = hits.place(hit.value), hits.gaps + hit.value * PANEL
        query, slot = place[0].to(I64), place[1].to(I64)
        lead = records[query * record_words + LEAD]
        owed = lead - place[2].view(F32)
        with when(owed > 0):  # the gaps were found before the query had a limit
            steps = (terms + panel_offset(slot, term_count) + PANEL).load(PANEL)
            gaps.store(multiply_add(steps, -owed, gaps.load(PANEL)))
            place[2] = lead.view(I32)
        listed[count.value + 1] = hit.value
        count.value += count_of((gaps.load(PANEL) <= bars[query]).any())
        hit.value += 1
    listed[0] = count.value
    return hit.value
