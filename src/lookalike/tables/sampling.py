"""Weighted samples of labelled rows, and label means that a row's own label does not enter."""

import numpy as np

from lookalike.tables.target import Target

FOLDS = 10


def weighted_sample(
    interest: np.ndarray, size: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """About `size` shuffled positions, and how many rows each stands for.

    A row's chance is in proportion to its interest, but at most 1.
    """
    if len(interest) <= size:
        return rng.permutation(len(interest)), np.ones(len(interest))
    certain = np.zeros(len(interest), bool)
    while True:  # what the certain rows leave over goes to the others, which may become certain
        chances = interest * ((size - certain.sum()) / interest.sum(where=~certain))
        if not (chances[~certain] > 1).any():
            break
        certain |= chances >= 1
    kept = rng.permutation(np.flatnonzero(rng.random(len(interest)) < chances))
    return kept, 1 / np.minimum(chances[kept], 1)


def balanced_sample(
    target: Target, y: np.ndarray, size: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A `weighted_sample` that thins the common classes first."""
    interest = np.ones(len(y)) if target.is_regression else 1 / np.bincount(y)[y]
    return weighted_sample(interest, size, rng)


def random_folds(rows: int, groups: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
    """A fold for each row. A group stays in one."""
    if groups is None:
        return rng.integers(FOLDS, size=rows, dtype=np.uint8)
    return rng.integers(FOLDS, size=groups.max() + 1, dtype=np.uint8)[groups]


def sums_outside_folds(
    cells: np.ndarray, folds: np.ndarray, values: np.ndarray | None, count: int
) -> np.ndarray:
    """Each cell's sum of values (or its rows) outside each fold, and last its whole sum."""
    inside = np.bincount(cells * (FOLDS + 1) + folds, values, count * (FOLDS + 1))
    inside = inside.reshape(count, FOLDS + 1)
    return inside.sum(1, keepdims=True) - inside
