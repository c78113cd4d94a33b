"""Rows that are copies of each other, as after oversampling or a join. None may test another."""

import numpy as np
import polars as pl

from lookalike.tables.target import Target

MANY = 0.1  # of all rows, or of the positives; a few copies flatter nothing
COMMON = 0.02  # a row that is this share of the table, such as an idle account's, will come again
BY_CHANCE = 0.01  # the most equal rows that a row may expect among independent columns
SAMPLE_ROWS = 5000


def copy_groups(features: pl.DataFrame, target: Target, y: np.ndarray) -> np.ndarray | None:
    """A code from 0 for each row and its copies, or None if rows repeat little, or by chance."""
    hashes, positive = features.hash_rows(), y == target.positive_code
    repeats = ~hashes.is_first_distinct().to_numpy()
    if not _many(repeats, positive):
        return None
    _, firsts, places, counts = np.unique(
        hashes.to_numpy(), return_index=True, return_inverse=True, return_counts=True
    )
    repeats &= counts[places] <= max(COMMON * len(features), 10)
    sample = features[np.sort(firsts)[:: len(firsts) // SAMPLE_ROWS + 1]]
    shares = [column.unique_counts().to_numpy() / len(sample) for column in sample]
    matching = np.prod([of_values @ of_values for of_values in shares])
    if not _many(repeats, positive) or matching * len(firsts) > BY_CHANCE:
        return None
    codes = np.cumsum(~repeats) - 1
    return np.where(repeats, codes[firsts[places]], codes)


def _many(repeats: np.ndarray, positive: np.ndarray) -> bool:
    return any(rows.sum() > MANY * len(rows) for rows in (repeats, repeats[positive]))
