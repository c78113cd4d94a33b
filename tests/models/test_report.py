import re

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import precision_score

from lookalike import extras
from lookalike.models.report import findings, write_report
from lookalike.tables import Target
from tests.rules.browser import chromium
from tests.rules.tables import payments

SCRIPT = "</td></style><script>alert(1)</script><img src=x onerror=alert(1)>"
TARGET = '是否 "欺诈" </title><b>'
QUICK = ["knn", "rules"]


@pytest.fixture(scope="module")
def show():
    with chromium() as show:
        yield show


def test_the_page_shows_every_part_offline_with_users_text_inert(show, tmp_path):
    frame = payments(1000).with_columns(
        pl.col("channel").replace("cash", "<i>现金</i>"),
        pl.col("fraud").replace_strict({0: "no", 1: "<u>yes"}),
        id=pl.format("<a href=//x>{}", pl.int_range(pl.len())),
    )
    frame = frame.rename({"amount": SCRIPT, "fraud": TARGET})
    write_report(frame, TARGET, tmp_path / "report.html", models=QUICK)
    page = show(tmp_path / "report.html")

    assert page.title() == page.inner_text("h1") == TARGET
    assert page.locator("i, u, a:not([href^='#'])").count() == 0
    assert page.locator("h2").all_inner_texts() == [
        "Columns",
        "Models",
        "Rules",
        "Tree",
        "Top cases",
    ]
    assert page.locator("#columns tbody b").all_inner_texts() == frame.drop(TARGET).columns
    assert page.locator("#models tbody tr").count() == 3
    assert page.locator("#models svg").text_content().count("ROC AUC") == 2
    assert page.locator("#models svg path").last.bounding_box()["width"] > 0
    assert SCRIPT in page.inner_text("#rules table")
    assert "200 held-out rows" in page.inner_text("#rules caption")
    assert page.locator("#tree .node").count() >= 7
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    last = page.locator(".case").nth(9)
    assert not last.locator("table").is_visible()
    last.locator("summary").click()
    assert last.locator("tbody tr:visible").count() == 6
    row = int(re.match(r"Row (\d+)", last.inner_text())[1])
    assert frame["id"][row] in last.locator(".query").inner_text()


def test_a_leak_is_named(show, tmp_path):
    frame = payments(300).with_columns(refunded=pl.col("fraud") * 3.5)
    with pytest.warns(UserWarning, match="refunded"):
        write_report(frame, "fraud", tmp_path / "report.html", models=["rules"])
    assert "'refunded' alone" in show(tmp_path / "report.html").inner_text(".warning")


@pytest.mark.parametrize(
    ("target", "headline", "rules"), [("amount", "R²", 0), ("channel", "accuracy", 1)]
)
def test_quantities_and_many_classes(show, tmp_path, target, headline, rules):
    write_report(payments(300), target, tmp_path / "report.html", models=QUICK[: 1 + rules])
    page = show(tmp_path / "report.html")
    assert headline in page.inner_text(".tiles")
    assert page.locator("#rules").count() == rules
    assert page.locator(".case").count() == 10


def test_everything_is_judged_on_rows_that_no_model_saw():
    frame = payments(1000, noise=0.05).with_columns(day=pl.int_range(pl.len()))
    found = findings.investigate(frame, "fraud", QUICK, 0, False, time="day", ignore="day")
    assert found.held_out.tolist() == list(range(800, 1000))
    assert found.top.rows.min() >= 800 > found.top.lookalikes["row"].max()
    assert np.all(np.diff(found.top.scores) <= 0)
    assert len(found.tree.rows(0)) == 800
    precision = precision_score(frame["fraud"][800:], found.rules.matches(frame[800:]))
    assert found.rules.score.precision == found.evaluations["rules"]["precision"] == precision


def test_the_default_models_are_those_installed_that_suit_the_target(monkeypatch):
    classes, quantity = Target.infer([0, 1]), Target("y", "regression")
    monkeypatch.setattr(extras, "installed", lambda extra: True)
    assert findings.suitable_models(classes) == ["knn", "net", "seqone", "rules"]
    monkeypatch.setattr(extras, "installed", lambda extra: False)
    assert findings.suitable_models(quantity) == ["knn"]


def test_a_mistake_leaves_an_earlier_report_whole(tmp_path):
    path = tmp_path / "report.html"
    path.write_text("earlier")
    with pytest.raises(ValueError, match="no model 'forest'"):
        write_report(payments(50), "fraud", path, models=["forest"])
    with pytest.raises(ValueError, match=r"end in \.html"):
        write_report(payments(50), "fraud", tmp_path / "report.csv")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]
