"""All against all: a tile of pairs at a time, with vectors across the rows.

The additions are those of `pairs.py`, in the same order, so the results have the same bits.
"""

import math
from collections.abc import Callable
from functools import reduce
from itertools import chain, product
from typing import Any

import numpy as np

from lookalike.kernels.elements import Row
from lookalike.kernels.formulas import QUERY_SQUARES, ROW_SQUARES, Formula, Pair, Sum
from lookalike.kernels.isa import Isa
from lookalike.kernels.pairs import DOUBLE, LANES, PARTIAL_SUMS
from lookalike.kernels.routines import Bytes, Doubles, Float, Int, Ints, routine
from lookalike.kernels.vectors import (
    F64,
    I1,
    I64,
    Pointer,
    Value,
    Variable,
    constant,
    first_lanes,
    loop,
    minimum,
    strips,
    when,
)

MOST_PANEL_ROWS = 16
_TILE_VECTORS = 2

Whole = Any  # a `Value`, or an int that is known beforehand


def _panel_rows(isa: Isa) -> int:
    return _TILE_VECTORS * isa.doubles


def panel_lines(width: Any) -> Any:
    """A panel has a line for each column, up to a multiple of 16, and one for sums of squares."""
    return ((width + (PARTIAL_SUMS - 1)) & -PARTIAL_SUMS) + 1


