"""A search's answer as a table: one line for each query and neighbour."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

if TYPE_CHECKING:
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


def own_neighbours(index: "Index", rows: Sequence[int] | np.ndarray, k: int) -> pl.DataFrame:
    """The lines for some of an index's own rows, each among the others."""
    numbers, live = np.asarray(rows, np.int64), index.row_numbers
    places = np.searchsorted(live, numbers).clip(max=len(live) - 1)
    if (absent := numbers[live[places] != numbers]).size:
        raise ValueError(f"there is no row {absent[0]}: rows go from {live[0]} to {live[-1]}")
    if not 1 <= k < len(live):
        raise ValueError(f"k is {k}, and each row has {len(live) - 1:,} others")
    distances, found = index.search(index.rows[places], k + 1)
    # A row with more than k copies before it does not find itself: then the last one goes.
    others = found != numbers[:, None]
    others[others.all(axis=1), -1] = False
    return neighbour_lines(numbers, distances[others].reshape(-1, k), found[others].reshape(-1, k))
