"""What the learner sees of each column, and how much each column alone says of the target.

An input places every row on a short ladder of points. The learner gives each point a few
numbers, as a combination of the input's basis functions, and `code` turns those into the
encoder's plain tables.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from lookalike.tables.codes import (
    LARGEST,
    Code,
    Curve,
    Lookup,
    interpolate,
    levels_by_count,
    locate,
    quantities,
)
from lookalike.tables.sampling import sums_outside_folds

DAY, WEEK, YEAR = 86_400, 604_800, 31_556_952  # seconds
FEWEST_KNOTS, MOST_KNOTS = 6, 48
OWN_LEVELS = 48  # this many levels at most have a point of their own
ROWS_A_LEVEL = 5  # and each needs this many rows
FEW_LEVELS = 16  # a category with more is also described by its levels' labels and sizes
SMOOTHING = 10  # rows' worth of the overall mean in each level's mean
MOST_CONTRASTS = 3  # of the classes' shares in a level
STRAIGHT_SIZE = 0.5  # standard deviation of the two straight basis functions
BEND_SIZE, BEND_ROWS = 1.4, 1000  # of a random walk across all the knots; more rows allow more
SPIKE_SIZE, SPIKE_ROWS = 0.2, 5000  # from that many rows, one exact value may stand out alone
TEST_BINS = 6

Place = tuple[np.ndarray, np.ndarray]  # the point at or below, and the share of the way to the next


@dataclass(frozen=True, eq=False)
class Input:
    basis: np.ndarray  # (points, functions). If ordered, the rank and the value come first
    ordered: bool
    place: Callable[[np.ndarray], Place]  # of the training rows at these positions
    code: Callable[[np.ndarray], Code]  # from a (points, width) table


class Labelled(NamedTuple):
    """The training rows' labels, as the inputs need them."""

    y: np.ndarray  # class codes, or standardised quantities
    classes: int  # 0 for a regression
    folds: np.ndarray
    sample: np.ndarray  # the positions that knots and bases are fitted to


def inputs_of(column: pl.Series, labelled: Labelled) -> Iterator[Input]:
    """A number is one input. A date also has its cycles, and a category its statistics."""
    if column.dtype == pl.String:
        yield from _category_inputs(column, labelled)
        return
    plain = _quantity_input(column, 0, labelled)
    if column.dtype != pl.Datetime:
        yield plain
        return
    # Later rows all fall on a date's last knot. With bends, they would inherit its last few days.
    yield replace(plain, basis=plain.basis[:, [0, 1, -1]])
    seconds = column.dt.epoch("s").drop_nulls().to_numpy()
    for period in (DAY, WEEK, YEAR):
        if len(seconds) and np.ptp(seconds) > period and np.ptp(seconds % period):
            yield _quantity_input(column, period, labelled)


def evidence(source: Input, labelled: Labelled) -> float:
    """How strongly an input alone goes with the target: about 1 by chance, as a χ² of one degree.

    It is the larger of a test for a trend and a test for any difference between bins.
    """
    y, (bins, share) = labelled.y[labelled.sample], source.place(labelled.sample)
    trend = 0.0
    if source.ordered:
        ranks = interpolate(source.basis[:, :1], bins, share)[:, 0] / STRAIGHT_SIZE
        bins = np.clip((ranks / np.sqrt(12) + 0.5) * TEST_BINS, 0, TEST_BINS - 1).astype(int)
        if labelled.classes:
            trend = _between_bins(y, ranks) / (labelled.classes - 1)
        else:
            trend = (ranks @ (y - y.mean())) ** 2 / len(y)
    freedom = max(len(np.unique(bins)) - 1, 1)
    if labelled.classes:
        counts = np.bincount(bins * labelled.classes + y, None, (bins.max() + 1) * labelled.classes)
        counts = counts.reshape(-1, labelled.classes)
        expected = np.maximum(np.outer(counts.sum(1), counts.sum(0)) / len(y), 1e-9)
        spread = np.sum((counts - expected) ** 2 / expected) / (labelled.classes - 1)
    else:
        spread = _between_bins(bins, y - y.mean())
    excess = max(spread - freedom, 0)
    return max(trend, excess**2 / (2 * freedom + excess))


def _between_bins(bins: np.ndarray, centred: np.ndarray) -> float:
    """The part of the values' sum of squares that their bins' means explain."""
    return np.sum(np.bincount(bins, centred) ** 2 / np.maximum(np.bincount(bins), 1))


def _quantity_input(column: pl.Series, period: int, labelled: Labelled) -> Input:
    knots, basis = _ladder(quantities(column[labelled.sample], period))
    return Input(
        basis,
        True,
        lambda rows: locate(quantities(column[rows], period), knots),
        lambda table: Curve(column.name, knots, table, period),
    )


