"""Columns on a common scale, without a target: a typical difference in any column is about 1."""

import numpy as np
import polars as pl

from lookalike.tables.codes import LARGEST, Code, Curve, Lookup, levels_by_count, quantities

NORMAL_IQR = 1.349  # the interquartile range of a normal distribution, in standard deviations
LINEAR_SPREADS = 3  # further from the median, each doubling adds TAIL_STEP
TAIL_STEP = 1.0
DOUBLINGS = 64
LEVEL_WIDTH = 32  # a category with more levels than this gets sign patterns, not one-hot columns
LEVEL_DISTANCE = np.sqrt(2)  # between two levels, as between two draws of a standardised number


def scaled(column: pl.Series) -> Code:
    """The code of one parsed column."""
    return _category(column) if column.dtype == pl.String else _quantity(column)


def _quantity(column: pl.Series) -> Curve:
    """Centre on the median and divide by the spread. Tails are compressed, but keep their order."""
    values = quantities(column)
    known = np.clip(values[~np.isnan(values)], -LARGEST, LARGEST)
    low, centre, high = np.quantile(known, [0.25, 0.5, 0.75]) if len(known) else (0, 0, 0)
    spread = (high - low) / NORMAL_IQR or _deviation(known - centre) or max(abs(centre), 1)
    doublings = np.arange(DOUBLINGS)
    with np.errstate(over="ignore"):
        reach = spread * LINEAR_SPREADS * 2.0**doublings
        places = np.clip(centre + np.r_[-reach[::-1], 0, reach], -LARGEST, LARGEST)
    heights = LINEAR_SPREADS + TAIL_STEP * doublings
    knots, first = np.unique(places, return_index=True)
    table = np.r_[np.r_[-heights[::-1], 0, heights][first], 0][:, None]
    if column.has_nulls():  # a gap lies at the median, but apart from the rows that are there
        table = np.c_[table, np.arange(len(table)) == len(knots)]
    return Curve(column.name, knots, table)


def _deviation(offsets: np.ndarray) -> float:
    """The standard deviation, without overflow."""
    largest = np.abs(offsets).max(initial=0)
    return largest and largest * np.std(offsets / largest)


def _category(column: pl.Series) -> Lookup:
    """Any two levels lie equally far apart, or nearly so. An unseen level lies between them."""
    levels, _ = levels_by_count(column)
    seen = len(levels) + column.has_nulls()
    if seen <= LEVEL_WIDTH:
        corners = np.eye(seen, max(seen, 1))
    else:
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (seen, LEVEL_WIDTH))
        corners = signs / np.sqrt(LEVEL_WIDTH)
    table = np.zeros((len(levels) + 2, corners.shape[1]))
    table[np.r_[: len(levels), -1][:seen]] = corners * LEVEL_DISTANCE / np.sqrt(2)
    return Lookup(column.name, levels, table)
