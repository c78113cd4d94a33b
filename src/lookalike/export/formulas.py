"""The metrics of `kernels/formulas.py`, step for step, in float64 nodes.

The columns are the first axis here: queries are (width, queries, 1), and the rows that each is
compared with are (width, queries, rows). A sum over that axis treats every pair alike, so equal
rows get equal distances, and it can follow the engine's order. What is left to differ is the last
bit of a fused multiply-add, a power or a sine.
"""

import math
from collections.abc import Callable
from functools import reduce

import numpy as np

from lookalike.export.graph import DOUBLE, INT, SINGLE, Value, where
from lookalike.kernels.formulas import LARGEST, SAFE
from lookalike.kernels.pairs import LANES, PARTIAL_SUMS
from lookalike.search import Index


class Formula:
    """An index's metric. Each method with a metric's name gives (queries, rows) distances."""

    def __init__(self, index: Index) -> None:
        self.metric, self.p, self.eps, self.width = index.metric, index.p, index.eps, index.width

    def __call__(self, queries: Value, rows: Value) -> Value:
        """From (queries, width) and (queries, rows, width)."""
        # No square or product of float32 values leaves the range of float64.
        self._needs_rescue = DOUBLE in (queries.dtype, rows.dtype)
        q, x = queries.transposed(1, 0).with_axis(2), rows.transposed(2, 0, 1)
        return getattr(self, self.metric)(q.cast(DOUBLE), x.cast(DOUBLE))

    def sqeuclidean(self, q: Value, x: Value) -> Value:
        gaps = q - x
        return self._sum(gaps * gaps)

    def euclidean(self, q: Value, x: Value) -> Value:
        squares = self.sqeuclidean(q, x)
        return self._rescued(
            squares.sqrt(), lambda: _is_safe(squares), lambda: self._norm(abs(q - x), 2)
        )

    def manhattan(self, q: Value, x: Value) -> Value:
        return self._sum(abs(q - x))

    def chebyshev(self, q: Value, x: Value) -> Value:
        return abs(q - x).max(0)

    def minkowski(self, q: Value, x: Value) -> Value:
        assert self.p is not None
        return self._norm(abs(q - x), self.p)

    def hamming(self, q: Value, x: Value) -> Value:
        return (self.width - q.equals(x).cast(DOUBLE).sum(0)) / self.width

    def cosine(self, q: Value, x: Value) -> Value:
        def between(q: Value, x: Value, q_floor: Value, x_floor: Value) -> tuple[Value, Callable]:
            qq, xx = self._sum(q * q), self._sum(x * x)
            lengths = (qq.at_least(q_floor * q_floor) * xx.at_least(x_floor * x_floor)).sqrt()
            cosines = where(lengths > 0, self._sum(q * x) / lengths, 0)
            return 1 - cosines.at_least(-1).at_most(1), lambda: _is_safe(qq) & _is_safe(xx)

        def scaled() -> Value:
            q_size, x_size = size_of(q, 0), size_of(x, 0)
            return between(q / q_size, x / x_size, eps / q_size, eps / x_size)[0]

        eps = q.graph.constant(self.eps, DOUBLE)
        return self._rescued(*between(q, x, eps, eps), scaled)

    def dot(self, q: Value, x: Value) -> Value:
        def scaled() -> Value:
            q_size, x_size = size_of(q, 0), size_of(x, 0)
            products = self._sum((q / q_size) * (x / x_size))
            return products * q_size.at_most(x_size) * q_size.at_least(x_size)

        products = self._sum(q * x)
        return 0 - self._rescued(products, products.is_finite, scaled)

    def haversine(self, q: Value, x: Value) -> Value:
        sines = (q * 0.5 - x * 0.5).sin()
        north, east = sines.take(0), sines.take(1)
        squared = north * north + cosine(q.take(0)) * cosine(x.take(0)) * east * east
        return 2 * _arcsine_of_root(squared.at_least(0).at_most(1))

    def _rescued(
        self, plain: Value, is_safe: Callable[[], Value], scaled: Callable[[], Value]
    ) -> Value:
        """`plain`, but `scaled` for the pairs whose sums have left the safe range."""
        if not self._needs_rescue:
            return plain
        safe = is_safe()
        return plain.graph.branch(
            (~safe).any(), lambda: where(safe, plain, scaled()), lambda: plain
        )

    def _norm(self, gaps: Value, p: float) -> Value:
        """Gaps are divided by the largest, so no power overflows."""
        largest = gaps.max(0)
        total = self._sum(_power(gaps / _divisor(largest), p))
        if p == 2:
            return largest * total.sqrt()
        root = total ** (0.5 / p)
        return where(largest.is_finite(), largest * root * root, largest)

    def _sum(self, terms: Value) -> Value:
        """Over the columns, by the partial sums of `kernels/pairs.py`."""
        pairs, count = terms.shape.slice(1, 3), self.width
        terms = terms.reshape(count, -1)
        for lanes in (PARTIAL_SUMS, LANES, 1):
            if count > lanes:
                if missing := -count % lanes:
                    terms = terms.apply("Pad", np.array([0, 0, missing, 0], INT))
                terms, count = terms.reshape(math.ceil(count / lanes), lanes, -1).sum(0), lanes
        return terms.apply("Reshape", pairs)


def size_of(vectors: Value, axis: int) -> Value:
    """What to divide vectors by, for their squares neither to overflow nor to vanish."""
    return _divisor(abs(vectors).max(axis, keep=axis != 0))


def cosine(angles: Value) -> Value:
    """Older runtimes have a float64 sine, but no float64 cosine."""
    return (math.pi / 2 - angles).sin()


def _power(ratios: Value, p: float) -> Value:
    """A small multiple of ½ is taken by multiplication and a square root, as in the engine."""
    if p > 8 or p % 0.5:
        return ratios**p
    return reduce(Value.__mul__, [ratios] * int(p) + ([ratios.sqrt()] if p % 1 else []))


def _divisor(largest: Value) -> Value:
    return where(largest > 0, largest.at_most(LARGEST), 1)


def _is_safe(squares: Value) -> Value:
    return (squares > SAFE[0]) & (squares < SAFE[1])


def _arcsine_of_root(squared: Value) -> Value:
    """onnxruntime's arcsine is float32. Below 45°, Newton's steps bring it to float64."""
    is_small = squared < 0.5
    sine = where(is_small, squared, 1 - squared).sqrt()
    angle = sine.cast(SINGLE).apply("Asin").cast(DOUBLE)
    for _ in range(2):
        angle -= (angle.sin() - sine) / cosine(angle)
    return where(is_small, angle, math.pi / 2 - angle)
