"""The routines that any screen gives: encoding rows and queries, aiming, and the tile itself."""

from collections.abc import Callable
from functools import reduce

from llvmlite import ir

from lookalike.kernels.formulas import LARGEST, Formula
from lookalike.kernels.isa import Isa
from lookalike.kernels.routines import Bytes, Doubles, Float, Floats, Int, Ints, Longs, routine
from lookalike.kernels.screen import (
    HUGE,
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
    F64,
    I8,
    I64,
    Pointer,
    Value,
    Variable,
    clip,
    constant,
    escapable,
    give,
    loop,
    maximum,
    minimum,
    select,
    when,
)

_OUTWARD = 2.0**-20  # covers the scorer's own relative error, and rounding a bar to float32
_EVERYTHING = 2.0**60  # a reach past any distance between points


def tile_shape(isa: Isa, screen: Screen) -> tuple[int, int]:
    """Queries and rows in a tile. Its sums fill three quarters of the registers."""
    vectors = isa.registers // 8
    return MOST_TILE_QUERIES if isa.multiply else 4, vectors * isa.vector_bytes // screen.slot


@routine
def row_encoder(isa: Isa, screen: Screen) -> Callable:
    """Encode points into the slots from `first`. `worst` is raised to the rows' ρ and ν."""
    word = ir.IntType(8 * screen.slot)

    def encode_rows(
        fields: Longs,
        points: Floats,
        positions: Ints,
        count: Int,
        first: Int,
        spare: Bytes,
        worst: Doubles,
    ) -> None:
        layout = Layout(fields)
        for i in loop(0, count):
            with when(positions[i] >= 0):
                point, terms = points + i * layout.padded_width, layout.panel_terms(first + i)
                for at, size in enumerate(screen.encode_row(layout, point, spare, terms) or ()):
                    worst[at] = maximum(size, worst[at])
                codes = layout.panel_codes(first + i, screen.slot).view(word)
                for group in loop(0, layout.groups):
                    codes[group * PANEL] = spare.view(word)[group]

    return encode_rows


@routine
def query_encoder(isa: Isa, screen: Screen) -> Callable:
    def encode_queries(fields: Longs, points: Floats, count: Int, records: Floats) -> None:
        layout = Layout(fields)
        for i in loop(0, count):
            point, record = points + i * layout.padded_width, records + i * layout.record_words
            screen.encode_query(isa, layout, point, record)

    return encode_queries


@routine
def aimer(isa: Isa, screen: Screen, formula: Formula) -> Callable:
    """Set a query's bar for a limit on the exact score."""

    def aim(fields: Longs, record: Floats, limit: Float) -> Int:
        layout = Layout(fields)
        factor, shift = ((record + word).view(F64)[0] for word in (Header.FACTOR, Header.SHIFT))
        reach = formula.reach(limit, layout.width.to(F64))
        reach = maximum(maximum(reach * factor, -LARGEST) * layout.scale, -LARGEST) + shift
        reach = clip(reach + abs(reach) * _OUTWARD, -_EVERYTHING, _EVERYTHING)
        bar, eager = screen.aim(layout, record, reach)
        bar = minimum(bar + abs(bar) * _OUTWARD, HUGE)
        for word, mark in ((Header.BAR, bar), (Header.EAGER, eager), (Header.REACH, reach)):
            record[word] = select(reach < _EVERYTHING, mark, HUGE).to(F32)
        return constant(0)

    return aim


@routine
def sweeper(isa: Isa, screen: Screen, queries: int, one_span: bool) -> Callable:
    """Pass tiles of rows by the chosen queries, until a row passes the screen.

    Returns that tile's first slot, having written a bit for each passing row to each query's
    mask, and all the gaps. Returns `stop` or more if no row passes.
    """
    height = tile_shape(isa, screen)[1]

    def sweep(
        fields: Longs, records: Floats, chosen: Ints, start: Int, stop: Int, found: Longs
    ) -> Int:
        layout = Layout(fields)
        own = [records + chosen[q].to(I64) * layout.record_words for q in range(queries)]
        gaps = (found + MOST_TILE_QUERIES).view(F32)
        for first in loop(start, stop, height):
            tile = _Tile(isa, screen, layout, own, first)
            with escapable() as rule_out:
                if one_span:
                    last = constant(0)
                    totals = tile.add_span(last, tile.first_totals)
                else:
                    last = (layout.width - 1) // screen.span(isa)
                    totals = tile.add_spans(last, gaps, rule_out)
                with when(tile.any_passes(totals, last), likely=False):
                    tile.report(totals, last, found, gaps)
                    give(first)
        return stop

    return sweep


