"""The routines that any screen gives: encoding rows and queries, copying, and aiming."""

from collections.abc import Callable

from llvmlite import ir

from lookalike.kernels.formulas import LARGEST, Formula
from lookalike.kernels.isa import Isa
from lookalike.kernels.routines import Bytes, Doubles, Float, Floats, Int, Ints, Longs, routine
from lookalike.kernels.screen import (
    HUGE,
    PANEL,
    Header,
    Layout,
    Screen,
)
from lookalike.kernels.sweep import tile_shape
from lookalike.kernels.vectors import (
    F32,
    F64,
    clip,
    constant,
    loop,
    maximum,
    minimum,
    select,
    when,
)

_OUTWARD = 2.0**-20  # covers the scorer's own relative error, and rounding a bar to float32
_EVERYTHING = 2.0**60  # a reach past any distance between points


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
def slot_copier(isa: Isa, screen: Screen) -> Callable:
    """Fill the slots from `start` to `stop` with the listed ones of other codes, or skip a −1."""
    word = ir.IntType(8 * screen.slot)

    def copy_slots(fields: Longs, slots: Longs, start: Int, stop: Int, new_fields: Longs) -> None:
        old, new = Layout(fields), Layout(new_fields)
        for slot in loop(start, stop):
            with when(slots[slot] >= 0):
                sides = (old, slots[slot]), (new, slot)
                codes = [side.panel_codes(at, screen.slot).view(word) for side, at in sides]
                terms = [side.panel_terms(at) for side, at in sides]
                for (source, target), count in ((codes, old.groups), (terms, old.term_count)):
                    for at in loop(0, count * PANEL, PANEL):
                        target[at] = source[at]

    return copy_slots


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
        bar, eager, *lead = screen.aim(layout, record, reach)
        for total in lead:  # with no limit there is none, or it would drown what gaps tell apart
            leads = select(reach < _EVERYTHING, total, 0).to(F32).splat(tile_shape(isa, screen)[1])
            (record + Header.LEAD).store(leads)
        bar = minimum(bar + abs(bar) * _OUTWARD, HUGE)
        for word, mark in ((Header.BAR, bar), (Header.EAGER, eager), (Header.REACH, reach)):
            record[word] = select(reach < _EVERYTHING, mark, HUGE).to(F32)
        return constant(0)

    return aim
