"""Which rows to hold out, so that a score says how a model will do on new ones."""

import numpy as np
import polars as pl

from lookalike.models.backend import Training

FOLDS = 5
MOST_HELD_OUT = 500_000  # more rows would cost time and hardly narrow an interval
MOST_HELD_CELLS = 10_000_000  # rows × classes
ENOUGH_ROWS, ENOUGH_POSITIVES = 400, 30  # for a score, and for a threshold
MOST_RETRIED = 100_000  # rows of a table that is worth several trials


def held_out_rows(
    training: Training, times: pl.Series | None = None, seed: int = 0
) -> list[np.ndarray]:
    """Disjoint sets of positions, each about a fifth of the rows. Any one can be held out.

    With `times` there is one set, the latest rows. Otherwise groups stay whole, and each class
    is spread evenly over the sets.
    """
    if times is not None:
        return [_latest(times, training.rows)]
    rng = np.random.default_rng(seed)
    groups = np.arange(len(training)) if training.groups is None else training.groups
    count = groups.max() + 1
    if count < 2:
        raise ValueError("all rows are in one group, so none can be held out")
    strata = np.zeros(count, np.int64)
    if not training.target.is_regression:  # a group counts as its rarest class
        rarity = np.argsort(np.argsort(-np.bincount(training.y), kind="stable"))
        np.maximum.at(strata, groups, rarity[training.y])
    order = rng.permutation(count)
    order = order[np.argsort(strata[order], kind="stable")]
    most = min(MOST_HELD_OUT, MOST_HELD_CELLS // (len(training.target.classes) or 1))
    folds = min(max(FOLDS, len(training) // most), count)
    fold_of_group = np.empty(count, np.int32)
    fold_of_group[order] = np.arange(count) % folds
    fold_of_row = fold_of_group[groups]
    return [np.flatnonzero(fold_of_row == fold) for fold in range(folds)]


def enough_folds(training: Training, folds: list[np.ndarray]) -> list[np.ndarray]:
    """The first sets that together hold enough rows, and enough positives."""
    rows = np.cumsum([len(fold) for fold in folds])
    short = rows < ENOUGH_ROWS
    if training.target.positive is not None and len(training) <= MOST_RETRIED:
        found = [np.sum(training.y[fold] == training.target.positive_code) for fold in folds]
        short |= np.cumsum(found) < ENOUGH_POSITIVES
    return folds[: short.sum() + 1]


def other_rows(count: int, held_out: np.ndarray) -> np.ndarray:
    """The positions that are not held out."""
    return np.delete(np.arange(count), held_out)


def _latest(times: pl.Series, rows: np.ndarray) -> np.ndarray:
    """The last fifth in time. Rows of one moment stay on one side."""
    if times.has_nulls():
        row = rows[times.is_null().arg_max()]
        raise ValueError(f"the time column {times.name!r} is empty in row {row}")
    values = times.to_physical().to_numpy()
    cut = np.quantile(values, 1 - 1 / FOLDS, method="higher")
    later = values >= cut if cut > values.min() else values > cut
    if not later.any():
        raise ValueError(f"all rows have the same {times.name!r}, so none is later than the rest")
    return np.flatnonzero(later)
