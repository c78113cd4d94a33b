"""What classifiers and regressors share: targets, the weights of votes, and the choice of k."""

from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import check_array
from sklearn.utils._param_validation import StrOptions

from lookalike.kernels.jit import frozen
from lookalike.kernels.votes import Votes
from lookalike.neighbors import voters
from lookalike.neighbors.base import Searching, SearchingNearest, SearchingWithin, ragged
from lookalike.neighbors.searchers import threads
from lookalike.neighbors.voters import Nearest, Voters
from lookalike.search.inputs import Rows
from lookalike.search.threads import in_pieces

MOST_TRIED_K = 100
AUTO = StrOptions({"auto"})
_SECONDS_A_VOTE = 6e-9

# Block by block: some rows' numbers, and each output's (rows, k) predictions of them.
Predicted = Iterator[tuple[np.ndarray, Iterator[np.ndarray]]]


def on_threads(votes: Votes, queries: int, work: Callable[[int, int], None]) -> None:
    if queries:
        in_pieces(queries, _SECONDS_A_VOTE * (1 + len(votes.rows) / queries), work)


class Supervised(Searching):
    """A classifier or regressor supplies the first two methods; k or a radius, the next two."""

    weights: Any
    _y: np.ndarray  # shaped as given: class codes, or float64 targets

    def _fit_targets(self, y: np.ndarray) -> None:
        raise NotImplementedError

    def _decide(self, votes: Votes, output: int, stages: int) -> np.ndarray:
        """One output's running results, (queries, stages)."""
        raise NotImplementedError

    def _voters(self, queries: Rows | None) -> Iterator[Voters]:
        raise NotImplementedError

    def _call_weights(self, found: Voters) -> np.ndarray:
        """The user's function, given the distances in the shape that scikit-learn gives them."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Keep the rows and their targets. A sample weight counts copies of its row."""
        with self._all_or_nothing():
            super().fit(X, y)  # type: ignore[misc]
            self._fit_weights(_checked_weights(sample_weight, self.n_samples_fit_))
        return self

    def _fit_weights(self, weights: np.ndarray | None) -> None:
        self.sample_weight_ = weights

    def _fit(self, X: Any, y: Any = None) -> Self:
        if y is None:
            name = type(self).__name__
            raise ValueError(f"{name} requires y to be passed, but the target y is None")
        if issparse(y):
            raise TypeError("y must be dense; use y.toarray()")
        rows = self._rows(X)
        y = check_array(y, ensure_2d=False, dtype=None, input_name="y")
        if len(y) != rows.shape[0]:
            sizes = [rows.shape[0], len(y)]
            raise ValueError(f"Found input variables with inconsistent numbers of samples: {sizes}")
        self._fit_targets(y)
        self._fit_rows(rows)
        if self.weights == "distance" and self.effective_metric_ == "dot":
            raise ValueError('weights="distance" needs distances from 0, and dot gives any number')
        return self

    @property
    def _targets(self) -> np.ndarray:
        """(outputs, rows). `_y` is kept in Fortran order, so this copies nothing."""
        return frozen(np.ascontiguousarray(self._y.reshape(len(self._y), -1).T))

    def _votes(self, found: Voters) -> Votes:
        weights = self._weights_a_copy(found)
        if found.copies is not None:
            weights = weights * found.copies
        return Votes(found.rows, weights, found.offsets)

    def _weights_a_copy(self, found: Voters) -> np.ndarray:
        if callable(self.weights):
            weights = self._call_weights(found)
            if not (weights > -np.inf).all():
                raise ValueError("the weights function gave NaN or -inf")
        elif self.weights == "distance":
            with np.errstate(divide="ignore", over="ignore"):
                weights = np.divide(1, found.distances, dtype=np.float64)
        else:
            return np.ones(len(found.rows))
        return _finite(weights, found.offsets)

    def _predictions(self, X: Any, dtype: type) -> np.ndarray:
        """(queries, outputs) results of `_decide`."""
        queries = self._queries(X)
        results: np.ndarray = np.empty((self._count(queries), len(self._targets)), dtype)
        with threads(self.n_jobs):
            for found in self._voters(queries):
                votes = self._votes(found)
                for output in range(results.shape[1]):
                    results[found.queries, output] = self._decide(votes, output, 1)[:, 0]
        return results

    def _count(self, queries: Rows | None) -> int:
        return self.n_samples_fit_ if queries is None else queries.shape[0]