def _line(first: Whole, turn: Whole, width: Whole) -> Whole:
    """Where column `first + 16 · turn` lies. Lines are in the order in which they are added up."""
    rank = (first & LANES - 1) * LANES + first // LANES
    return rank * (panel_lines(width) // PARTIAL_SUMS) + turn


def _sums(formula: Formula) -> list[Sum]:
    return list(chain(*formula.passes))


@routine
def packer(isa: Isa, formula: Formula, dtype: np.dtype) -> Callable:
    """Lay the rows at `positions` out as float64 panels of (line, row).

    The last row fills up the last panel.
    """
    height, lanes = _panel_rows(isa), isa.doubles

    def pack(rows: Bytes, width: Int, positions: Ints, count: Int, panels: Doubles) -> None:
        for first in loop(0, count, height):
            panel = panels + first * panel_lines(width)
            for top in loop(0, height, lanes):
                at = [positions[minimum(first + top + i, count - 1)].to(I64) for i in range(lanes)]
                lines = [Row(rows + position * width * dtype.itemsize, dtype) for position in at]
                for column, mask in strips(width, lanes):
                    square = _transposed([line.read(column, lanes, mask) for line in lines])
                    for j, values in enumerate(square):
                        line = _line((column + j) & PARTIAL_SUMS - 1, column // PARTIAL_SUMS, width)
                        (panel + line * height + top).store(values)
            if ROW_SQUARES in _sums(formula):
                tile = _Tile(isa, [panel], panel, width)
                squares = tile.add_up(ROW_SQUARES, tile.pairs(constant(0, F64)))
                for (_, x), total in zip(tile.cells, squares, strict=True):
                    (panel + (panel_lines(width) - 1) * height + x).store(total)

    return pack


def _transposed(lines: list[Value]) -> list[Value]:
    size = len(lines)
    for _ in range(size.bit_length() - 1):
        lines = [
            lines[i].shuffle(range(odd, 2 * size, 2), lines[i + 1])
            for odd in (0, 1)
            for i in range(0, size, 2)
        ]
    return lines


@routine
def tiler(isa: Isa, formula: Formula, one_query: bool, fixed_width: int) -> Callable:
    """Score float64 queries against packed rows. Returns other than 0 if a score is not finite.

    NaN marks a pair that needs the rescue formula, which is left to `pairs.py`. A
    `fixed_width` other than 0 is the only one that the routine takes.
    """
    # Formulas of several passes have long steps, which fill the registers by themselves.
    height = isa.registers // 4 if len(formula.passes) == 1 and not one_query else 1

    def score_tiles(
        queries: Doubles,
        query_count: Int,
        panels: Doubles,
        row_count: Int,
        any_width: Int,
        out: Doubles,
        out_stride: Int,
        parameter: Float,
    ) -> Int:
        unusual, width = Variable(constant(0, I1, isa.doubles)), fixed_width or any_width
        for top in loop(0, query_count, height):
            at = [minimum(top + i, query_count - 1) for i in range(height)]
            own = [queries + q * width for q in at]
            known: dict[Sum, list[Value]] = {}
            if QUERY_SQUARES in _sums(formula):
                tile = _Tile(isa, own, panels, width)
                known[QUERY_SQUARES] = tile.add_up(QUERY_SQUARES, tile.pairs(parameter))
            for first in loop(0, row_count, _panel_rows(isa)):
                tile = _Tile(isa, own, panels + first * panel_lines(width), width)
                known[ROW_SQUARES] = [
                    tile.rows(cell, panel_lines(width) - 1) for cell in tile.cells
                ]
                scores = tile.score(formula, parameter, known)
                for score in scores:
                    unusual.value |= ~(abs(score) < math.inf)
                tile.store(scores, [out + q * out_stride + first for q in at], row_count - first)
        return unusual.value.bitmask()

    return score_tiles


Cell = tuple[int, int]  # one query, and the first of one vector of rows


class _Tile:
    """A few queries against one panel."""

    def __init__(self, isa: Isa, queries: list[Pointer], panel: Pointer, width: Whole) -> None:
        self.isa, self.queries, self.panel, self.width = isa, queries, panel, width
        self.cells = list(product(range(len(queries)), range(0, _panel_rows(isa), isa.doubles)))

    def rows(self, cell: Cell, line: Whole) -> Value:
        return (self.panel + line * _panel_rows(self.isa) + cell[1]).load(self.isa.doubles)

    def read(self, cell: Cell, first: Whole, turn: Whole) -> tuple[Value, Value]:
        query = Row(self.queries[cell[0]], DOUBLE).read(first + turn * PARTIAL_SUMS)
        return query.splat(self.isa.doubles), self.rows(cell, _line(first, turn, self.width))

    def pairs(self, parameter: Value) -> list[Pair]:
        def reader(cell: Cell) -> Callable:
            return lambda column: self.read(cell, column, 0)

        return [
            Pair([], parameter, (constant(0) + self.width).to(F64), reader(cell))
            for cell in self.cells
        ]

    def score(
        self, formula: Formula, parameter: Value, known: dict[Sum, list[Value]]
    ) -> list[Value]:
        pairs = self.pairs(parameter)
        for one in _sums(formula):
            for pair, total in zip(pairs, known.get(one) or self.add_up(one, pairs), strict=True):
                pair.sums.append(total)
        return [formula.finish(pair) for pair in pairs]

    def add_up(self, one: Sum, pairs: list[Pair]) -> list[Value]:
        zeros = [constant(0, F64, self.isa.doubles)] * len(self.cells)

        def partial_sum(first: Whole) -> list[Value]:
            def step(before: list[Value], turn: Whole) -> list[Value]:
                values = (self.read(cell, first, turn) for cell in self.cells)
                cells = zip(before, values, pairs, strict=True)
                return [one.step(total, q, x, pair) for total, (q, x), pair in cells]

            turns = (self.width - first + (PARTIAL_SUMS - 1)) // PARTIAL_SUMS
            return _carried(step(zeros, 0), step, 1, turns, 1)

        def add_partial(before: list[Value], first: Whole) -> list[Value]:
            return list(map(one.merge, before, partial_sum(first)))

        def lane_sum(lane: Whole) -> list[Value]:
            stop = least(self.width, PARTIAL_SUMS)
            return _carried(partial_sum(lane), add_partial, lane + LANES, stop, LANES)

        def add_lane(before: list[Value], lane: Whole) -> list[Value]:
            return list(map(one.merge, before, lane_sum(lane)))

        least: Any = min if isinstance(self.width, int) else minimum
        return _carried(zeros, add_lane, 0, least(self.width, LANES), 1)

    def store(self, scores: list[Value], lines: list[Pointer], room: Value) -> None:
        for whole in (True, False):
            with when(room >= _panel_rows(self.isa) if whole else room < _panel_rows(self.isa)):
                for (q, x), score in zip(self.cells, scores, strict=True):
                    mask = None if whole else first_lanes(room - x, self.isa.doubles)
                    (lines[q] + x).store(score, mask)


def _carried(
    first: list[Value],
    advance: Callable[[list[Value], Whole], list[Value]],
    start: Whole,
    stop: Whole,
    stride: int,
) -> list[Value]:
    """Values that each turn of a loop makes from the last turn's."""
    if isinstance(stop, int):
        return reduce(advance, range(start, stop, stride), first)
    held = [Variable(value) for value in first]
    for at in loop(start, stop, stride):
        for variable, value in zip(held, advance([one.value for one in held], at), strict=True):
            variable.value = value
    return [one.value for one in held]