def _category_inputs(column: pl.Series, labelled: Labelled) -> Iterator[Input]:
    lookup = Lookup(column.name, levels_by_count(column)[0], np.empty(0))
    level = lookup.rows(column).astype(np.int32)
    counts = np.bincount(level[labelled.sample], minlength=len(lookup.levels) + 2)
    common = np.argsort(-counts, kind="stable")[:OWN_LEVELS]
    common = common[counts[common] >= min(ROWS_A_LEVEL, len(labelled.sample) / 20)]
    point = np.full(len(counts), len(common))  # the rare and the unseen share the last point
    point[common] = np.arange(len(common))
    shares = np.bincount(point, counts, len(common) + 1) / counts.sum()
    yield Input(
        np.eye(len(shares)) - shares,
        False,
        lambda rows: (point[level[rows]], np.zeros(len(rows))),
        lambda table: replace(lookup, table=table[point]),
    )
    if len(lookup.levels) > FEW_LEVELS and shares[-1] > 0.01:
        sizes = sums_outside_folds(level, labelled.folds, None, len(counts))
        yield _statistic_input(np.log1p(sizes), lookup, level, labelled)
        for contrast in _contrasts(level, labelled):
            sums = sums_outside_folds(level, labelled.folds, contrast, len(counts))
            yield _statistic_input(sums / (sizes + SMOOTHING), lookup, level, labelled)


def _contrasts(level: np.ndarray, labelled: Labelled) -> Iterator[np.ndarray]:
    """Centred numbers for the labels: of many classes, the ways in which levels differ most."""
    y, classes = labelled.y, labelled.classes
    if classes <= 2:
        yield y - y.mean()
        return
    shares = np.bincount(y, minlength=classes) / len(y)
    buckets = 1 << 12  # the commonest levels each have one, and the others share the last
    counts = np.bincount(np.minimum(level, buckets - 1) * classes + y, None, buckets * classes)
    counts = counts.reshape(buckets, classes)
    sizes = counts.sum(1, keepdims=True)
    surprise = (counts - sizes * shares) / np.sqrt(sizes + SMOOTHING)
    directions = np.linalg.eigh(surprise.T @ surprise).eigenvectors.T[::-1]
    for direction in directions[: min(classes - 1, MOST_CONTRASTS)]:
        yield direction[y] - direction @ shares


def _statistic_input(
    values: np.ndarray, lookup: Lookup, level: np.ndarray, labelled: Labelled
) -> Input:
    """A number for each level. A training row sees it as computed without the row's own fold."""

    def of(rows: np.ndarray) -> np.ndarray:
        return values[level[rows], labelled.folds[rows]]

    knots, basis = _ladder(of(labelled.sample))
    return Input(
        basis,
        True,
        lambda rows: locate(of(rows), knots),
        lambda table: replace(lookup, table=interpolate(table, *locate(values[:, -1], knots))),
    )


def _ladder(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Knots for these values, and centred basis functions at the knots and at a gap."""
    known = np.clip(values[~np.isnan(values)], -LARGEST, LARGEST)
    distinct, counts = np.unique(known if len(known) else [0.0], return_counts=True)
    most = int(np.clip(np.sqrt(len(values)) / 3, FEWEST_KNOTS, MOST_KNOTS))
    knots = distinct if len(distinct) > 1 else np.array([-LARGEST, LARGEST])
    if len(knots) > 3 * most:  # quantiles, in which a very common value counts only so far
        totals = np.minimum(counts, len(values) / most / 8).cumsum()
        knots = np.unique(distinct[np.searchsorted(totals, np.linspace(0, totals[-1], most))])
    ranks = np.interp(knots, distinct, counts.cumsum() - counts / 2) / counts.sum()
    bend = BEND_SIZE * max(len(values) / BEND_ROWS, 1) ** 0.25 / np.sqrt(len(knots) + 1)
    ramps = bend * np.tri(len(knots), len(knots) - 1, -1)
    spikes = SPIKE_SIZE * np.eye(len(knots), len(knots) * (len(values) >= SPIKE_ROWS))
    basis = np.c_[ranks, knots / np.abs(knots).max(), ramps, spikes, np.zeros(len(knots))]
    basis *= len(distinct) > 1
    basis = np.vstack([basis, [np.interp(0.5, ranks, function) for function in basis.T]])
    basis[-1, -1] = 1  # a gap starts at the median, and has a flag by which to leave it

    lower, share = locate(values, knots)
    mass = np.bincount(np.r_[lower, lower + 1], np.r_[1 - share, share], len(basis) + 1)[:-1]
    basis -= mass @ basis / len(values)
    deviations = np.sqrt(mass @ basis[:, :2] ** 2 / len(values))
    basis[:, :2] = np.clip(basis[:, :2] / (deviations + 1e-12), -5, 5) * STRAIGHT_SIZE
    return knots, basis
