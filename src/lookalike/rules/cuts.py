"""Every condition that the miner may try on some rows, counted at once from one histogram."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

BINS = 64
GAP = BINS - 1  # the bin of missing values
OTHER = BINS - 2  # the bin of rare levels, which no condition lists
MAX_LISTED = 10

# What a reader has to take in, where a plain condition is 1.
LEVEL_SIZE = 0.25  # each listed level after the first
FEW_LEVELS = 16  # among more, some look good by chance, so a level's size grows in proportion
OR_MISSING_SIZE = 0.25
GAP_ONLY_SIZE = 0.99  # "is missing" wins a tie with a threshold that no row crosses


class Cut(NamedTuple):
    """A condition on a binned column."""

    column: int
    bins: frozenset[int]  # those that pass
    size: float


class Candidates(NamedTuple):
    """Flat arrays with one entry a candidate, and the way from an entry back to its cut."""

    hits: np.ndarray
    misses: np.ndarray
    sizes: np.ndarray
    columns: np.ndarray
    cut: Callable[[int], Cut]


class CutCounter:
    """Lists the candidates of a table whose ordered columns come before its categories."""

    def __init__(self, edge_counts: list[int], level_counts: list[int]) -> None:
        self._ordered = len(edge_counts)
        # Thresholds: (at most, above) × (without gaps, with gaps), column, last bin below.
        thresholds = np.ones((4, self._ordered, GAP))
        thresholds[2:] += OR_MISSING_SIZE
        past_last_edge = np.arange(GAP) >= np.array(edge_counts, int)[:, None]
        thresholds[0][past_last_edge] = thresholds[3][past_last_edge] = GAP_ONLY_SIZE
        # Sets: (in, not in), column, number of levels listed.
        each = LEVEL_SIZE * np.maximum(1, np.array(level_counts) / FEW_LEVELS)
        sets = np.ones((2, 1, 1)) + each[:, None] * np.arange(MAX_LISTED)
        self._shapes = thresholds.shape, sets.shape
        self._thresholds = thresholds.size
        self._sizes = np.concatenate([thresholds.ravel(), sets.ravel()])
        self._columns = np.concatenate(
            [
                np.indices(thresholds.shape)[1].ravel(),
                self._ordered + np.indices(sets.shape)[1].ravel(),
            ]
        )

    def candidates(self, histogram: np.ndarray, break_even: float) -> Candidates:
        """From counts by (negative or positive, column, bin).

        A level's gain is its positives less `break_even` times its rows. The best set of k
        levels to keep is then the k with the highest gain, and to leave out the k lowest.
        """
        ordered, levels = histogram[:, : self._ordered], histogram[:, self._ordered :]
        below = ordered[..., :GAP].cumsum(-1)
        above = below[..., -1:] - below
        gaps = ordered[..., GAP:]

        gain = levels[1] - break_even * (levels[0] + levels[1])
        keys = np.stack([-gain, gain])
        keys[..., OTHER] = np.inf
        listed = keys.argsort(-1, kind="stable")[..., :MAX_LISTED]
        sets = levels[:, np.arange(len(gain))[:, None], listed].cumsum(-1)
        sets[:, 1] = levels.sum(-1, keepdims=True) - sets[:, 1]

        blocks = [below, above, below + gaps, above + gaps, sets]
        misses, hits = np.concatenate([block.reshape(2, -1) for block in blocks], axis=1)
        return Candidates(hits, misses, self._sizes, self._columns, lambda i: self._cut(i, listed))

    def _cut(self, index: int, listed: np.ndarray) -> Cut:
        if index < self._thresholds:
            form, _, last = np.unravel_index(index, self._shapes[0])
            bins = set(range(last + 1, GAP) if form % 2 else range(last + 1))
            bins |= {GAP} if form >= 2 else set()
        else:
            negated, column, last = np.unravel_index(index - self._thresholds, self._shapes[1])
            bins = set(listed[negated, column, : last + 1].tolist())
            bins = set(range(BINS)) - bins if negated else bins
        return Cut(int(self._columns[index]), frozenset(bins), float(self._sizes[index]))