Cells = dict[tuple[int, int], Value]  # by (query, first row of a vector)


class _Tile:
    """A few queries against a few vectors of rows, held in registers."""

    def __init__(
        self, isa: Isa, screen: Screen, layout: Layout, records: list[Pointer], first: Value
    ) -> None:
        self.isa, self.screen, self.layout, self.records = isa, screen, layout, records
        rows = range(0, tile_shape(isa, screen)[1], isa.floats)
        self.cells = [(q, x) for q in range(len(records)) for x in rows]
        # Tiles start at a multiple of their height or of a panel, so offsets in a panel are fixed.
        self.codes = {
            x: layout.panel_codes(first + (x & -PANEL), screen.slot) + x % PANEL * screen.slot
            for x in rows
        }
        self.terms = {x: layout.panel_terms(first + (x & -PANEL)) + x % PANEL for x in rows}

    def first_totals(self) -> Cells:
        lanes = self.isa.floats
        return {(q, x): self.screen.first_total(self.records[q], lanes) for q, x in self.cells}

    def add_span(self, span: Value, totals: Callable[[], Cells]) -> Cells:
        isa, screen, layout = self.isa, self.screen, self.layout
        word, groups = ir.IntType(8 * screen.slot), screen.span(isa) // screen.slot
        terms = [span_terms(record, span) for record in self.records]
        words = [layout.query_codes(record).view(word) for record in self.records]
        sums = {(q, x): Variable(screen.first_sum(isa, terms[q])) for q, x in self.cells}
        for group in loop(span * groups, minimum((span + 1) * groups, layout.groups)):
            at, size = group * (PANEL * screen.slot), isa.floats * screen.slot
            rows = {x: (codes + at).load(size) for x, codes in self.codes.items()}
            for (q, x), sum_ in sums.items():
                query = words[q][group].splat(isa.floats).view(I8)
                sum_.value = screen.step(isa, layout, sum_.value, rows[x], query)
        before = totals()
        return {
            (q, x): screen.fold(isa, before[q, x], sum_.value, terms[q])
            for (q, x), sum_ in sums.items()
        }

    def add_spans(self, last: Value, memory: Pointer, rule_out: Callable) -> Cells:
        """Between spans the totals wait in memory, since the sums need the registers."""

        def load() -> Cells:
            return {cell: self._place(memory, cell).load(self.isa.floats) for cell in self.cells}

        self._store(memory, self.first_totals())
        for span in loop(0, last + 1):
            totals = self.add_span(span, load)
            self._store(memory, totals)
            if self.screen.early:
                with when(~self.any_passes(totals, span)):
                    rule_out()
        return load()

    def gaps(self, totals: Cells, span: Value) -> Cells:
        return {
            (q, x): self.screen.gap(total, self.terms[x], self.records[q], span)
            for (q, x), total in totals.items()
        }

    def any_passes(self, totals: Cells, span: Value) -> Value:
        least: dict[int, Value] = {}
        for (q, _), gap in self.gaps(totals, span).items():
            least[q] = minimum(gap, least[q]) if q in least else gap
        passes = [gap <= self.records[q][Header.BAR] for q, gap in least.items()]
        return reduce(Value.__or__, passes).any()

    def report(self, totals: Cells, span: Value, masks: Pointer, memory: Pointer) -> None:
        gaps = self.gaps(totals, span)
        for q, record in enumerate(self.records):
            bits = [(gaps[q, x] <= record[Header.BAR]).bitmask() << x for x in self.codes]
            masks[q] = reduce(Value.__or__, bits)
        self._store(memory, gaps)

    def _place(self, memory: Pointer, cell: tuple[int, int]) -> Pointer:
        return memory + (cell[0] * MOST_TILE_ROWS + cell[1])

    def _store(self, memory: Pointer, values: Cells) -> None:
        for cell, value in values.items():
            self._place(memory, cell).store(value)
