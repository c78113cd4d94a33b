"""Classifiers: the neighbours vote."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import neighbors
from sklearn.exceptions import DataConversionWarning
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from lookalike.kernels.jit import frozen
from lookalike.kernels.votes import NO_WINNER, Tally, Votes, apportion, elect
from lookalike.neighbors.base import constraints
from lookalike.neighbors.searchers import threads
from lookalike.neighbors.supervised import (
    AUTO,
    Predicted,
    Supervised,
    VotingNearest,
    VotingWithin,
    on_threads,
)

_TIES = StrOptions({"first", "nearest"})


class Classifying(Supervised):
    ties: str

    def predict(self, X: Any) -> np.ndarray:
        """The class with most votes. Without X, each fitted row's as the others vote."""
        codes = self._predictions(X, np.int64)
        columns = []
        for output, classes in enumerate(self._each(self.classes_)):
            columns.append(labels := classes[codes[:, output]])
            if len(unvoted := np.flatnonzero(codes[:, output] == NO_WINNER)):
                labels[unvoted] = self._label_without_votes(unvoted, output)
        return np.stack(columns, axis=1) if self.outputs_2d_ else columns[0]

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote, (queries, classes). With several outputs, a list."""
        queries = self._queries(X)
        count, each_classes = self._count(queries), self._each(self.classes_)
        shares = [np.zeros((count, len(classes))) for classes in each_classes]
        totals = np.empty((len(shares), count))
        with threads(self.n_jobs):
            for found in self._voters(queries):
                votes = self._votes(found)
                for output in range(len(shares)):
                    self._apportion(votes, output, found.queries, shares[output], totals[output])
        for output, classes in enumerate(each_classes):
            if len(unvoted := np.flatnonzero(totals[output] == 0)):
                shares[output][unvoted] = classes == self._label_without_votes(unvoted, output)
        return self._as_given(shares)

    def _label_without_votes(self, queries: np.ndarray, output: int) -> Any:
        raise NotImplementedError

    def _each(self, attribute: Any) -> list:
        """As in scikit-learn, a fitted attribute is a list only with several outputs."""
        return attribute if self.outputs_2d_ else [attribute]

    def _as_given(self, each: list) -> Any:
        return each if self.outputs_2d_ else each[0]

    def _fit_targets(self, y: np.ndarray) -> None:
        if y.shape[1:] == (1,):
            message = "A column-vector y was passed when a 1d array was expected. Use y.ravel()."
            warnings.warn(message, DataConversionWarning, stacklevel=2)
            y = y[:, 0]
        is_discrete = y.dtype.kind in "biu" or isinstance(y.flat[0], str)
        if not is_discrete:
            check_classification_targets(y)
        classes, codes = zip(*map(_encoded, y.reshape(len(y), -1).T), strict=True)
        if is_discrete and 2 * len(classes[0]) > len(y):
            check_classification_targets(y)  # slow, and all it can say here is: too many classes
        self.outputs_2d_ = y.ndim == 2
        self.classes_ = self._as_given(list(classes))
        self._y = np.array(codes, np.int64).T.reshape(y.shape)

    def _class_weights(self, output: int) -> np.ndarray:
        return np.ones(len(self._each(self.classes_)[output]))

    def _tally(self, output: int) -> Tally:
        weights = frozen(self._class_weights(output))
        places, classes = np.full((2, len(weights)), -1, np.int64)
        return Tally(self._targets[output], weights, places, classes, np.empty(len(weights)))

    def _decide(self, votes: Votes, output: int, stages: int) -> np.ndarray:
        winners = np.empty(((len(votes.offsets) - 1) // stages, stages), np.int64)

        def work(start: int, stop: int) -> None:
            elect(votes, self._tally(output), self.ties == "nearest", start, stop, winners)

        on_threads(votes, len(winners), work)
        return winners

    def _apportion(
        self, votes: Votes, output: int, lines: np.ndarray, shares: np.ndarray, totals: np.ndarray
    ) -> None:
        def work(start: int, stop: int) -> None:
            apportion(votes, self._tally(output), lines, start, stop, shares, totals)

        on_threads(votes, len(lines), work)


def _encoded(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sorted classes and each label's place among them. Sorting all text would outlast a search."""
    if labels.dtype.kind not in "OU":
        return np.unique(labels, return_inverse=True)
    texts = labels.tolist()
    distinct = set(texts)
    if not all(isinstance(text, str) for text in distinct):
        row = next(row for row, text in enumerate(texts) if not isinstance(text, str))
        raise ValueError(f"y holds text, but row {row} has the label {texts[row]!r}")
    codes = {text: code for code, text in enumerate(sorted(distinct))}
    return np.array(list(codes), labels.dtype), np.fromiter(map(codes.get, texts), np.int64)


