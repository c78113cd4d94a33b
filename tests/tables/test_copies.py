import numpy as np
import polars as pl

from lookalike.tables import Target
from lookalike.tables.copies import copy_groups

ROWS = np.random.default_rng(0).normal(size=(1000, 3))


def groups(rows, y=None):
    y = np.zeros(len(rows), int) if y is None else y
    return copy_groups(pl.from_numpy(rows), Target.infer(pl.Series("y", [0, 0, 1])), y)


def test_copies_share_a_code():
    picked = np.r_[:1000, 5:305, 5:105]
    assert groups(ROWS[picked]).tolist() == picked.tolist()


def test_a_few_copies_count_only_among_the_positives():
    picked = np.r_[:1000, :20]
    assert groups(ROWS[picked]) is None
    assert groups(ROWS[picked], picked < 20).tolist() == picked.tolist()


def test_rows_that_repeat_by_nature_are_no_copies():
    assert groups((4 * ROWS).round()) is None
    assert groups(np.r_[ROWS, 0 * ROWS]) is None
