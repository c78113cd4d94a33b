"""The metrics by name: for each, its exact formula and the bounds that can stand in for it."""

import math
import numbers
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from lookalike.kernels import formulas
from lookalike.kernels.grid_screens import (
    ChebyshevScreen,
    HammingScreen,
    ManhattanScreen,
    PowerScreen,
)
from lookalike.kernels.points import Form
from lookalike.kernels.product_screen import ProductScreen
from lookalike.kernels.screen import Screen
from lookalike.kernels.tree import Norm


@dataclass(frozen=True)
class Metric:
    name: str
    formula: formulas.Formula
    screen: Screen | None
    norm: Norm | None  # in which a tree can bound it
    form: Form = "plain"
    parameter: float = 0.0  # Minkowski's p, or cosine's eps
    # A column's time in an exact score and in the screen, as multiples of the Euclidean ones'.
    score_cost: float = 1
    screen_cost: float = 1
    spreads_nan: bool = True  # a value that is not finite always gives such a score

    @property
    def p(self) -> float | None:
        return self.parameter if self.name == "minkowski" else None

    @property
    def is_dot(self) -> bool:
        return self.name == "dot"

    @property
    def by_products(self) -> bool:
        """Whether its screen multiplies codes, so that rows may be rotated first."""
        return isinstance(self.screen, ProductScreen)

    @property
    def has_cells(self) -> bool:
        """Whether a centre and a radius bound it, as they do for products and for any norm."""
        is_norm = self.name in ("manhattan", "chebyshev") or (self.p or 0) >= 1
        return self.by_products or is_norm

    def norm_factor(self, width: int) -> float:
        """A distance in `norm` is at most this many times the reach (Hölder's inequality)."""
        return (
            width ** (1 / 2 - 1 / self.p) if self.p and self.p > 2 and self.norm == "squares" else 1
        )

    def geometry(self, rows: np.ndarray) -> np.ndarray:
        """What points are made from: the rows, or for haversine their places on the sphere."""
        if self.name != "haversine":
            return rows
        latitude, longitude = rows.T.astype(np.float64)
        circle = np.cos(latitude)
        return np.stack(
            [circle * np.cos(longitude), circle * np.sin(longitude), np.sin(latitude)], 1
        )

    def check(self, width: int, sparse: bool = False) -> None:
        if self.name == "haversine" and width != 2:
            raise ValueError(
                f"haversine needs 2 columns (latitude and longitude, in radians), not {width}"
            )
        if self.name == "haversine" and sparse:
            raise ValueError("haversine needs dense rows, not sparse ones")


_PRODUCTS = ProductScreen(dot=False)

METRICS = {
    metric.name: metric
    for metric in (
        Metric("euclidean", formulas.EUCLIDEAN, _PRODUCTS, "squares"),
        Metric("sqeuclidean", formulas.SQEUCLIDEAN, _PRODUCTS, "squares"),
        Metric("cosine", formulas.COSINE, _PRODUCTS, "squares", "unit", score_cost=1.3),
        Metric("dot", formulas.DOT, ProductScreen(dot=True), None),
        Metric("manhattan", formulas.MANHATTAN, ManhattanScreen(), "sum", screen_cost=1.6),
        Metric(
            "chebyshev",
            formulas.CHEBYSHEV,
            ChebyshevScreen(),
            "largest",
            screen_cost=1.8,
            spreads_nan=False,
        ),
        Metric(
            "hamming",
            formulas.HAMMING,
            HammingScreen(),
            None,
            "hashed",
            screen_cost=1.8,
            spreads_nan=False,
        ),
        Metric("haversine", formulas.HAVERSINE, None, "squares", score_cost=300, spreads_nan=False),
    )
}

# SciPy's and scikit-learn's other spellings.
SPELLINGS = {
    spelling: name
    for name, spellings in {
        "euclidean": "l2 euclid eu e",
        "sqeuclidean": "sqeuclid sqe",
        "manhattan": "l1 cityblock cblock cb c",
        "chebyshev": "chebychev cheby cheb ch infinity",
        "minkowski": "p pnorm mi m",
        "cosine": "cos",
        "hamming": "matching hamm ha h",
    }.items()
    for spelling in spellings.split()
}

_SPECIAL_P = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}


def metric_name(spelling: Any) -> str | None:
    """The engine's name for a metric, or None if it has no such metric."""
    if not isinstance(spelling, str):
        return None
    name = SPELLINGS.get(spelling.lower(), spelling.lower())
    return name if name in METRICS or name == "minkowski" else None


def resolve(spelling: Any, p: float | None = None, eps: float = 0.0) -> Metric:
    name = metric_name(spelling)
    if name is None:
        raise ValueError(f"unknown metric {spelling!r}; use {', '.join(METRICS)} or minkowski")
    if eps:
        if name != "cosine":
            raise ValueError(f"eps goes with cosine, not with {name}")
        if not isinstance(eps, numbers.Real) or not 0 <= eps < math.inf:
            raise ValueError(f"eps must be a finite number from 0, not {eps!r}")
        return replace(METRICS[name], parameter=float(eps))
    if p is None:
        return METRICS["euclidean" if name == "minkowski" else name]
    if not isinstance(p, numbers.Real) or not p > 0:
        raise ValueError(f"p must be a number above 0, not {p!r}")
    if name not in ("minkowski", _SPECIAL_P.get(p)):
        raise ValueError(f'p={p} goes with metric="minkowski", not with {name}')
    return METRICS[_SPECIAL_P[p]] if p in _SPECIAL_P else _minkowski(float(p))


@lru_cache
def _minkowski(p: float) -> Metric:
    halves = int(2 * p) if p <= 8 and (2 * p).is_integer() else None
    # A p-norm is at least any norm of a higher order, Chebyshev's above all.
    tabled = p <= PowerScreen.HIGHEST_P
    return Metric(
        "minkowski",
        formulas.minkowski(halves),
        PowerScreen() if tabled else ChebyshevScreen(),
        "sum" if p < 1 else "squares" if p <= 4 else "largest",
        parameter=p,
        score_cost=15 if halves else 60,
        screen_cost=70 if tabled else 1.8,
        spreads_nan=False,
    )
