"""Float32 arithmetic that rules rows out: one matrix product, wherever that bounds the metric well.

A screen gives a `bounds` value for each query and row, and turns a distance into a `limit`. A row
within that distance of the query always has a bound under the limit.

For the product, a row's point v and a query's point u are centred and scaled in float64. The stored
point is within 2⁻²⁰‖v‖ of v, and the query's is rounded once. With the rounding of the bias, and of
the sum in any order, bias − 2u·v is then off by less than γ(‖u‖² + ‖v‖²), γ = (2·width + 32)·2⁻²⁴.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lookalike.export.formulas import Formula, cosine, size_of
from lookalike.export.graph import DOUBLE, INT, SINGLE, Value, joined, where
from lookalike.kernels.formulas import SMALLEST
from lookalike.search.metrics import METRICS

STORED_ERROR = 2.0**-20
TAME = 2.0**100  # under this squared length, no float32 product overflows
UNDERFLOW = 2.0**-100  # more than all that float32 can flush to zero
SAMPLED_ROWS = 1000
SHARED_WIDTH = 64
GAP_CELLS = 2**16  # queries × rows in one step, which stay in the cache
FAR_CENTRE = 3  # spreads from the origin; a nearer centre would hardly tighten the bound


class Bounds(NamedTuple):
    bounds: Value  # (queries, rows)
    limit: Callable[[Value], Value]  # from (queries, 1) distances


class DistanceScreen:
    """With the bias (1 − γ)‖v‖², a bound is at most ‖u − v‖² − (1 − γ)‖u‖²."""

    def __init__(self, rows: np.ndarray, count: int, formula: Formula) -> None:
        """The rows after the first `count` are filling, which no limit lets through."""
        self.formula, self.slack = formula, relative_error(formula.width)
        with np.errstate(all="ignore"):
            points = _row_points(rows, formula)
            self.centre, self.scale = _frame(points)
            points = points - self.centre
            points *= self.scale
            squares = np.einsum("ij,ij->i", points, points)
            tame = squares < TAME
            points[~tame] = 0
            self.bias = np.where(tame, self._bias(squares), -np.inf).astype(SINGLE)
            self.bias[count:] = np.inf
            # Most embeddings can be their own points, which halves the file. Other points carry
            # the bias as a last column, which saves a pass over the bounds.
            may_share = rows.dtype == SINGLE and rows.shape[1] >= SHARED_WIDTH
            self.shares = may_share and _stand_for(rows, points)
            self.points = rows if self.shares else np.vstack([points.T, self.bias], dtype=SINGLE)

    def __call__(self, queries: Value) -> Bounds:
        u = (_query_points(queries.cast(DOUBLE), self.formula) - self.centre) * self.scale
        squares = (u * u).sum(keep=True)

        def limit(distances: Value) -> Value:
            reach = _reach(distances, self.formula) * self.scale
            return reach * reach * (1 + self.slack) - squares * (1 - 2 * self.slack)

        return self._bounds(-2 * u, squares < TAME, limit)

    def _bias(self, squares: np.ndarray) -> np.ndarray:
        return (1 - self.slack) * squares

    def _bounds(self, factors: Value, tame: Value, limit: Callable[[Value], Value]) -> Bounds:
        """A query that is not `tame`, or a limit that is not finite, rules no row out."""

        def safe_limit(distances: Value) -> Value:
            rounded = (limit(distances) + UNDERFLOW).cast(SINGLE)
            return where(tame & rounded.is_finite(), rounded, np.inf)

        factors = where(tame, factors, 0).cast(SINGLE)
        if self.shares:
            return Bounds(factors.apply("Gemm", self.points, self.bias, transB=1), safe_limit)
        return Bounds(
            factors.apply("Pad", np.array([0, 0, 0, 1], INT), 1) @ self.points, safe_limit
        )


def _stand_for(rows: np.ndarray, points: np.ndarray) -> bool:
    blocks = (slice(at, at + SAMPLED_ROWS) for at in range(0, len(rows), SAMPLED_ROWS))
    return all(np.allclose(rows[at], points[at], rtol=STORED_ERROR, atol=0) for at in blocks)


class DotScreen(DistanceScreen):
    """Here u is the query's direction. With the bias −γ‖v‖, a bound is at most −u·v."""

    def __call__(self, queries: Value) -> Bounds:
        u, lengths = _directions(queries.cast(DOUBLE))
        width = self.formula.width
        # The exact score's own rounding grows with the centre, which the bias does not cover.
        rounding = np.abs(self.centre * self.scale).sum() * (width + 16) * 2.0**-50

        def limit(distances: Value) -> Value:
            along = (distances + width * 2.0**-1022) / lengths + u @ self.centre[:, None]
            return (along + abs(along) * self.slack) * self.scale + float(rounding)

        return self._bounds(0 - u, (lengths > 2.0**-500) & (lengths < 2.0**500), limit)

    def _bias(self, squares: np.ndarray) -> np.ndarray:
        return -self.slack * np.sqrt(squares)


