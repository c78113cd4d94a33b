"""Each metric's exact score, and how far apart two rows with a given score can lie.

A formula says what to add up over the columns, but not in what order or how many pairs at once.
`pairs.py` and `matrix.py` do that, in one fixed order, so a distance has the same bits everywhere.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from lookalike.kernels.elementary import power
from lookalike.kernels.vectors import (
    F64,
    Value,
    clip,
    constant,
    fma,
    intrinsic,
    maximum,
    minimum,
    select,
    sqrt,
)

# A sum of squares in this range has not overflowed, and what underflowed in it does not count.
SAFE = (2.0**-500, 2.0**500)
LARGEST = 1.7e308
SMALLEST = 5e-324


class Pair(NamedTuple):
    """What a formula knows of the two rows."""

    sums: list[Value]  # so far, in the order of the formula's passes
    parameter: Value  # Minkowski's p, or cosine's eps
    width: Value
    column: Callable[[int], tuple[Value, Value]]


class Sum(NamedTuple):
    """A reduction over the columns, from zero. A column of two zeros must leave it unchanged."""

    step: Callable[[Value, Value, Value, Pair], Value]  # (total, q, x, pair)
    merge: Callable[[Value, Value], Value] = Value.__add__


def _unchanged(limit: Value, width: Value) -> Value:
    return limit


class Formula(NamedTuple):
    name: str
    passes: tuple[tuple[Sum, ...], ...]
    finish: Callable[[Pair], Value]
    # An upper bound on the distance between the two rows' points (see `points.py`) when their
    # score is at most `limit`. Relative errors are the screens' to cover, and absolute ones ours.
    reach: Callable[[Value, Value], Value] = _unchanged
    # Where `finish` gives NaN because a sum left the safe range, this slower formula scales first.
    rescue: "Formula | None" = None


def _within(x: Value, bounds: tuple[float, float] = SAFE) -> Value:
    return (x >= bounds[0]) & (x <= bounds[1])


def _divisor(largest: Value) -> Value:
    return select(largest > 0, minimum(largest, LARGEST), 1)


def _first(pair: Pair) -> Value:
    return pair.sums[0]


SQUARED_GAPS = Sum(lambda total, q, x, pair: fma(q - x, q - x, total))
LARGEST_GAP = Sum(lambda total, q, x, pair: maximum(abs(q - x), total), maximum)
PRODUCTS = Sum(lambda total, q, x, pair: fma(q, x, total))
QUERY_SQUARES = Sum(lambda total, q, x, pair: fma(q, q, total))
ROW_SQUARES = Sum(lambda total, q, x, pair: fma(x, x, total))
_LARGEST_VALUES = (
    Sum(lambda total, q, x, pair: maximum(abs(q), total), maximum),
    Sum(lambda total, q, x, pair: maximum(abs(x), total), maximum),
)


def _scaled(plain: Sum) -> Sum:
    """The same sum, with each row divided by its largest value."""
    return Sum(
        lambda total, q, x, pair: plain.step(
            total, q / _divisor(pair.sums[0]), x / _divisor(pair.sums[1]), pair
        )
    )


@cache
def minkowski(halves: int | None) -> Formula:
    """For p = halves / 2, by multiplication and square roots, or for any p when that is None.

    Gaps are divided by the largest, so no power overflows and the sum lies in [1, width].
    """

    def step(total: Value, q: Value, x: Value, pair: Pair) -> Value:
        ratio = abs(q - x) / _divisor(pair.sums[0])
        if halves is None:
            return total + power(ratio, pair.parameter)
        factors = [ratio] * (halves // 2) + [sqrt(ratio)] * (halves % 2)
        return total + math.prod(factors[1:], start=factors[0])

    def finish(pair: Pair) -> Value:
        largest, total = pair.sums
        if halves == 4:
            return largest * sqrt(total)
        # In two factors, since for a small p the root alone may overflow.
        root = power(total, 0.5 / pair.parameter)
        return select(largest < math.inf, largest * root * root, largest)

    return Formula(f"minkowski-{halves}", ((LARGEST_GAP,), (Sum(step),)), finish, _above_zero)


def _above_zero(limit: Value, width: Value) -> Value:
    return limit + SMALLEST


EUCLIDEAN = Formula(
    "euclidean",
    ((SQUARED_GAPS,),),
    lambda pair: select(_within(pair.sums[0]), sqrt(pair.sums[0]), math.nan),
    _above_zero,
    rescue=minkowski(4),
)

SQEUCLIDEAN = Formula(
    "sqeuclidean", ((SQUARED_GAPS,),), _first, lambda limit, width: sqrt(limit + width * 2.0**-1022)
)

MANHATTAN = Formula("manhattan", ((Sum(lambda total, q, x, pair: total + abs(q - x)),),), _first)

CHEBYSHEV = Formula("chebyshev", ((LARGEST_GAP,),), _first)

HAMMING = Formula(
    "hamming",
    ((Sum(lambda total, q, x, pair: total + select(q.equals(x), 0, constant(1, F64))),),),
    lambda pair: pair.sums[0] / pair.width,
    lambda limit, width: limit * width,
)


def _cosine(qq: Value, xx: Value, qx: Value, q_floor: Value, x_floor: Value) -> Value:
    lengths = sqrt(maximum(qq, q_floor * q_floor) * maximum(xx, x_floor * x_floor))
    return 1 - clip(qx / lengths, -1, 1)


def _plain_cosine(pair: Pair) -> Value:
    qq, xx, qx = pair.sums
    distance = _cosine(qq, xx, qx, pair.parameter, pair.parameter)
    return select(_within(qq) & _within(xx), distance, math.nan)


def _scaled_cosine(pair: Pair) -> Value:
    q_size, x_size, qq, xx, qx = pair.sums
    distance = _cosine(qq, xx, qx, pair.parameter / q_size, pair.parameter / x_size)
    return select((q_size > 0) & (x_size > 0), distance, 1) + qq * xx * 0  # NaN stays NaN


_COSINE_SUMS = (QUERY_SQUARES, ROW_SQUARES, PRODUCTS)

# Points u, v have length at most 1, so ‖u − v‖² ≤ 2 − 2 u·v, which is twice the distance. That
# covers zero vectors, whose point is the origin, and vectors shorter than eps.
COSINE = Formula(
    "cosine",
    (_COSINE_SUMS,),
    _plain_cosine,
    lambda limit, width: sqrt(2 * limit + (width + 16) * 2.0**-49),
    rescue=Formula(
        "scaled-cosine", (_LARGEST_VALUES, tuple(map(_scaled, _COSINE_SUMS))), _scaled_cosine
    ),
)


def _scaled_dot(pair: Pair) -> Value:
    q_size, x_size, qx = pair.sums
    return 0 - qx * minimum(q_size, x_size) * maximum(q_size, x_size)


DOT = Formula(
    "dot",
    ((PRODUCTS,),),
    lambda pair: select(abs(pair.sums[0]) < math.inf, 0 - pair.sums[0], math.nan),
    lambda limit, width: maximum(limit, -LARGEST) + width * 2.0**-1022,
    rescue=Formula("scaled-dot", (_LARGEST_VALUES, (_scaled(PRODUCTS),)), _scaled_dot),
)


def _haversine(pair: Pair) -> Value:
    (q_latitude, x_latitude), (q_longitude, x_longitude) = pair.column(0), pair.column(1)
    north = intrinsic("sin", q_latitude * 0.5 - x_latitude * 0.5)
    east = intrinsic("sin", q_longitude * 0.5 - x_longitude * 0.5)
    circles = intrinsic("cos", q_latitude) * intrinsic("cos", x_latitude)
    return 2 * intrinsic("asin", sqrt(clip(north * north + circles * east * east, 0, 1)))


# Points lie on the unit sphere, where an arc a spans the chord 2 sin(a / 2).
HAVERSINE = Formula(
    "haversine",
    (),
    _haversine,
    lambda limit, width: 2 * intrinsic("sin", minimum(limit, math.pi) * 0.5) + 2.0**-23,
)