class KNeighborsClassifier(Classifying, VotingNearest, neighbors.KNeighborsClassifier):
    """A vote of the k nearest rows: `sklearn.neighbors.KNeighborsClassifier`, exact and faster.

    `algorithm` and `leaf_size` have no effect with the engine's metrics, and `n_jobs=None` uses
    every core. Beyond scikit-learn's parameters:

    - `n_neighbors="auto"` scores every k up to 100 by leave-one-out and takes the best.
      `n_neighbors_` is that k, and `loo_scores_[k - 1]` is the accuracy of each.
    - `class_weight` multiplies each class's votes: a dict by label, or "balanced".
    - `ties` gives a tied vote to the "first" of the classes, or to that with the "nearest" member.
    - `device` is where the rows are searched, as for `Index`: "cpu" or "cuda".
    - `fit` takes `sample_weight`, which counts copies of each row.

    >>> KNeighborsClassifier(2, ties="nearest").fit([[0], [3]], ["a", "b"]).predict([[2]]).tolist()
    ['b']
    """

    _parameter_constraints: ClassVar = constraints(
        neighbors.KNeighborsClassifier,
        n_neighbors=[AUTO],
        class_weight=[StrOptions({"balanced"}), dict, list, None],
        ties=[_TIES],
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
        class_weight: Any = None,
        ties: str = "first",
        device: Any = None,
    ) -> None:
        self.n_neighbors, self.weights = n_neighbors, weights
        self.class_weight, self.ties = class_weight, ties
        self._search_by(algorithm, leaf_size, metric, p, metric_params, n_jobs, device)

    def _fit_weights(self, weights: np.ndarray | None) -> None:
        given, each_classes = self.class_weight, self._each(self.classes_)
        given = given if isinstance(given, list) else [given] * len(each_classes)
        if len(given) != len(each_classes):
            raise ValueError(
                f"class_weight lists {len(given)} outputs, and y has {len(each_classes)}"
            )
        outputs = zip(given, each_classes, self._targets, strict=True)
        self.class_weight_ = self._as_given([_by_class(*output, weights) for output in outputs])
        super()._fit_weights(weights)

    def _class_weights(self, output: int) -> np.ndarray:
        return self._each(self.class_weight_)[output]

    def _label_without_votes(self, queries: np.ndarray, output: int) -> Any:
        raise ValueError(
            "All neighbors of some sample is getting zero weights. Please modify 'weights' to "
            "avoid this case if you are using a user-defined function. A `class_weight` of 0 can "
            f"cause it too. The first such sample is row {queries[0]}."
        )

    def _score_each_k(self, blocks: Predicted) -> np.ndarray:
        """Accuracy, as `score` gives it, with each row counted by its sample and class weights."""
        targets, hits = self._targets, 0
        worth = np.ones(len(self._y)) if self.sample_weight_ is None else self.sample_weight_
        for weights, codes in zip(self._each(self.class_weight_), targets, strict=True):
            worth = worth * weights[codes]
        for rows, outputs in blocks:
            right = np.True_
            for winners, codes in zip(outputs, targets, strict=True):
                right = right & (winners == codes[rows, None])
            hits += np.einsum("r,rk->k", worth[rows], right)
        return hits / worth.sum()


def _by_class(
    given: Any, classes: np.ndarray, codes: np.ndarray, copies: np.ndarray | None
) -> np.ndarray:
    if given is None:
        return np.ones(len(classes))
    if given == "balanced":
        sizes = np.bincount(codes, copies)
        return sizes.sum() / np.count_nonzero(sizes) / np.where(sizes, sizes, np.inf)
    weights = compute_class_weight(given, classes=classes, y=classes)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(f"class weights must be finite numbers from 0, not {given}")
    return weights


class RadiusNeighborsClassifier(Classifying, VotingWithin, neighbors.RadiusNeighborsClassifier):
    """A vote of all rows within a radius: scikit-learn's class of this name, exact and faster.

    `ties` and the search are as in `KNeighborsClassifier`.
    """

    _parameter_constraints: ClassVar = constraints(
        neighbors.RadiusNeighborsClassifier, ties=[_TIES]
    )

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        outlier_label: Any = None,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        ties: str = "first",
        device: Any = None,
    ) -> None:
        self.radius, self.weights = radius, weights
        self.outlier_label, self.ties = outlier_label, ties
        self._search_by(algorithm, leaf_size, metric, p, metric_params, n_jobs, device)

    def fit(self, X: Any, y: Any) -> Self:  # type: ignore[override]
        """Keep the rows and their labels.

        There are no weights: scikit-learn's checks of them need an answer to every query.
        """
        return super().fit(X, y)

    def _label_without_votes(self, queries: np.ndarray, output: int) -> Any:
        if self.outlier_label_ is None:
            raise ValueError(
                f"No neighbors found for test samples {queries!r}. "
                "Use a larger radius, or give an outlier_label."
            )
        label = self.outlier_label_[output]
        if label not in self._each(self.classes_)[output]:
            message = "is not in training classes. All class probabilities of outliers are 0."
            warnings.warn(f"Outlier label {label} {message}", stacklevel=3)
        return label
