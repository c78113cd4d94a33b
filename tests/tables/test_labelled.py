"""Rows without a label are passed over aloud, and the others keep their numbers."""

import re

import numpy as np
import polars as pl
import pytest

import lookalike as la
from lookalike.models import TableIndex
from lookalike.models.report import write_report
from lookalike.tables.labelled import LabelledTable

ROWS = np.arange(120)
TABLE = pl.DataFrame({"x": ROWS * 7.0 % 120, "id": [f"R{row}" for row in ROWS]}).with_columns(
    y=pl.when(pl.int_range(120) % 3 > 0).then((pl.col("x") > 80).cast(int))
)
LABELLED = TABLE.drop_nulls()


def aloud():
    return pytest.warns(UserWarning, match="'y' is empty in 40 of 120 rows, first in row 0")


def test_a_model_learns_and_is_scored_without_them():
    with aloud():
        model, clean = la.fit(TABLE, "y"), la.fit(LABELLED, "y")
    assert np.array_equal(model.predict_proba(TABLE), clean.predict_proba(TABLE))
    cases = model.explain(TABLE)
    assert cases["id"].to_list() == [f"R{row}" for row in cases["row"]]
    with aloud():
        assert model.evaluate(TABLE).scores == clean.evaluate(LABELLED).scores


def test_so_do_rules():
    with aloud():
        rules, clean = la.mine_rules(TABLE, "y"), la.mine_rules(LABELLED, "y")
    assert str(rules) == str(clean)
    with aloud():
        assert rules.evaluate(TABLE).score == clean.evaluate(LABELLED).score


def test_a_search_still_finds_them():
    with aloud():
        index = TableIndex.build(TABLE, id="id", target="y")
    assert "R3" in index.search(TABLE[3], k=3)["id"]


def test_the_report_numbers_rows_as_the_table_does(tmp_path):
    with aloud():
        write_report(TABLE, "y", tmp_path / "a.html", models=["knn"])
    lines = re.findall(
        r"<tr[^>]*><td>(\d+)</td>.*?>R(\d+)<", (tmp_path / "a.html").read_text("utf-8")
    )
    assert len(lines) == 60
    assert all(row == named for row, named in lines)


def test_the_users_own_gap_counts():
    with aloud():
        read = LabelledTable.read(TABLE.fill_null(-200), "y", gaps=[-200])
    assert (read.target.classes, read.rows[:3].tolist()) == ((0, 1), [1, 2, 4])


@pytest.mark.parametrize(
    ("labels", "message"),
    [([None] * 4, "empty in every row"), (["是", None, "是", ""], "'是' in 2 rows, and empty")],
)
def test_too_few_labels_are_an_error(labels, message):
    with pytest.raises(ValueError, match=message):
        LabelledTable.read({"x": [1, 2, 3, 4], "y": labels}, "y")
