"""The scorer: pairs of rows, with vectors along the columns.

The order of summation is fixed. Column j goes to partial sum j mod 16. Partial sums i, i + 4,
i + 8 and i + 12 are merged in that order, for each i, and then the four results are.
"""

import math
from collections.abc import Callable
from functools import reduce

import numpy as np

from lookalike.kernels.elements import Row
from lookalike.kernels.formulas import Formula, Pair, Sum
from lookalike.kernels.isa import Isa
from lookalike.kernels.routines import Bytes, Doubles, Float, Int, Ints, routine
from lookalike.kernels.vectors import (
    F64,
    I64,
    Value,
    Variable,
    constant,
    first_lanes,
    loop,
    minimum,
    scratch,
    select,
    when,
)

LANES, VECTORS = 4, 4
PARTIAL_SUMS = LANES * VECTORS
DOUBLE = np.dtype(np.float64)

Pairs = Callable[[Value], tuple[Row, Row]]  # the two rows of the pair with a given number


@routine
def scorer(isa: Isa, formula: Formula, dtype: np.dtype) -> Callable:
    """Score listed (query, row) pairs. Returns other than 0 if a score is not finite."""

    def score_listed(
        queries: Doubles,
        rows: Bytes,
        width: Int,
        owners: Ints,
        positions: Ints,
        count: Int,
        scores: Doubles,
        parameter: Float,
    ) -> Int:
        def pair(i: Value) -> tuple[Row, Row]:
            row = rows + positions[i].to(I64) * width * dtype.itemsize
            return Row(queries + owners[i].to(I64) * width, DOUBLE), Row(row, dtype)

        return _score_all(formula, pair, count, width, parameter, scores)

    return score_listed


@routine
def paired(isa: Isa, formula: Formula, a_dtype: np.dtype, b_dtype: np.dtype) -> Callable:
    """Row i of `a` against row i of `b`. Strides are in bytes; zero repeats a row."""

    def score_rows(
        a: Bytes,
        a_stride: Int,
        b: Bytes,
        b_stride: Int,
        count: Int,
        width: Int,
        parameter: Float,
        scores: Doubles,
    ) -> Int:
        def pair(i: Value) -> tuple[Row, Row]:
            return Row(a + i * a_stride, a_dtype), Row(b + i * b_stride, b_dtype)

        return _score_all(formula, pair, count, width, parameter, scores)

    return score_rows


def _score_all(
    formula: Formula, pairs: Pairs, count: Value, width: Value, parameter: Value, scores: Doubles
) -> Value:
    unusual = Variable(constant(0))
    for first in loop(0, count, LANES):
        group = _Group(pairs, first, count, width)
        used = first_lanes(group.size, LANES)
        found = Variable(group.score(formula, parameter))
        with when((used & ~(abs(found.value) < math.inf)).any(), likely=False):
            if formula.rescue:
                safe = found.value.equals(found.value)
                found.value = select(safe, found.value, group.score(formula.rescue, parameter))
            unusual.value |= (used & ~(abs(found.value) < math.inf)).bitmask()
        for whole in (True, False):
            with when(group.size.equals(LANES) if whole else group.size < LANES):
                (scores + first).store(found.value, None if whole else used)
    return unusual.value


class _Group:
    """Up to four pairs. Each is added up in turn, and then they are finished as one vector."""

    def __init__(self, pairs: Pairs, first: Value, count: Value, width: Value) -> None:
        self.pairs: Pairs = lambda i: pairs(minimum(first + i, count - 1))
        self.size, self.width = minimum(count - first, LANES), width

    def score(self, formula: Formula, parameter: Value) -> Value:
        group = Pair([], parameter, self.width.to(F64), self._column)
        for sums in formula.passes:
            earlier, merged = scratch(F64, LANES * 8), scratch(F64, LANES * LANES * len(sums))
            for at, total in enumerate(group.sums):
                (earlier + at * LANES).store(total)
            for at in range(LANES * len(sums)):
                (merged + at * LANES).store(constant(1, F64, LANES))
            for i in loop(0, self.size):
                own = group._replace(
                    sums=[earlier[at * LANES + i] for at in range(len(group.sums))]
                )
                for at, total in enumerate(self._add_up(sums, i, own)):
                    (merged + (at * LANES + i) * LANES).store(total)
            for at, one in enumerate(sums):
                square = (merged + at * LANES * LANES).load(LANES * LANES)
                group.sums.append(reduce(one.merge, [square[lane::LANES] for lane in range(LANES)]))
        return formula.finish(group)

    def _column(self, column: int) -> tuple[Value, Value]:
        values = scratch(F64, 2 * LANES)
        for i in loop(0, LANES):
            values[i], values[i + LANES] = (row.read(column) for row in self.pairs(i))
        return values.load(LANES), (values + LANES).load(LANES)

    def _add_up(self, sums: tuple[Sum, ...], i: Value, pair: Pair) -> list[Value]:
        (q, x), ahead = self.pairs(i), self.pairs(i + 2)[1]
        partial = [[Variable(constant(0, F64, LANES)) for _ in range(VECTORS)] for _ in sums]

        def add(column: Value, vector: int, mask: Value | None = None) -> None:
            values = q.read(column, LANES, mask), x.read(column, LANES, mask)
            for one, totals in zip(sums, partial, strict=True):
                totals[vector].value = one.step(totals[vector].value, *values, pair)

        whole = self.width & -PARTIAL_SUMS
        for column in loop(0, whole, PARTIAL_SUMS):
            for line in range(0, PARTIAL_SUMS, 64 // x.dtype.itemsize):
                (ahead.start + column + line).prefetch()
            for vector in range(VECTORS):
                add(column + vector * LANES, vector)
        for vector in range(VECTORS):
            column = whole + vector * LANES
            with when(column < self.width):
                add(column, vector, first_lanes(self.width - column, LANES))
        return [
            reduce(one.merge, [total.value for total in totals])
            for one, totals in zip(sums, partial, strict=True)
        ]
