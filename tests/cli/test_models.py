"""`lookalike fit`, `predict` and `evaluate`."""

import io
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest

import lookalike as la
from tests.cli.running import run
from tests.models.loans import fitted, loans

NEW = loans(200, seed=1)


@pytest.fixture
def model(tmp_path):
    fitted("late").save(tmp_path / "late.model")
    return tmp_path / "late.model"


@pytest.fixture
def table(tmp_path):
    (tmp_path / "new.csv").write_bytes(NEW.write_csv().encode("gb18030"))
    return tmp_path / "new.csv"


def test_fit_reports_columns_and_score(table, tmp_path):
    path = tmp_path / "a.model"
    options = ["--time", "when", "--ignore", "noise", "--ignore", "late", "-k", 7]
    result = run("fit", table, "--target", "grade", *options, "-o", path)
    assert result.code == 0
    for words in ("numbers: 收入, risk", "case_id", "the latest by when", "7 nearest", "said B"):
        assert words in result.out
    assert f"accuracy {la.load(path).held_out['accuracy']:.3f}" in result.out


def test_predict_writes_csv_to_a_pipe(model, table):
    lines = pl.read_csv(io.StringIO(run("predict", model, table).out))
    assert lines.columns == ["row", "prediction", "probability_yes", "case_id"]
    np.testing.assert_allclose(lines["probability_yes"], fitted("late").predict_proba(NEW)[:, 1])


def test_predict_explains_into_a_workbook(model, table, tmp_path):
    options = ["--explain", "-k", 2, "--keep", "city", "--threshold", 0]
    assert run("predict", model, table, *options, "-o", tmp_path / "a.xlsx").code == 0
    lines, reasons = pl.read_excel(tmp_path / "a.xlsx"), fitted("late").explain(NEW[:1], 2)
    assert lines.columns[3:] == ["cases", "alike", "different", "city"]
    assert set(lines["prediction"]) == {"yes"}
    shown = [f"{c['case_id']}: {c['label']} ({c['weight']:.1%})" for c in reasons.to_dicts()]
    assert lines["cases"][0] == "; ".join(shown)


def test_evaluate_prints_draws_and_writes(model, table, tmp_path):
    result = run("evaluate", model, table, "--svg", tmp_path / "a.svg", "-o", tmp_path / "a.csv")
    auc = fitted("late").evaluate(NEW)["roc_auc"]
    assert f"{auc:.3f}" in result.out
    assert "truly yes" in result.out
    assert f"{auc:.3f}" in "".join(ElementTree.parse(tmp_path / "a.svg").getroot().itertext())
    assert pl.read_csv(tmp_path / "a.csv")["value"][0] == pytest.approx(auc)


def test_mistakes_get_one_line_and_lose_nothing(model, table, tmp_path):
    before, short, index = table.read_bytes(), tmp_path / "short.csv", tmp_path / "a.index"
    NEW.drop("city").write_csv(short)
    la.Index([[1.0]]).save(index)
    for arguments, words in [
        (["fit", table, "--target", "lat", "-o", model], "Did you mean 'late'"),
        (["fit", table, "--target", "late", "-o", table], "would be lost"),
        (["fit", short, "--target", "late", "-o", table], "named like a table"),
        (["predict", table, model], "not a lookalike file"),
        (["predict", index, table], "not a model"),
        (["predict", model, short, "-o", table], "no column 'city'"),
        (["evaluate", model, table, "--svg", table], "would be lost"),
    ]:
        result = run(*arguments)
        assert result.code == 1
        assert words in result.err.splitlines()[-1]
    assert table.read_bytes() == before


def test_a_terminal_gets_each_reason_on_a_line(model, table):
    lines = run("predict", model, table, "--explain", terminal=True).out.splitlines()
    assert lines[0].startswith("row 0  prediction ")
    assert lines[1].split()[0] == "cases:"
    assert lines[2].strip().startswith("alike: ")
