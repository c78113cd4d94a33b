"""Fitting and searching, mixed in ahead of scikit-learn's own classes."""

import numbers
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import get_config, neighbors
from sklearn.utils.validation import check_is_fitted, validate_data

from lookalike.neighbors.searchers import Engine, Flat, ScikitLearn, Searcher, threads
from lookalike.search import Index, metric_name
from lookalike.search.inputs import Rows, check_finite

_SEARCH_PARAMETERS = ("algorithm", "leaf_size", "metric", "p", "metric_params", "n_jobs")
_LOSE_ZEROS = ("bsr", "dia", "dok")


def constraints(namesake: Any, **more: list) -> dict[str, list]:
    """The namesake's values for each parameter, and more. `_fit` checks the metric's name."""
    theirs, more = namesake._parameter_constraints, {"metric": [str], "device": [object], **more}
    return {name: [*theirs.get(name, ()), *more.get(name, ())] for name in theirs | more}


def ragged(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """An object array that holds one array a query."""
    pieces = (values[start:stop] for start, stop in pairwise(offsets.tolist()))
    return np.fromiter(pieces, object, len(offsets) - 1)


class Searching:
    """`index_` is the fitted `Index`, or None for a metric that scikit-learn searches."""

    _searcher: Searcher

    # With these, scikit-learn's functions that take a fitted estimator take ours too.
    _fit_method, _tree = "brute", None

    def _search_by(
        self,
        algorithm: str,
        leaf_size: int,
        metric: Any,
        p: float | None,
        metric_params: dict[str, Any] | None,
        n_jobs: int | None,
        device: Any,
    ) -> None:
        self.algorithm, self.leaf_size = algorithm, leaf_size
        self.n_jobs, self.device = n_jobs, device
        self.metric, self.p, self.metric_params = metric, p, metric_params

    @property
    def _fit_X(self) -> Rows:
        return self._searcher.rows

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_searcher")

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """A fit that fails leaves the last one whole: kernels trust rows and targets to match."""
        before = vars(self).copy()
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _fit(self, X: Any, y: Any = None) -> Self:
        """scikit-learn's `fit` checks the parameters and then calls this."""
        with self._all_or_nothing():
            self._fit_rows(self._rows(X))
        return self

    def _rows(self, X: Any) -> Rows:
        """As in scikit-learn, a tree or a fitted estimator may stand for its rows."""
        if isinstance(X, neighbors.KDTree | neighbors.BallTree):
            X = np.asarray(X.data)
        return self._validated(getattr(X, "_fit_X", X), reset=True)

    def _fit_rows(self, rows: Rows) -> None:
        extra = dict(self.metric_params or {})
        name, p = metric_name(self.metric), extra.pop("p", self.p)
        if name is None or any(value is not None for value in extra.values()):
            if str(self.device) not in ("None", "cpu"):
                raise ValueError(
                    f"scikit-learn searches the metric {self.metric!r}, so only on the CPU"
                )
            given = {key: getattr(self, key) for key in _SEARCH_PARAMETERS}
            self._searcher = other = ScikitLearn(rows, **given)
            self.index_: Index | None = None
            self.effective_metric_ = other.fitted.effective_metric_
            self.effective_metric_params_ = other.fitted.effective_metric_params_
        else:
            if self.p is not None and "p" in (self.metric_params or ()):
                message = "Parameter p is found in metric_params, so the one given to __init__"
                warnings.warn(f"{message} is ignored.", SyntaxWarning, stacklevel=5)
            p = p if name == "minkowski" else None
            with threads(self.n_jobs):
                self.index_ = index = Index(rows, name, p, device=self.device)
            self._searcher = Engine(index)
            self.effective_metric_ = index.metric if name == "minkowski" else self.metric
            self.effective_metric_params_ = {} if index.p is None else {"p": p, "w": None}
        self.n_samples_fit_ = rows.shape[0]

    def _validated(self, X: Any, reset: bool) -> Rows:
        """scikit-learn's checks take longer than a small search, so a plain array skips most."""
        if self.metric == "precomputed" and sparse.issparse(X) and X.format in _LOSE_ZEROS:
            raise TypeError(
                f"a graph in {X.format} format is not supported due to its handling of "
                "explicit zeros; build it as CSR"
            )
        is_plain = type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "biuf"
        return validate_data(
            self,
            X,
            reset=reset,
            skip_check_array=bool(is_plain),
            accept_sparse="csr",
            ensure_all_finite=False,
        )

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)

    def _queries(self, X: Any) -> Rows | None:
        self._require_fitted()
        if X is None:
            return None
        queries = self._validated(X, reset=False)
        if self.index_ is not None:
            check_finite(queries, "X")
        return queries


