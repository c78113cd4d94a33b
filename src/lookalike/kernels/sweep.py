"""The innermost loops: tiles of a few queries by a few vectors of rows, held in registers.

Both routines take the chosen queries over the slots from `start` to `stop`. Wherever a row passes
the screen they append a *hit*: the query, the first slot of the row's panel, and that panel's
gaps. They return the slot to go on from: `stop` or more when done, and less once there are
`enough` hits. No distance matrix is ever written.
"""

import math
import operator
from collections.abc import Callable, Iterator
from functools import reduce

from llvmlite import ir

from lookalike.kernels.isa import Isa
from lookalike.kernels.routines import Floats, Int, Ints, Longs, routine
from lookalike.kernels.screen import (
    MOST_TILE_QUERIES,
    MOST_TILE_ROWS,
    PANEL,
    Header,
    Layout,
    Screen,
    span_terms,
)
from lookalike.kernels.vectors import (
    F32,
    I8,
    I32,
    I64,
    Pointer,
    Value,
    Variable,
    constant,
    count_of,
    give,
    loop,
    maximum,
    minimum,
    opaque,
    repeat,
    scratch,
    select,
    when,
)

SIFTED_QUERIES = 60  # their records stay in the first-level cache
COUNT, ENOUGH = 0, 1  # in a `HitTable`
HIT_WORDS = 3  # query, slot, lead
MOST_TILE_HITS = SIFTED_QUERIES * MOST_TILE_ROWS // PANEL + 1  # what may come on top of `enough`


def tile_shape(isa: Isa, screen: Screen) -> tuple[int, int]:
    """Queries and rows in a tile. Its sums fill three quarters of the registers."""
    vectors = isa.registers // 8
    return MOST_TILE_QUERIES if isa.multiply else 4, vectors * isa.vector_bytes // screen.slot


@routine
def sweeper(isa: Isa, screen: Screen, queries: int, one_span: bool) -> Callable:
    """For one tile of queries, through every column.

    `chosen` goes on past `count` with the number of a spare record, which nothing passes.
    """

    def sweep(
        fields: Longs, records: Floats, chosen: Ints, count: Int, start: Int, stop: Int, hits: Longs
    ) -> Int:
        layout = Layout(fields)
        own = [_record(layout, records, chosen[q]) for q in range(queries)]
        last = (layout.width - 1) // screen.span(isa)
        for first in loop(start, stop, tile_shape(isa, screen)[1]):
            rows = _Rows(isa, screen, layout, first)
            if one_span:
                totals = rows.add_span(own, constant(0))
            else:
                for span in loop(0, last + 1):
                    for record, total in zip(own, rows.add_span(own, span), strict=True):
                        rows.keep(record, total)
                totals = [rows.kept(record) for record in own]
            gaps = [rows.gaps(*query, last) for query in zip(own, totals, strict=True)]
            with when(reduce(operator.or_, map(_passes, own, gaps)).any(), likely=False):
                found = _Hits(hits, first, stop)
                for q, record in enumerate(own):
                    found.add(chosen[q], record, gaps[q])
                found.leave_if_enough(rows.height)
        return stop

    return sweep