def _checked_weights(given: Any, count: int) -> np.ndarray | None:
    if given is None:
        return None
    given = np.full(count, given) if np.isscalar(given) else given
    weights = check_array(
        given, ensure_2d=False, dtype=np.float64, copy=True, input_name="sample_weight"
    )
    if weights.shape != (count,):
        raise ValueError(f"sample_weight has shape {weights.shape}, and there are {count} rows")
    if weights.min() < 0 or not weights.any():
        raise ValueError("sample weights must not be negative, nor all zero")
    return weights


def _finite(weights: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Where some of a query's voters have infinite weight, they alone count, and equally."""
    infinite = np.isinf(weights)
    if infinite.any():
        outvoted = np.diff(np.searchsorted(np.flatnonzero(infinite), offsets)) > 0
        np.copyto(weights, infinite, where=np.repeat(outvoted, np.diff(offsets)))
    return weights


class VotingNearest(Supervised, SearchingNearest):
    @property
    def n_neighbors_(self) -> int:
        """The k in use: `n_neighbors`, or for "auto" the first with the best score."""
        self._require_fitted()
        if self.n_neighbors != "auto":
            return self.n_neighbors
        if self.loo_scores_ is None:
            raise ValueError('n_neighbors was set to "auto" after fitting: fit again')
        return int(self.loo_scores_.argmax()) + 1

    @property
    def _k(self) -> int:
        return self.n_neighbors_

    def _score_each_k(self, blocks: Predicted) -> np.ndarray:
        raise NotImplementedError

    def _fit_weights(self, weights: np.ndarray | None) -> None:
        super()._fit_weights(weights)
        with threads(self.n_jobs):
            self.loo_scores_ = self._leave_one_out() if self.n_neighbors == "auto" else None

    def _leave_one_out(self) -> np.ndarray:
        weights, searcher = self.sample_weight_, self._searcher
        others = (
            searcher.depth(searcher.rows) - 1 if weights is None else np.sort(weights)[:-1].sum()
        )
        most = int(min(MOST_TRIED_K, others / voters.ROUNDING))
        if most < 1:
            raise ValueError(
                'n_neighbors="auto" needs 2 rows or more, and a sample weight of 1 or more beside '
                f"the heaviest row's. There is {others:g}, and n_samples = {self.n_samples_fit_}"
            )
        blocks = voters.nearest(searcher, None, most, weights)
        return self._score_each_k((block.queries, self._each_k(block, most)) for block in blocks)

    def _each_k(self, block: Nearest, most: int) -> Iterator[np.ndarray]:
        """Each output's (queries, most) predictions."""
        outputs = range(len(self._targets))
        if callable(self.weights):
            # A function may weigh a neighbour by the others, so each k is counted afresh.
            for output in outputs:
                each = (self._votes(block.first(k)) for k in range(1, most + 1))
                yield np.hstack([self._decide(votes, output, 1) for votes in each])
            return
        found, (voter, copies, offsets) = block.first(most), block.stages(most)
        votes = Votes(found.rows[voter], self._weights_a_copy(found)[voter] * copies, offsets)
        yield from (self._decide(votes, output, most) for output in outputs)

    def _voters(self, queries: Rows | None) -> Iterator[Voters]:
        k, weights = self.n_neighbors_, self.sample_weight_
        if weights is None:
            k = self._checked_k(k, queries)
        return (block.first(k) for block in voters.nearest(self._searcher, queries, k, weights))

    def _call_weights(self, found: Voters) -> np.ndarray:
        """With sample weights, queries differ in their number of voters: one call for each."""
        sizes, weights = np.diff(found.offsets), np.empty(len(found.rows))
        for size in np.unique(sizes):
            cells = found.offsets[:-1][sizes == size, None] + np.arange(size)
            weights[cells] = self.weights(found.distances[cells])
        return weights


class VotingWithin(Supervised, SearchingWithin):
    def _voters(self, queries: Rows | None) -> Iterator[Voters]:
        return voters.within(self._searcher, queries, self.radius, self.sample_weight_)

    def _call_weights(self, found: Voters) -> np.ndarray:
        each = self.weights(ragged(found.distances, found.offsets))
        sizes = np.diff(found.offsets)
        pieces = [np.broadcast_to(some, size) for some, size in zip(each, sizes, strict=True)]
        return np.concatenate(pieces, dtype=np.float64)
