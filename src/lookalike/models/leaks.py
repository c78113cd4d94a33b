"""Columns that alone nearly give the target away."""

import warnings
from dataclasses import dataclass

import numpy as np
import polars as pl

from lookalike.models.backend import Training
from lookalike.models.evaluation import TITLES
from lookalike.models.measures import ranked_counts, roc_auc
from lookalike.tables.sampling import balanced_sample, random_folds, sums_outside_folds

SUSPICIOUS = {"roc_auc": 0.98, "balanced_accuracy": 0.97, "r2": 0.97}
SAMPLE_ROWS = 10_000
FEWEST_ROWS = 5  # a smaller class, or table of four such, is told apart by luck
ROWS_A_BIN = 6
MOST_BINS = 1024


@dataclass(frozen=True)
class Leak:
    """A column, and the score that it gets alone."""

    column: str
    measure: str
    score: float

    def __str__(self) -> str:
        return (
            f"{self.column!r} alone nearly gives the target away ({TITLES[self.measure]} "
            f"{self.score:.3f}). Ignore it if it is only known after the outcome."
        )


def warn_of_leaks(training: Training, seed: int) -> list[Leak]:
    """`find_leaks`, with a warning for each."""
    leaks = find_leaks(training, seed)
    for leak in leaks:
        warnings.warn(str(leak), stacklevel=3)
    return leaks


def find_leaks(training: Training, seed: int = 0) -> list[Leak]:
    """Predict the target from each column alone: by its order, and by its bins out of fold."""
    rng = np.random.default_rng(seed)
    rows, _ = balanced_sample(training.target, training.y, SAMPLE_ROWS, rng)
    if not training.target.is_regression:
        rows = rows[np.bincount(training.y[rows])[training.y[rows]] >= FEWEST_ROWS]
    sample = training.take(rows)
    distinct, y = np.unique(sample.y, return_inverse=True)
    if len(y) < 4 * FEWEST_ROWS or len(distinct) < 2:
        return []
    if training.target.is_regression:  # ranks, so that a few huge values decide nothing
        measure, score, y = "r2", _r2, pl.Series(y).rank().to_numpy()
    elif len(distinct) == 2:
        measure, score = "roc_auc", _roc_auc
    else:
        measure, score = "balanced_accuracy", _balanced_accuracy
    folds = random_folds(len(y), sample.groups, rng)
    leaks = [
        Leak(column.name, measure, score(*_ranks_and_bins(column), folds, y))
        for column in sample.features
    ]
    return sorted(
        (leak for leak in leaks if leak.score >= SUSPICIOUS[measure]), key=lambda leak: -leak.score
    )


def _ranks_and_bins(column: pl.Series) -> tuple[np.ndarray, np.ndarray]:
    """Each row's rank, and its bin. Each level of a category is a bin, and so are the gaps."""
    ranks = column.rank().fill_null(0).to_numpy()
    bins = min(len(column) // ROWS_A_BIN, MOST_BINS)
    coarse = ranks if column.dtype == pl.String else np.ceil(ranks * bins / len(column))
    return ranks, np.unique(coarse, return_inverse=True)[1]


def _bin_means(bins: np.ndarray, folds: np.ndarray, y: np.ndarray) -> np.ndarray:
    sums, rows = (sums_outside_folds(bins, folds, v, bins.max() + 1) for v in (y - y.mean(), None))
    return (sums / np.maximum(rows, 1))[bins, folds]


def _roc_auc(ranks: np.ndarray, bins: np.ndarray, folds: np.ndarray, y: np.ndarray) -> float:
    by_order, by_bin = (
        float(roc_auc(*ranked_counts(scores, y == 1)[1:]))
        for scores in (ranks, _bin_means(bins, folds, y))
    )
    return max(by_order, 1 - by_order, by_bin)


def _r2(ranks: np.ndarray, bins: np.ndarray, folds: np.ndarray, y: np.ndarray) -> float:
    by_order = np.corrcoef(ranks, y)[0, 1] ** 2 if np.ptp(ranks) else 0
    return float(max(by_order, 1 - np.var(y - _bin_means(bins, folds, y)) / y.var()))


def _balanced_accuracy(
    ranks: np.ndarray, bins: np.ndarray, folds: np.ndarray, y: np.ndarray
) -> float:
    """A row is right if its class holds most of its bin outside its fold."""
    pairs, pair = np.unique(bins * (y.max() + 1) + y, return_inverse=True)
    own = sums_outside_folds(pair, folds, None, len(pairs))[pair, folds]
    right = 2 * own > sums_outside_folds(bins, folds, None, bins.max() + 1)[bins, folds]
    return float(np.mean(np.bincount(y, right) / np.bincount(y)))
