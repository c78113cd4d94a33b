"""The estimators of `lookalike.neighbors`: a search, and the arithmetic of their votes."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from lookalike.export.checking import TIE, Draft, near_ties
from lookalike.export.graph import DOUBLE, INT, Value, joined, where
from lookalike.export.outputs import label_array, looked_up
from lookalike.export.scalers import Scalers
from lookalike.export.search import Search
from lookalike.export.vectors import Queries, neighbour_tails, search_draft
from lookalike.export.votes import by_class
from lookalike.neighbors.base import Searching, SearchingNearest
from lookalike.neighbors.classification import Classifying
from lookalike.neighbors.supervised import Supervised, VotingWithin
from lookalike.neighbors.voters import ROUNDING
from lookalike.progress import Progress


def pipeline_draft(pipeline: Any, opset: int, progress: Progress, example: Any = None) -> Draft:
    *steps, last = (step for _, step in pipeline.steps if step not in (None, "passthrough"))
    if not isinstance(last, Searching):
        raise TypeError(
            "a pipeline must end in an estimator from lookalike.neighbors to be exported, "
            f"and this one ends in {type(last).__module__}.{type(last).__name__}"
        )
    return estimator_draft(last, opset, progress, example, DOUBLE, Scalers(tuple(steps)))


def estimator_draft(
    estimator: Any,
    opset: int,
    progress: Progress,
    example: Any = None,
    dtype: Any = None,
    scalers: Scalers | None = None,
) -> Draft:
    check_is_fitted(estimator)
    if estimator.index_ is None:
        raise ValueError(
            f"the metric {estimator.metric!r} cannot be exported, since scikit-learn searches it"
        )
    if callable(getattr(estimator, "weights", None)):
        raise ValueError('a weights function cannot be exported: use "uniform" or "distance"')
    if not isinstance(estimator, Supervised | SearchingNearest):
        raise ValueError(f"{type(estimator).__name__} cannot be exported: its rows vary in length")
    first = scalers.steps[0] if scalers and scalers.steps else estimator
    names = getattr(first, "feature_names_in_", None)
    if names is not None and hasattr(example, "columns"):
        example = example[list(names)]
    weights = getattr(estimator, "sample_weight_", None)
    search = Search(estimator.index_, progress, None if weights is None else weights.nonzero()[0])
    if isinstance(estimator, Supervised):
        draft = _voting_draft(estimator, Queries(search, opset, "X", dtype, example, scalers))
    else:
        queries = Queries(search, opset, "queries", dtype, example, scalers)
        draft = search_draft(queries, estimator.n_neighbors)
    if names is not None:
        draft.metadata["columns"] = list(names)
    return draft


def _voting_draft(estimator: Any, queries: Queries) -> Draft:
    kind = _Classes if isinstance(estimator, Classifying) else _Means
    result = kind(estimator, queries.search.numbers)
    queries.given = queries.given[_answerable(estimator, queries.probes)]
    make = _within_draft if isinstance(estimator, VotingWithin) else _nearest_draft
    return make(estimator, queries, result, result.answers(queries.probes))


def _nearest_draft(estimator: Any, queries: Queries, result: "_Means", answers: list) -> Draft:
    search, k, weights = queries.search, int(estimator.n_neighbors_), estimator.sample_weight_
    shown = depth = min(k, len(search))
    if weights is not None:  # deep enough for k copies, whichever rows are nearest
        needed = np.searchsorted(np.sort(weights[search.numbers]).cumsum(), k) + 1
        depth = max(shown, min(int(needed), len(search)))

    def predict(batch: Value) -> list[Value]:
        distances, places = search.nearest(batch, depth)
        votes = _votes(distances, estimator.weights)
        if weights is not None:
            votes *= _copies(looked_up(weights[search.numbers], places), k)
        nearest = [distances, looked_up(search.numbers, places)]
        return [*result(places, votes), *(values.slice(0, shown, 1) for values in nearest)]

    queries.answer(predict, search.batch_rows(depth), result.tails | neighbour_tails(shown))
    wanted = None if weights is None else weights > 0
    answers += search.index.search(queries.probes, shown, wanted)
    unsure = near_ties(search.index, queries.probes, depth, wanted)
    if search.index.metric == "cosine" and estimator.weights == "distance":
        unsure |= answers[-2][:, 0] < 10 * TIE  # 1 / distance would magnify its last bit
    return queries.draft(answers, unsure, k=k, **result.metadata)


def _within_draft(estimator: Any, queries: Queries, result: "_Means", answers: list) -> Draft:
    search, radius, weights = queries.search, float(estimator.radius), estimator.sample_weight_

    def predict(query: Value) -> list[Value]:
        distances, places = search.within(query, radius)
        votes = _votes(distances, estimator.weights)
        if weights is not None:
            votes *= looked_up(weights[search.numbers], places)
        # A last voter without a vote spares every step the case of having none.
        places = joined([places, query.graph.constant(np.zeros((1, 1), INT))], 1)
        return result(places, joined([votes, query.graph.constant(np.zeros((1, 1)))], 1))

    queries.answer(predict, 1, result.tails)
    index, probes = search.index, queries.probes
    edges = (max(radius * (1 + margin) + margin, 0) for margin in (-TIE, TIE))
    near, far = (np.diff(index.within_flat(probes, edge)[2]) for edge in edges)
    unsure = (near != far) | near_ties(index, probes, max(int(np.median(far)), 1))
    return queries.draft(answers, unsure, radius=radius, **result.metadata)


def _votes(distances: Value, weights: str | None) -> Value:
    """Where some voters have infinite weight, they alone count, and equally."""
    if weights != "distance":
        return distances.graph.constant(1, DOUBLE).apply("Expand", distances.shape)
    inverses = 1 / distances
    infinite = inverses.equals(np.inf).cast(DOUBLE)
    return where(infinite.sum(keep=True) > 0, infinite, inverses)


def _copies(weights: Value, k: int) -> Value:
    """Each neighbour's sample weight, until they add up to k."""
    before = weights.apply("CumSum", weights.graph.constant(1, INT), exclusive=1)
    return where(before < k * ROUNDING, (before + weights).at_most(k) - before, 0)


