"""Neighbours without targets: searches and graphs."""

from typing import Any, ClassVar

from sklearn import neighbors
from sklearn.base import BaseEstimator

from lookalike.neighbors.base import SearchingNearest, SearchingWithin, constraints


class NearestNeighbors(SearchingNearest, SearchingWithin, neighbors.NearestNeighbors):
    """`sklearn.neighbors.NearestNeighbors`, exact and faster.

    `algorithm` and `leaf_size` have no effect with the engine's metrics, and `n_jobs=None` uses
    every core. `device` is where the rows are searched, as for `Index`: "cpu" or "cuda".

    >>> NearestNeighbors(n_neighbors=1).fit([[2], [2], [7]]).kneighbors()[1].tolist()
    [[1], [0], [0]]
    """

    _parameter_constraints: ClassVar = constraints(neighbors.NearestNeighbors)

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        device: Any = None,
    ) -> None:
        self.n_neighbors, self.radius = n_neighbors, radius
        self._search_by(algorithm, leaf_size, metric, p, metric_params, n_jobs, device)


class KNeighborsTransformer(SearchingNearest, neighbors.KNeighborsTransformer):
    """Rows to their graph of k nearest neighbours, for estimators with `metric="precomputed"`.

    As in scikit-learn, a graph of distances has one neighbour more, since a row is its own first.
    The search is as in `NearestNeighbors`.
    """

    _parameter_constraints: ClassVar = constraints(neighbors.KNeighborsTransformer)

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        device: Any = None,
    ) -> None:
        self.mode, self.n_neighbors = mode, n_neighbors
        self._search_by(algorithm, leaf_size, metric, p, metric_params, n_jobs, device)


class RadiusNeighborsTransformer(SearchingWithin, neighbors.RadiusNeighborsTransformer):
    """Rows to their graph of neighbours within a radius. The search is as in `NearestNeighbors`."""

    _parameter_constraints: ClassVar = constraints(neighbors.RadiusNeighborsTransformer)

    def __init__(
        self,
        *,
        mode: str = "distance",
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        device: Any = None,
    ) -> None:
        self.mode, self.radius = mode, radius
        self._search_by(algorithm, leaf_size, metric, p, metric_params, n_jobs, device)


def kneighbors_graph(X: Any, n_neighbors: int, **options: Any) -> Any:
    """`sklearn.neighbors.kneighbors_graph`, with its options, on the engine."""
    return neighbors.kneighbors_graph(_fitted(X, options), n_neighbors, **options)


def radius_neighbors_graph(X: Any, radius: float, **options: Any) -> Any:
    """`sklearn.neighbors.radius_neighbors_graph`, with its options, on the engine."""
    return neighbors.radius_neighbors_graph(_fitted(X, options), radius, **options)


def _fitted(X: Any, options: dict[str, Any]) -> Any:
    search = {name: options[name] for name in options.keys() - {"mode", "include_self"}}
    return X if isinstance(X, BaseEstimator) else NearestNeighbors(**search).fit(X)
