"""Scores from counts, each with a bootstrap interval.

Rows are summed into a few hundred cells, and the cells are resampled. So an interval costs the
same for a million rows as for a thousand. Every formula works along the last axis, on one set
of counts or on a stack of resampled ones.
"""

from typing import NamedTuple

import numpy as np

RESAMPLES = 250
CELLS = 200
CONFIDENCE = 0.95

# A score on the rows as they are, followed by the same score on each resample.
Draws = dict[str, np.ndarray]


class Score(NamedTuple):
    """A score, its 95% interval, and what a model that ignores the columns gets."""

    value: float
    low: float
    high: float
    baseline: float

    @classmethod
    def of(cls, draws: np.ndarray, baseline: float) -> "Score":
        tail = (1 - CONFIDENCE) / 2
        low, high = np.quantile(draws, [tail, 1 - tail])
        return cls(float(draws[0]), float(low), float(high), float(baseline))

    def __float__(self) -> float:
        return self.value


def ranked_counts(scores: np.ndarray, positive: np.ndarray) -> tuple[np.ndarray, ...]:
    """The distinct scores, highest first, and how many positives and negatives have each."""
    values, inverse = np.unique(-scores, return_inverse=True)
    return -values, np.bincount(inverse, positive), np.bincount(inverse, ~positive)


def roc_auc(hits: np.ndarray, misses: np.ndarray) -> np.ndarray:
    ahead = hits.cumsum(-1) - hits / 2
    return _ratio((ahead * misses).sum(-1), hits.sum(-1) * misses.sum(-1))


def average_precision(hits: np.ndarray, misses: np.ndarray) -> np.ndarray:
    precision = _ratio(hits.cumsum(-1), (hits + misses).cumsum(-1))
    return _ratio((precision * hits).sum(-1), hits.sum(-1))


def ranking_draws(hits: np.ndarray, misses: np.ndarray, rng: np.random.Generator) -> Draws:
    """ROC AUC and average precision, from `ranked_counts`. Each class is resampled on its own."""
    starts = np.union1d(even_steps(hits), even_steps(misses))
    coarse = [_resampled(np.add.reduceat(counts, starts), rng) for counts in (hits, misses)]
    draws = {}
    for formula in (roc_auc, average_precision):
        rough = formula(*coarse)
        draws[formula.__name__] = np.clip(formula(hits, misses) + (rough - rough[0]), 0, 1)
    return draws


def even_steps(counts: np.ndarray) -> np.ndarray:
    """Where to cut counts into at most `CELLS` runs of about equal sum."""
    totals = counts.cumsum()
    return np.union1d(0, np.searchsorted(totals, np.linspace(0, totals[-1], CELLS)))


def decision_draws(confusion: np.ndarray, positive: int | None, rng: np.random.Generator) -> Draws:
    """Scores of a confusion matrix: of the positive class, or else the mean over classes."""
    true, said = np.nonzero(confusion)
    counts = _resampled(confusion[true, said], rng)

    def by_class(classes: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.array([np.bincount(classes, row, len(confusion)) for row in weights])

    right = by_class(true, counts * (true == said))
    actual, predicted = by_class(true, counts), by_class(said, counts)
    recall, f1 = _ratio(right, actual), _ratio(2 * right, actual + predicted)
    draws = {
        "accuracy": right.sum(-1) / actual.sum(-1),
        "balanced_accuracy": recall.sum(-1) / np.count_nonzero(actual, -1),
        "f1": f1.sum(-1) / np.count_nonzero(actual + predicted, -1),
    }
    if positive is not None:
        of_classes = {"f1": f1, "precision": _ratio(right, predicted), "recall": recall}
        draws |= {name: values[:, positive] for name, values in of_classes.items()}
    return draws


def error_draws(truth: np.ndarray, predicted: np.ndarray, rng: np.random.Generator) -> Draws:
    """R², the root mean squared error and the mean absolute error."""
    cell = rng.permutation(len(truth)) % (5 * CELLS)
    centred, errors = truth - truth.mean(), np.abs(predicted - truth)
    terms = (np.ones(len(truth)), centred, centred**2, errors, errors**2)
    sums = np.array([np.bincount(cell, term) for term in terms])
    rows, total, squares, absolute, squared = sums @ _resampled(np.ones(sums.shape[1]), rng).T
    variation = squares - total**2 / rows
    return {
        "r2": np.where(variation > 0, 1 - _ratio(squared, variation), squared == 0),
        "rmse": np.sqrt(squared / rows),
        "mae": absolute / rows,
    }


def _resampled(counts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The counts, and under them `RESAMPLES` resamples of the rows that they count."""
    total = counts.sum()
    return np.vstack([counts, rng.multinomial(int(total), counts / total, RESAMPLES)])


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """A quotient that is 0 where nothing was counted."""
    return above / np.where(below > 0, below, np.inf)