def _answerable(estimator: Any, probes: np.ndarray) -> slice | list[int]:
    """A classifier refuses a batch in which some query gets no vote."""

    def is_answered(some: np.ndarray) -> bool:
        with suppress(ValueError):
            estimator.predict(some)
            return True
        return False

    if is_answered(probes):
        return slice(None)
    # If none is, the next prediction says why.
    return [at for at, probe in enumerate(probes) if is_answered(probe[None])] or slice(None)


class _Means:
    """What a regressor makes of its votes, in the graph and in the library."""

    def __init__(self, estimator: Any, rows: np.ndarray) -> None:
        self.estimator, self.targets = estimator, estimator._targets[:, rows]
        self.is_flat = estimator._y.ndim == 1
        self.tails = {"prediction": [] if self.is_flat else [len(self.targets)]}
        self.metadata: dict[str, Any] = {}

    def __call__(self, places: Value, votes: Value) -> list[Value]:
        means = [(votes * looked_up(y, places)).sum() / votes.sum() for y in self.targets]
        return [self._side_by_side(means)]

    def answers(self, probes: np.ndarray) -> list[np.ndarray]:
        return [self.estimator.predict(probes)]

    def _side_by_side(self, outputs: Sequence[Value]) -> Value:
        return outputs[0] if self.is_flat else joined([one.with_axis(1) for one in outputs], 1)


class _Classes(_Means):
    """The same for a classifier. With several outputs, each has its own probabilities."""

    def __init__(self, estimator: Any, rows: np.ndarray) -> None:
        super().__init__(estimator, rows)
        self.classes = estimator._each(estimator.classes_)
        for output, classes in enumerate(self.classes):
            self.tails["probabilities" if self.is_flat else f"probabilities_{output}"] = [
                len(classes)
            ]
        listed = [label_array(classes).tolist() for classes in self.classes]
        self.metadata = {"classes": estimator._as_given(listed)}

    def __call__(self, places: Value, votes: Value) -> list[Value]:
        outputs = (self._elect(output, places, votes) for output in range(len(self.classes)))
        labels, shares = zip(*outputs, strict=True)
        return [self._side_by_side(labels), *shares]

    def answers(self, probes: np.ndarray) -> list[np.ndarray]:
        return super().answers(probes) + self.estimator._each(self.estimator.predict_proba(probes))

    def _elect(self, output: int, places: Value, votes: Value) -> tuple[Value, Value]:
        estimator, classes = self.estimator, self.classes[output]
        codes = looked_up(self.targets[output], places)
        support = by_class(codes, votes, len(classes)) * estimator._class_weights(output)
        if estimator.ties == "nearest":
            winners = codes.pick(support.pick(codes).argmax().with_axis(1)).reshape(-1)
        else:
            winners = support.argmax()
        totals = support.sum(keep=True)
        unvoted = totals.equals(0)
        outliers = getattr(estimator, "outlier_label_", None)
        if outliers is None:
            winners = votes.graph.refusing({"no neighbour has a vote": unvoted.any()}, winners)
            return looked_up(label_array(classes), winners), support / totals
        labels = np.append(classes, classes[:1])
        labels[-1] = outliers[output]  # in the classes' own dtype, as `predict` has it
        winners = where(unvoted.reshape(-1), len(classes), winners)
        shares = where(unvoted, (classes == outliers[output]).astype(DOUBLE), support / totals)
        return looked_up(label_array(labels), winners), shares
