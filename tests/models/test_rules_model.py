from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.datasets import load_wine

import lookalike as la
from tests.rules.engines import oracle
from tests.rules.tables import payments


@pytest.fixture(scope="module")
def model():
    return la.fit(payments(noise=0.02), "fraud", "rules")


def test_a_row_is_positive_when_a_rule_fires(model):
    new = payments(1000, seed=1)
    fired = np.array(oracle(model.backend.rules, new)) == 1
    assert np.array_equal(model.predict(new), fired)
    assert model.evaluate(new)["f1"] > 0.97
    chances = model.predict_proba(new)
    assert np.allclose(chances.sum(1), 1)
    assert chances[fired, 1].min() > 0.9
    assert chances[~fired, 1] == pytest.approx(0.02, abs=0.01)


def test_explain_names_the_rule_that_fired(model):
    rows = pl.DataFrame(
        {"amount": [9500, 10], "channel": "cash", "account age": 50, "country": "DE", "noise": 0}
    )
    (_, number, text), quiet = model.explain(rows).rows()
    assert text == str(model.backend.rules[number - 1])
    assert "channel = cash" in text
    assert quiet == (1, None, "no rule fires")
    assert model.results(rows, explain=1)["conditions"][0] == text
    assert model.explain(rows.clear()).columns == ["query", "rule", "conditions"]


def test_the_rules_scores_are_those_of_the_held_out_rows(model):
    rules = model.backend.rules
    assert rules.tally.held_out
    assert rules.tally.totals.sum() == model.held_out.rows == 600
    assert rules.score.f1 == pytest.approx(model.held_out["f1"])


def test_many_classes_and_a_saved_model(tmp_path):
    X, y = load_wine(return_X_y=True, as_frame=True)
    frame = pl.from_pandas(X).with_columns(wine=np.array(["甲", "乙", "丙"])[y])
    la.fit(frame, "wine", "rules", max_rules=2).save(tmp_path / "wine.model")
    model = la.load(tmp_path / "wine.model")
    said = model.predict(frame)
    assert np.mean(said == frame["wine"].to_numpy()) > 0.9
    assert all(
        by_rule in (None, s)
        for by_rule, s in zip(oracle(model.backend.rules, frame), said, strict=True)
    )
    assert np.array_equal(model.classes_[model.predict_proba(frame).argmax(1)], said)


def test_a_model_of_the_first_release_opens():
    model, new = la.load(Path(__file__).with_name("rules-0.1.model")), payments(500, seed=2)
    assert np.array_equal(model.predict(new), new["fraud"])


def test_a_quantity_is_refused():
    with pytest.raises(ValueError, match="is a quantity"):
        la.fit(payments(100), "noise", "rules")
