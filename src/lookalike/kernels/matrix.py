"""Full matrices: a tile of pairs at a time, with vectors across the rows.

The additions are those of `pairs.py`, in the same order, so the results have the same bits.
"""

from collections.abc import Callable
from itertools import product

import numpy as np

from lookalike.kernels.elements import Row
from lookalike.kernels.formulas import QUERY_SQUARES, ROW_SQUARES, Formula, Pair, Sum
from lookalike.kernels.isa import Isa
from lookalike.kernels.pairs import DOUBLE, LANES, PARTIAL_SUMS
from lookalike.kernels.routines import Bytes, Doubles, Float, Int, routine
from lookalike.kernels.vectors import (
    F64,
    I1,
    Pointer,
    Value,
    Variable,
    constant,
    first_lanes,
    loop,
    minimum,
    when,
)

TILE_VECTORS = 2


def panel_rows(isa: Isa) -> int:
    return TILE_VECTORS * isa.doubles


@routine
def packer(isa: Isa, dtype: np.dtype) -> Callable:
    """Lay rows out as float64 panels of (column, row). The last row fills up the last panel."""
    height = panel_rows(isa)

    def pack(rows: Bytes, count: Int, width: Int, panels: Doubles) -> None:
        for first in loop(0, count, height):
            starts = [minimum(first + i, count - 1) * width * dtype.itemsize for i in range(height)]
            for column in loop(0, width):
                for i, start in enumerate(starts):
                    panels[first * width + column * height + i] = Row(rows + start, dtype).read(
                        column
                    )

    return pack


@routine
def tiler(isa: Isa, formula: Formula) -> Callable:
    """Score float64 queries against packed rows. Returns whether a pair needs the rescue formula.

    `query_squares` and `row_squares` (padded like the panels) are read by formulas that use them.
    """
    # Formulas of several passes have long steps, which fill the registers by themselves.
    height = isa.registers // 4 if len(formula.passes) == 1 else 1

    def score_tiles(
        queries: Doubles,
        query_squares: Doubles,
        query_count: Int,
        panels: Doubles,
        row_squares: Doubles,
        row_count: Int,
        width: Int,
        parameter: Float,
        out: Doubles,
        out_stride: Int,
    ) -> Int:
        unsafe = Variable(constant(0, I1, isa.doubles))
        for top in loop(0, query_count, height):
            at = [minimum(top + i, query_count - 1) for i in range(height)]
            for first in loop(0, row_count, panel_rows(isa)):
                tile = _Tile(isa, [queries + q * width for q in at], panels + first * width, width)
                pairs = tile.pairs(parameter)
                for one in (one for sums in formula.passes for one in sums):
                    if one is QUERY_SQUARES:
                        totals = [query_squares[at[q]].splat(isa.doubles) for q, _ in tile.cells]
                    elif one is ROW_SQUARES:
                        totals = [
                            (row_squares + first + x).load(isa.doubles) for _, x in tile.cells
                        ]
                    else:
                        totals = tile.add_up(one, pairs)
                    for pair, total in zip(pairs, totals, strict=True):
                        pair.sums.append(total)
                scores = [formula.finish(pair) for pair in pairs]
                for score in scores:
                    unsafe.value |= ~score.equals(score)
                whole = first + panel_rows(isa) <= row_count
                for condition, masked in ((whole, False), (~whole, True)):
                    with when(condition):
                        for (q, x), score in zip(tile.cells, scores, strict=True):
                            mask = (
                                first_lanes(row_count - first - x, isa.doubles) if masked else None
                            )
                            (out + at[q] * out_stride + first + x).store(score, mask)
        return unsafe.value.bitmask()

    return score_tiles


class _Tile:
    """A few queries against one panel. A cell is one query against one vector of rows."""

    def __init__(self, isa: Isa, queries: list[Pointer], panel: Pointer, width: Value) -> None:
        self.isa, self.queries, self.panel, self.width = isa, queries, panel, width
        self.cells = list(product(range(len(queries)), range(0, panel_rows(isa), isa.doubles)))

    def read(self, cell: tuple[int, int], column: Value | int) -> tuple[Value, Value]:
        query, lanes = Row(self.queries[cell[0]], DOUBLE), self.isa.doubles
        rows = self.panel + column * panel_rows(self.isa) + cell[1]
        return query.read(column).splat(lanes), rows.load(lanes)

    def pairs(self, parameter: Value) -> list[Pair]:
        def reader(cell: tuple[int, int]) -> Callable:
            return lambda column: self.read(cell, column)

        return [Pair([], parameter, self.width.to(F64), reader(cell)) for cell in self.cells]

    def add_up(self, one: Sum, pairs: list[Pair]) -> list[Value]:
        def zeros() -> list[Variable]:
            return [Variable(constant(0, F64, self.isa.doubles)) for _ in self.cells]

        def merge(totals: list[Variable], parts: list[Variable]) -> None:
            for total, part in zip(totals, parts, strict=True):
                total.value = one.merge(total.value, part.value)

        totals = zeros()
        for lane in loop(0, minimum(self.width, LANES)):
            merged = zeros()
            for start in loop(lane, minimum(self.width, PARTIAL_SUMS), LANES):
                partial = zeros()
                for column in loop(start, self.width, PARTIAL_SUMS):
                    for cell, part, pair in zip(self.cells, partial, pairs, strict=True):
                        part.value = one.step(part.value, *self.read(cell, column), pair)
                merge(merged, partial)
            merge(totals, merged)
        return [total.value for total in totals]