@routine
def sifter(isa: Isa, screen: Screen, queries: int) -> Callable:
    """For many queries, a span at a time, dropping each query that has ruled the rows out.

    Tiles are made up anew from the queries that are left, so they stay full, and no branch
    depends on one tile's outcome.
    """
    height = tile_shape(isa, screen)[1]

    def sift(
        fields: Longs, records: Floats, chosen: Ints, count: Int, start: Int, stop: Int, hits: Longs
    ) -> Int:
        layout = Layout(fields)
        last, spare = (layout.width - 1) // screen.span(isa), chosen[count]
        alive, stays = (scratch(I32, SIFTED_QUERIES + 8) for _ in range(2))
        most_need = Variable(constant(0, F32))
        for at in loop(0, count):
            need = _record(layout, records, chosen[at])[Header.NEED]
            most_need.value = maximum(need, most_need.value)
        for first in loop(start, stop, height):
            rows, left = _Rows(isa, screen, layout, first), Variable(count)
            radius = layout.radii[(minimum(first + height, stop) - 1) // PANEL * layout.has_radii]
            alive.store(chosen.load(SIFTED_QUERIES + 4))
            with when(most_need.value > radius):
                left.value = constant(0)
                for at in loop(0, count):
                    need = _record(layout, records, chosen[at])[Header.NEED]
                    alive[left.value] = chosen[at]
                    left.value += count_of(need <= radius)
            span = Variable(constant(0))
            for _ in repeat(lambda: (span.value <= last) & (left.value > 0)):  # noqa: B023
                before = left.value
                for q in range(queries - 1):
                    alive[before + q] = spare
                for top in loop(0, before, queries):
                    own = [_record(layout, records, alive[top + q]) for q in range(queries)]
                    for q, passing in enumerate(rows.sift_span(own, span.value)):
                        stays[top + q] = passing.bitmask().to(I32)
                left.value = constant(0)
                for at in loop(0, before):
                    alive[left.value] = alive[at]
                    left.value += count_of(stays[at] > 0)
                span.value += 1
            found = _Hits(hits, first, stop)
            for at in loop(0, left.value):
                record = _record(layout, records, alive[at])
                found.add(alive[at], record, rows.gaps(record, rows.kept(record), last))
            found.leave_if_enough(height)
        return stop

    return sift


def _record(layout: Layout, records: Pointer, query: Value) -> Pointer:
    return records + query.to(I64) * layout.record_words


Totals = list[Value]  # of one query: one for each vector of rows


class _Rows:
    """The rows of one tile."""

    def __init__(self, isa: Isa, screen: Screen, layout: Layout, first: Value) -> None:
        self.isa, self.screen, self.layout, self.first = isa, screen, layout, first
        self.height = tile_shape(isa, screen)[1]
        self.offsets = range(0, self.height, isa.floats)
        # Tiles start at a multiple of their height or of a panel, so offsets in a panel are fixed.
        places = [(first + (x & -PANEL), x % PANEL) for x in self.offsets]
        self.codes = [layout.panel_codes(at, screen.slot) + x * screen.slot for at, x in places]
        self.terms = [layout.panel_terms(at) + x for at, x in places]

    def keep(self, record: Pointer, totals: Totals) -> None:
        """Between spans the totals wait in the query's record, since sums need the registers."""
        for x, total in zip(self.offsets, totals, strict=True):
            (record + (Header.TOTALS + x)).store(total)

    def kept(self, record: Pointer) -> Totals:
        return [(record + (Header.TOTALS + x)).load(self.isa.floats) for x in self.offsets]

    def add_span(self, records: list[Pointer], span: Value) -> list[Totals]:
        return [list(own) for own in zip(*self._totals(records, span), strict=True)]

    def sift_span(self, records: list[Pointer], span: Value) -> list[Value]:
        """Keep the new totals, and say of each query in which lanes some row still passes.

        It goes a vector of rows at a time, so that their terms are read once for all queries.
        """
        least: list[Value] = []
        vectors = self._totals(records, span)
        for x, terms, totals in zip(self.offsets, self.terms, vectors, strict=True):
            own = list(zip(records, totals, strict=True))
            gaps = [self.screen.gap(total, terms, record, span) for record, total in own]
            least = list(map(minimum, gaps, least)) if least else gaps
            for record, total in own:
                (record + (Header.TOTALS + x)).store(total)
        return [_passes(record, [gaps]) for record, gaps in zip(records, least, strict=True)]

    def _totals(self, records: list[Pointer], span: Value) -> Iterator[list[Value]]:
        """For each vector of rows in turn, every query's total with this span."""
        before = select(span > 0, constant(Header.TOTALS), Header.LEAD)
        isa, screen, layout, span = self.isa, self.screen, self.layout, opaque(span)
        word, groups = ir.IntType(8 * screen.slot), screen.span(isa) // screen.slot
        terms = [span_terms(record, span) for record in records]
        sums = [[Variable(screen.first_sum(isa, own)) for _ in self.offsets] for own in terms]
        for group in loop(span * groups, minimum((span + 1) * groups, layout.groups)):
            at, size = group * (PANEL * screen.slot), isa.floats * screen.slot
            rows = [(codes + at).load(size) for codes in self.codes]
            # One offset for all the queries: left to itself, LLVM keeps a pointer each, and spills.
            offset = opaque(layout.codes_word * 4 + group * screen.slot)
            for record, line in zip(records, sums, strict=True):
                query = (record.view(I8) + offset).view(word)[0].splat(isa.floats).view(I8)
                for sum_, codes in zip(line, rows, strict=True):
                    sum_.value = screen.step(isa, layout, sum_.value, codes, query)
        for vector, x in enumerate(self.offsets):
            yield [
                screen.fold(isa, (record + before + x).load(isa.floats), line[vector].value, own)
                for record, line, own in zip(records, sums, terms, strict=True)
            ]

    def gaps(self, record: Pointer, totals: Totals, span: Value) -> list[Value]:
        pairs = zip(totals, self.terms, strict=True)
        return [self.screen.gap(total, terms, record, span) for total, terms in pairs]


def _passes(record: Pointer, gaps: list[Value]) -> Value:
    """Some lane is true if some row passes."""
    return reduce(minimum, gaps) <= record[Header.BAR]


class HitTable:
    """The number of hits, how many are enough, and the addresses of their words and their gaps."""

    def __init__(self, table: Pointer) -> None:
        self.table, self.words, self.gaps = table, table.follow(2, I32), table.follow(3, F32)

    def place(self, hit: Value) -> Pointer:
        return self.words + hit * HIT_WORDS


class _Hits(HitTable):
    """One tile's hits. Each is written whether or not it counts, so that none takes a branch."""

    def __init__(self, table: Pointer, first: Value, stop: Value) -> None:
        super().__init__(table)
        self.first, self.stop, self.count = first, stop, Variable(table[COUNT])

    def add(self, query: Value, record: Pointer, gaps: list[Value]) -> None:
        lanes = gaps[0].lanes
        for x in range(0, len(gaps) * lanes, PANEL):
            at, slot, panel = self.count.value, self.first + x, gaps[x // lanes :][: PANEL // lanes]
            place = self.place(at)
            place[0], place[1], place[2] = query, slot.to(I32), record.view(I32)[Header.LEAD]
            beyond = [constant(math.inf, F32, lanes)] * (PANEL // lanes - len(panel))
            for vector, values in enumerate(panel + beyond):
                (self.gaps + (at * PANEL + vector * lanes)).store(values)
            self.count.value += count_of(_passes(record, panel).any() & (slot < self.stop))

    def leave_if_enough(self, height: int) -> None:
        self.table[COUNT] = self.count.value
        with when(self.count.value >= self.table[ENOUGH]):
            give(self.first + height)
