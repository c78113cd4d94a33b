"""Regressors: the neighbours' mean."""

import warnings
from typing import Any, ClassVar

import numpy as np
from sklearn import neighbors
from sklearn.utils import assert_all_finite

from lookalike.kernels.votes import Votes, average
from lookalike.neighbors.base import constraints
from lookalike.neighbors.supervised import (
    AUTO,
    Predicted,
    Supervised,
    VotingNearest,
    VotingWithin,
    on_threads,
)


class Averaging(Supervised):
    _NO_VOTES = "All neighbors of some sample have zero weights"

    def predict(self, X: Any) -> np.ndarray:
        """The neighbours' weighted mean. Without X, each fitted row's from the others."""
        means = self._predictions(X, np.float64)
        if np.isnan(means).any():
            warnings.warn(f"{self._NO_VOTES}; predicting NaN.", stacklevel=2)
        return means if self._y.ndim == 2 else means[:, 0]

    def _fit_targets(self, y: np.ndarray) -> None:
        self._y = np.array(y, np.float64, order="F")
        if y.dtype.kind not in "biuf":
            assert_all_finite(self._y, input_name="y")

    def _decide(self, votes: Votes, output: int, stages: int) -> np.ndarray:
        means = np.empty(((len(votes.offsets) - 1) // stages, stages))
        targets = self._targets[output]
        on_threads(votes, len(means), lambda *part: average(votes, targets, *part, means))
        return means


class KNeighborsRegressor(Averaging, VotingNearest, neighbors.KNeighborsRegressor):
    """The mean of the k nearest rows: `sklearn.neighbors.KNeighborsRegressor`, exact and faster.

    `algorithm` and `leaf_size` have no effect with the engine's metrics, and `n_jobs=None` uses
    every core. Beyond scikit-learn's parameters:

    - `n_neighbors="auto"` scores every k up to 100 by leave-one-out and takes the best.
      `n_neighbors_` is that k, and `loo_scores_[k - 1]` is the R² of each.
    - `device` is where the rows are searched, as for `Index`: "cpu" or "cuda".
    - `fit` takes `sample_weight`, which counts copies of each row.

    >>> KNeighborsRegressor(2).fit([[0], [1], [5]], [10, 20, 30]).predict([[0]]).tolist()
    [15.0]
    """

    _parameter_constraints: ClassVar = constraints(
        neighbors.KNeighborsRegressor, n_neighbors=[AUTO]
    )

    def __init__(
        self,
        n_neighbors: int | str = 5,
        *,
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        device: Any = None,
    ) -> None:
        self.n_neighbors, self.weights = n_neighbors, weights
        self._search_by(algorithm, leaf_size, metric, p, metric_params, n_jobs, device)

    def _score_each_k(self, blocks: Predicted) -> np.ndarray:
        """R², as `score` gives it. A k that leaves some row without a prediction scores −inf."""
        targets = self._targets
        worth = np.ones(len(self._y)) if self.sample_weight_ is None else self.sample_weight_
        errors: Any = 0
        for rows, outputs in blocks:
            misses = (means - y[rows, None] for means, y in zip(outputs, targets, strict=True))
            errors += np.array([np.einsum("r,rk,rk->k", worth[rows], m, m) for m in misses])
        spread = (targets - np.average(targets, 1, worth, keepdims=True)) ** 2 @ worth
        unexplained = errors / np.where(spread > 0, spread, np.inf)[:, None]
        return np.fmax(1 - unexplained.mean(axis=0), -np.inf)


class RadiusNeighborsRegressor(Averaging, VotingWithin, neighbors.RadiusNeighborsRegressor):
    """The mean of all rows within a radius: scikit-learn's class of this name, exact and faster.

    `sample_weight` and the search are as in `KNeighborsRegressor`.
    """

    _NO_VOTES = "One or more samples have no neighbors within specified radius"
    _parameter_constraints: ClassVar = constraints(neighbors.RadiusNeighborsRegressor)

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        device: Any = None,
    ) -> None:
        self.radius, self.weights = radius, weights
        self._search_by(algorithm, leaf_size, metric, p, metric_params, n_jobs, device)