class SearchingNearest(Searching):
    n_neighbors: Any

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Each query's nearest rows, ordered by (distance, row number).

        Returns distances and row numbers, both (queries, n_neighbors), or only the row numbers.
        Without X, each fitted row's neighbours among the others.
        """
        queries = self._queries(X)
        k = self._checked_k(self._k if n_neighbors is None else n_neighbors, queries)
        with threads(self.n_jobs):
            distances, rows = self._searcher.nearest(queries, k)
        return (distances, rows) if return_distance else rows

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """`kneighbors` as a CSR matrix of ones or, with `mode="distance"`, of distances."""
        _check_mode(mode)
        distances, rows = self.kneighbors(X, n_neighbors)
        offsets = np.arange(0, rows.size + 1, rows.shape[1])
        return _graph((distances.ravel(), rows.ravel(), offsets), self.n_samples_fit_, mode)

    @property
    def _k(self) -> Any:
        return self.n_neighbors

    def _checked_k(self, k: Any, queries: Rows | None) -> int:
        """The wording is scikit-learn's, which its checks and its users' searches expect."""
        if not isinstance(k, numbers.Integral):
            raise TypeError(f"n_neighbors does not take {type(k)} value, enter integer value")
        if int(k) < 1:
            raise ValueError(f"Expected n_neighbors > 0. Got {k}")
        fitted = self.n_samples_fit_
        if int(k) > fitted - (queries is None):
            sign, asked = ("<", fitted) if queries is None else ("<=", queries.shape[0])
            raise ValueError(
                f"Expected n_neighbors {sign} n_samples_fit, but n_neighbors = {k}, "
                f"n_samples_fit = {fitted}, n_samples = {asked}"
            )
        return int(k)


class SearchingWithin(Searching):
    radius: Any

    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """All rows no farther than the radius, by row number or, sorted, nearest first.

        Returns distances and row numbers, or only the row numbers, as object arrays with one
        array a query. Without X, each fitted row's neighbours among the others.
        """
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True if sort_results is True.")
        distances, rows, offsets = self._within(X, radius, sort_results)
        found = ragged(rows, offsets)
        return (ragged(distances, offsets), found) if return_distance else found

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: Any = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """`radius_neighbors` as a CSR matrix of ones or, with `mode="distance"`, of distances."""
        _check_mode(mode)
        return _graph(self._within(X, radius, sort_results), self.n_samples_fit_, mode)

    def _within(self, X: Any, radius: Any, nearest_first: bool) -> Flat:
        queries = self._queries(X)
        with threads(self.n_jobs):
            found = self._searcher.within(queries, self.radius if radius is None else radius)
        if nearest_first:
            return found
        graph = sparse.csr_array(found, shape=(len(found[2]) - 1, self.n_samples_fit_))
        graph.sort_indices()
        return graph.data, graph.indices, graph.indptr


def _check_mode(mode: str) -> None:
    if mode not in ("connectivity", "distance"):
        raise ValueError(
            f'Unsupported mode, must be one of "connectivity", or "distance" but got "{mode}" '
            "instead"
        )


def _graph(found: Flat, fitted: int, mode: str) -> Any:
    distances, rows, offsets = found
    wants_array = get_config().get("sparse_interface") == "sparray"
    values = distances if mode == "distance" else np.ones(len(rows))
    kind = sparse.csr_array if wants_array else sparse.csr_matrix
    return kind((values, rows, offsets), shape=(len(offsets) - 1, fitted))
