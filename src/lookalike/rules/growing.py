"""A small tree of a mixed table, to be drawn."""

import numpy as np
import polars as pl
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from lookalike.rules.binning import CHANCE_HITS
from lookalike.rules.trees import Sample, Tree
from lookalike.tables import Schema, Target

MOST_FITTED_ROWS = 300_000
MANY_LEVELS, KEPT_OF_MANY = 30, 6  # of many, all but the most telling few stay together
SMOOTHING_ROWS = 20


def grow_tree(
    parsed: pl.DataFrame,
    labels: np.ndarray,
    schema: Schema,
    target: Target,
    depth: int = 3,
    seed: int = 0,
) -> Tree:
    """Fit scikit-learn's tree to ranks, so that it can split dates and sets of levels too."""
    outcome = labels
    if target.positive_code is not None:
        outcome = labels == target.positive_code
    ranks = [_ranks(column, outcome) for column in parsed]
    coded = np.ascontiguousarray(np.stack(ranks, axis=1))
    rows = np.random.default_rng(seed).permutation(len(labels))[:MOST_FITTED_ROWS]
    if target.is_regression:
        tree, support = DecisionTreeRegressor(), len(rows)
    else:
        tree = DecisionTreeClassifier(criterion="entropy")
        counts = np.bincount(labels[rows])
        support = 4 * counts[counts > 0].min()
    # A leaf is worth drawing from 1% of the support, or from 10 rows unless the table is tiny.
    smallest = int(np.clip(min(support, len(rows)) // 100, min(10, 1 + len(rows) // 40), 200))
    tree.set_params(max_depth=depth, min_samples_leaf=smallest, random_state=seed)
    tree.fit(coded[rows], labels[rows])
    codes = getattr(tree, "classes_", None)
    return Tree(tree.tree_, Sample(schema, parsed, coded, target, labels), codes)


def _ranks(column: pl.Series, outcome: np.ndarray) -> np.ndarray:
    """Float32 ranks with NaN for gaps. Levels rank by their mean outcome."""
    if column.dtype == pl.String:
        rows = pl.DataFrame({"level": column, "gain": outcome - outcome.mean()}).drop_nulls()
        levels = rows.group_by("level").agg(pl.col("gain").sum(), pl.len())
        means = pl.col("gain") / (pl.col("len") + SMOOTHING_ROWS)
        if len(levels) > MANY_LEVELS:
            levels = levels.filter(pl.col("gain").abs() > CHANCE_HITS * np.ptp(outcome * 1.0))
            levels = levels.top_k(KEPT_OF_MANY, by=[means * pl.col("gain"), "level"])
        ranks = levels.select(means).to_series()
        coded = column.replace_strict(levels["level"], ranks, default=0.0, return_dtype=pl.Float64)
        column = coded.set(column.is_null(), None)
    elif column.dtype.is_temporal():
        column = column.dt.truncate("1s")
    return column.rank("dense").cast(pl.Float32).to_numpy()
