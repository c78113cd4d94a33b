"""Two ways to find neighbours behind one interface: the engine, or scikit-learn."""

from contextlib import AbstractContextManager
from typing import Any, Protocol

import numpy as np
from scipy.sparse import issparse
from sklearn.neighbors import NearestNeighbors

from lookalike.search import Index, get_threads, using_threads
from lookalike.search.inputs import Rows

Flat = tuple[np.ndarray, np.ndarray, np.ndarray]  # distances, rows and each query's offset


class Searcher(Protocol):
    """Answers come nearest first. Without queries, they are each row's among the others."""

    @property
    def rows(self) -> Rows: ...

    def depth(self, queries: Rows) -> int:
        """The most neighbours that these queries can be given."""

    def nearest(
        self, queries: Rows | None, k: int, wanted: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """`wanted` is a hint: rows outside that mask may be passed over."""

    def within(self, queries: Rows | None, radius: Any) -> Flat: ...


def threads(n_jobs: int | None) -> AbstractContextManager[None]:
    """Negative numbers count back from this process's share of the cores, not from all of them."""
    if n_jobs is not None and n_jobs < 0:
        n_jobs = max(get_threads() + 1 + n_jobs, 1)
    return using_threads(n_jobs)


class Engine:
    def __init__(self, index: Index) -> None:
        self.index = index

    @property
    def rows(self) -> Rows:
        return self.index.rows

    def depth(self, queries: Rows) -> int:
        return len(self.index)

    def nearest(
        self, queries: Rows | None, k: int, wanted: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        if wanted is not None and np.count_nonzero(wanted) < k:
            wanted = None
        return self.index.search(queries, k, wanted)

    def within(self, queries: Rows | None, radius: Any) -> Flat:
        return self.index.within_flat(queries, radius)


class ScikitLearn:
    """For the metrics that the engine lacks."""

    def __init__(self, rows: Rows, **parameters: Any) -> None:
        self.rows, self.fitted = rows, NearestNeighbors(**parameters).fit(rows)

    def depth(self, queries: Rows) -> int:
        is_graph = self.fitted.metric == "precomputed" and issparse(queries)
        return int(np.diff(queries.indptr).min()) if is_graph else self.rows.shape[0]

    def nearest(
        self, queries: Rows | None, k: int, wanted: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        return self.fitted.kneighbors(queries, k)

    def within(self, queries: Rows | None, radius: Any) -> Flat:
        distances, rows = self.fitted.radius_neighbors(queries, radius, sort_results=True)
        offsets = np.cumsum([0, *map(len, rows)])
        return np.concatenate(list(distances)), np.concatenate(list(rows)), offsets
