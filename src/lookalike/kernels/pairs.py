"""The scorer: one pair of rows at a time, with vectors along the columns.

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
from lookalike.kernels.routines import Bytes, Doubles, Float, Int, routine
from lookalike.kernels.vectors import F64, Value, Variable, constant, first_lanes, give, loop, when

LANES, VECTORS = 4, 4
PARTIAL_SUMS = LANES * VECTORS
DOUBLE = np.dtype(np.float64)


@routine
def seeker(isa: Isa, formula: Formula, dtype: np.dtype) -> Callable:
    """The first row from `start` whose score is within `limit` or not finite; or else `stop`."""

    def seek(
        query: Doubles,
        rows: Bytes,
        width: Int,
        start: Int,
        stop: Int,
        score: Doubles,
        parameter: Float,
        limit: Float,
    ) -> Int:
        for position in loop(start, stop):
            row = Row(rows + position * width * dtype.itemsize, dtype)
            found = score_pair(formula, Row(query, DOUBLE), row, width, parameter)
            with when(~((found > limit) & (found < math.inf)), likely=False):
                score[0] = found
                give(position)
        return stop

    return seek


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
        out: Doubles,
    ) -> None:
        for i in loop(0, count):
            q, x = Row(a + i * a_stride, a_dtype), Row(b + i * b_stride, b_dtype)
            out[i] = score_pair(formula, q, x, width, parameter)

    return score_rows


def score_pair(formula: Formula, q: Row, x: Row, width: Value, parameter: Value) -> Value:
    pair = Pair([], parameter, width.to(F64), lambda column: (q.read(column), x.read(column)))
    for sums in formula.passes:
        pair.sums.extend(_add_up(sums, q, x, width, pair))
    result = Variable(formula.finish(pair))
    if formula.rescue:
        with when(~result.value.equals(result.value), likely=False):
            result.value = score_pair(formula.rescue, q, x, width, parameter)
    return result.value


def _add_up(sums: tuple[Sum, ...], q: Row, x: Row, width: Value, pair: Pair) -> list[Value]:
    partial = [[Variable(constant(0, F64, LANES)) for _ in range(VECTORS)] for _ in sums]

    def add(column: Value, vector: int, mask: Value | None = None) -> None:
        values = q.read(column, LANES, mask), x.read(column, LANES, mask)
        for one, totals in zip(sums, partial, strict=True):
            totals[vector].value = one.step(totals[vector].value, *values, pair)

    whole = width & -PARTIAL_SUMS
    for column in loop(0, whole, PARTIAL_SUMS):
        for vector in range(VECTORS):
            add(column + vector * LANES, vector)
    for vector in range(VECTORS):
        column = whole + vector * LANES
        with when(column < width):
            add(column, vector, first_lanes(width - column, LANES))

    results = []
    for one, totals in zip(sums, partial, strict=True):
        merged = reduce(one.merge, [total.value for total in totals])
        results.append(reduce(one.merge, [merged[lane] for lane in range(LANES)]))
    return results
