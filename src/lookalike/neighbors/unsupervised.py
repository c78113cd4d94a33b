"""Neighbours without targets: searches and graphs."""

from typing import Any, ClassVar

from sklearn import neighbors

from lookalike.neighbors.base import SearchingNearest, SearchingWithin, constraints


class NearestNeighbors(SearchingNearest, SearchingWithin, neighbors.NearestNeighbors):
    """`sklearn.neighbors.NearestNeighbors`, exact and faster.

    `algorithm` and `leaf_size` have no effect with the engine's metrics, and `n_jobs=None` uses
    every core.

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
    ) -> None:
        self.n_neighbors, self.radius = n_neighbors, radius
        self._search_by(algorithm, leaf_size, metric, p, metric_params, n_jobs)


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
    ) -> None:
        self.mode, self.n_neighbors = mode, n_neighbors
        self._search_by(algorithm, leaf_size, metric, p, metric_params, n_jobs)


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
    ) -> None:
        self.mode, self.radius = mode, radius
        self._search_by(algorithm, leaf_size, metric, p, metric_params, n_jobs)