class GapScreen:
    """Manhattan, Chebyshev and Hamming, worked out in float32: no product bounds them well.

    Points are centred and clipped to ±TAME, which widens no gap, and rounded. That moves a gap by
    2⁻²⁴(|u| + |v|) at most, and |v| ≤ |u| + |u − v|. So with the rounding of the sum, a bound is
    under (1 + γ)‖u − v‖ + γ‖u‖₁. For Hamming, equal values stay equal, and counts are exact.
    """

    def __init__(self, rows: np.ndarray, count: int, formula: Formula) -> None:
        self.metric, self.width = formula.metric, formula.width
        with np.errstate(all="ignore"):
            self.centre = _frame(rows.astype(DOUBLE))[0]
            self.columns = (rows - self.centre).clip(-TAME, TAME).T.astype(SINGLE, order="C")
        self.start = np.where(np.arange(len(rows)) < count, 0, np.inf).astype(SINGLE)

    def __call__(self, queries: Value) -> Bounds:
        u = (queries.cast(DOUBLE) - self.centre).at_least(-TAME).at_most(TAME)
        slack = relative_error(self.width)

        def limit(distances: Value) -> Value:
            if self.metric == "hamming":  # above the count, even where float32 has no halves
                return ((distances * self.width + 0.5) * (1 + 2.0**-22)).cast(SINGLE)
            return (distances + (distances + abs(u).sum(keep=True)) * slack + UNDERFLOW).cast(
                SINGLE
            )

        rows = len(self.start)
        most = max(GAP_CELLS // rows, 1)
        return Bounds(u.graph.batched(self._bounds, [u.cast(SINGLE)], most, [[rows]])[0], limit)

    def _bounds(self, points: Value) -> list[Value]:
        """A column at a time: onnxruntime's reductions cost more than all the other steps."""
        graph, columns = points.graph, points.transposed(1, 0).with_axis(2)

        def step(column: Value, bounds: Value) -> list[Value]:
            u, v = columns.take(column), graph.constant(self.columns).take(column)
            gaps = (~u.equals(v)).cast(SINGLE) if self.metric == "hamming" else abs(u - v)
            return [bounds.at_least(gaps) if self.metric == "chebyshev" else bounds + gaps]

        return graph.fold(graph.constant(self.width, INT), [graph.constant(self.start)], step)


def relative_error(width: int) -> float:
    """γ, with its terms of higher order."""
    return math.expm1((2 * width + 32) * 2.0**-24)


def screen_for(rows: np.ndarray, count: int, formula: Formula) -> DistanceScreen | GapScreen:
    if formula.metric in ("manhattan", "chebyshev", "hamming"):
        return GapScreen(rows, count, formula)
    return (DotScreen if formula.metric == "dot" else DistanceScreen)(rows, count, formula)


def _frame(points: np.ndarray) -> tuple[np.ndarray, float]:
    """A centre, and a power of two that brings the usual point near 1. Outliers move neither."""
    sample = points[:: math.ceil(len(points) / SAMPLED_ROWS)]
    centre = np.quantile(sample, 0.5, axis=0, method="lower")
    spread = np.quantile(np.abs(sample - centre).max(1), 0.5, method="lower")
    if np.abs(centre).max() <= FAR_CENTRE * spread:
        centre[:] = 0
    exponent = min(max(math.frexp(spread)[1], -1000), 1000)
    return centre, 2.0**-exponent if abs(exponent) > 20 else 1.0


def _row_points(rows: np.ndarray, formula: Formula) -> np.ndarray:
    points = METRICS.get(formula.metric, METRICS["euclidean"]).geometry(rows).astype(np.float64)
    if formula.metric != "cosine":
        return points
    sizes = np.abs(points).max(1, keepdims=True)
    points /= np.where(sizes > 0, sizes, 1)
    lengths = np.linalg.norm(points, axis=1, keepdims=True)
    return points / np.fmax(np.fmax(lengths, formula.eps / sizes), 1)


def _query_points(queries: Value, formula: Formula) -> Value:
    if formula.metric == "cosine":
        directions, lengths = _directions(queries)
        return directions * (lengths / formula.eps).at_most(1) if formula.eps else directions
    if formula.metric == "haversine":
        latitude, longitude = queries.slice(0, 1, 1), queries.slice(1, 2, 1)
        circle = cosine(latitude)
        return joined([circle * cosine(longitude), circle * longitude.sin(), latitude.sin()], 1)
    return queries


def _directions(vectors: Value) -> tuple[Value, Value]:
    """Unit vectors, with zero for zero, and the (vectors, 1) lengths."""
    sizes = size_of(vectors, 1)
    scaled = vectors / sizes
    lengths = (scaled * scaled).sum(keep=True).sqrt()
    return scaled / lengths.at_least(1), lengths * sizes


def _reach(distances: Value, formula: Formula) -> Value:
    """How far apart two rows' points can lie, given their distance."""
    width = formula.width
    match formula.metric:
        case "sqeuclidean":
            return (distances + width * 2.0**-1022).sqrt()
        case "cosine":  # points have length at most 1, so ‖u − v‖² ≤ 2 − 2u·v
            return (2 * distances + (width + 16) * 2.0**-49).sqrt()
        case "haversine":  # the chord of an arc
            return 2 * (distances.at_most(math.pi) * 0.5).sin() + 2.0**-23
    p = formula.p or 2
    return (distances + SMALLEST) * width ** max(1 / 2 - 1 / p, 0)  # Hölder's inequality
