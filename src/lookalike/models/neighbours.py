"""A search's answer as a table: one line for each query and neighbour."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

if TYPE_CHECKING:
    from lookalike.distributed import ShardedIndex
    from lookalike.search import Index


def neighbour_lines(queries: np.ndarray, distances: np.ndarray, rows: np.ndarray) -> pl.DataFrame:
    """The columns query, rank, row and distance. `queries` holds the queries' own numbers."""
    count, k = rows.shape
    return pl.DataFrame(
        {
            "query": np.repeat(queries.astype(np.int64), k),
            "rank": np.tile(np.arange(1, k + 1), count),
            "row": rows.ravel(),
            "distance": distances.ravel(),
        }
    )


def own_neighbours(
    index: "Index | ShardedIndex", rows: Sequence[int] | np.ndarray, k: int
) -> pl.DataFrame:
    """The lines for some of an index's own rows, each among the others."""
    numbers = np.asarray(rows)
    absent = (numbers < 0) | (numbers >= index.next_number)
    if not absent.any():
        numbers = numbers.astype(np.int64)
        if len(index) < index.next_number:  # some rows were removed
            absent = ~np.isin(numbers, index.row_numbers)
    if absent.any():
        raise ValueError(
            f"there is no row {numbers[absent][0]} among the {len(index):,}, which count from 0"
        )
    if not 1 <= k < len(index):
        raise ValueError(f"k is {k}, and each row has {len(index) - 1:,} others")
    distances, found = index.search(index.take(numbers), k + 1)
    # A row with more than k copies before it does not find itself: then the last one goes.
    others = found != numbers[:, None]
    others[others.all(axis=1), -1] = False
    return neighbour_lines(numbers, distances[others].reshape(-1, k), found[others].reshape(-1, k))
