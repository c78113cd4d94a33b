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

LANES, PARTIAL_SUMS = 4, 16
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

        return _score_all(isa, formula, pair, count, width, parameter, scores)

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

        return _score_all(isa, formula, pair, count, width, parameter, scores)

    return score_rows


def _score_all(
    isa: Isa,
    formula: Formula,
    pairs: Pairs,
    count: Value,
    width: Value,
    parameter: Value,
    scores: Doubles,
) -> Value:
    unusual = Variable(constant(0))
    for first in loop(0, count, LANES):
        group = _Group(isa, pairs, first, count, width)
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
    """Up to four pairs. They are added up in turn, and then finished as one vector."""

    def __init__(self, isa: Isa, pairs: Pairs, first: Value, count: Value, width: Value) -> None:
        self.pairs: Pairs = lambda i: pairs(minimum(first + i, count - 1))
        self.size, self.width = minimum(count - first, LANES), width
        # Wide vectors hold one pair's sums in too few registers to hide an addition's latency.
        self.lanes = max(isa.doubles, LANES)
        self.together = self.lanes // LANES

    def score(self, formula: Formula, parameter: Value) -> Value:
        group = Pair([], parameter, self.width.to(F64), self._column)
        for sums in formula.passes:
            earlier, merged = scratch(F64, LANES * 8), scratch(F64, LANES * LANES * len(sums))
            for at, total in enumerate(group.sums):
                (earlier + at * LANES).store(total)
            for at in range(LANES * len(sums)):
                (merged + at * LANES).store(constant(1, F64, LANES))
            for first in loop(0, self.size, self.together):
                some = [first + i for i in range(self.together)]
                known = [[earlier[at * LANES + i] for at in range(len(group.sums))] for i in some]
                totals = self._add_up(sums, some, [group._replace(sums=own) for own in known])
                for i, own in zip(some, totals, strict=True):
                    for at, total in enumerate(own):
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

    def _add_up(
        self, sums: tuple[Sum, ...], numbers: list[Value], pairs: list[Pair]
    ) -> list[list[Value]]:
        """For each of these pairs, each sum's four merged parts."""
        rows = [self.pairs(i) for i in numbers]
        ahead = [self.pairs(i + 2 * self.together)[1] for i in numbers]
        lanes, offsets = self.lanes, range(0, PARTIAL_SUMS, self.lanes)
        zeros = constant(0, F64, lanes)
        partial = [[[Variable(zeros) for _ in offsets] for _ in sums] for _ in pairs]

        def add(column: Value, vector: int, mask: Value | None = None) -> None:
            for (q, x), pair, own in zip(rows, pairs, partial, strict=True):
                values = q.read(column, lanes, mask), x.read(column, lanes, mask)
                for one, totals in zip(sums, own, strict=True):
                    totals[vector].value = one.step(totals[vector].value, *values, pair)

        def merged(one: Sum, totals: list[Variable]) -> Value:
            parts = (total.value[x : x + LANES] for total in totals for x in range(0, lanes, LANES))
            return reduce(one.merge, parts)

        whole = self.width & -PARTIAL_SUMS
        for column in loop(0, whole, PARTIAL_SUMS):
            for row in ahead:
                for line in range(0, PARTIAL_SUMS, 64 // row.dtype.itemsize):
                    (row.start + column + line).prefetch()
            for vector, x in enumerate(offsets):
                add(column + x, vector)
        for vector, x in enumerate(offsets):
            with when(whole + x < self.width):
                add(whole + x, vector, first_lanes(self.width - whole - x, lanes))
        return [list(map(merged, sums, own)) for own in partial]
