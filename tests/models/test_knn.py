import numpy as np
import polars as pl
import pytest
from scipy.spatial.distance import cdist
from sklearn import metrics

import lookalike as la
from tests.models.loans import fitted, loans

OLD, NEW = loans(2000), loans(40, seed=1)


def test_the_cases_are_the_nearest_training_rows():
    model = fitted("late")
    old, new = (model.backend.encoder.transform(model.schema.parse(t)) for t in (OLD, NEW))
    distances, reasons = cdist(new, old), model.explain(NEW, k=4)
    np.testing.assert_array_equal(reasons["row"], distances.argsort(1)[:, :4].ravel())
    np.testing.assert_allclose(reasons["distance"], np.sort(distances)[:, :4].ravel(), 1e-12)
    assert reasons["rank"].to_list() == [1, 2, 3, 4] * 40
    assert reasons["label"].to_list() == OLD["late"][reasons["row"]].to_list()
    assert reasons["case_id"].equals(OLD["case_id"][reasons["row"]])


def test_the_weights_shown_are_those_of_the_prediction():
    model = fitted("risk")
    knn = model.backend
    totals = pl.col("weight").sum(), (pl.col("weight") * pl.col("label")).sum().alias("vote")
    votes = model.explain(NEW, knn.vote.k + 5).group_by("query", maintain_order=True).agg(totals)
    trend = knn.trend(knn.encoder.transform(model.schema.parse(NEW)))
    share = knn.vote.trend_share
    np.testing.assert_allclose(votes["weight"], 1)
    np.testing.assert_allclose((1 - share) * votes["vote"] + share * trend, model.predict(NEW))


def test_reasons_name_the_columns_that_matter():
    reasons = fitted("risk").explain(OLD.drop_nulls()[:40], 1)
    assert (reasons["distance"] == 0).all()
    assert (reasons["different"] == "").all()
    assert reasons["alike"].str.starts_with("收入 = ").mean() > 0.8
    assert not reasons["alike"].str.contains("noise").any()
    changed = fitted("risk").explain(NEW.with_columns(city=pl.lit("Oslo"), 收入=1e12), 1)
    assert changed["different"].str.contains("city Oslo vs ").all()
    assert changed["different"].str.contains("收入 1000000000000 vs ").all()


def test_reasons_are_the_same_in_pieces(monkeypatch):
    model = fitted("late")
    whole = model.explain(NEW, 3), model.results(NEW, explain=3)
    monkeypatch.setattr("lookalike.models.model.EXPLAINED_CASES", 50)
    assert model.explain(NEW, 3).equals(whole[0])
    assert model.results(NEW, explain=3).equals(whole[1])


def test_a_time_of_day_is_shown_as_one(tmp_path):
    times = [f"{hour}:30" for hour in range(24)] * 20
    la.fit({"时刻": times, "y": ([1] * 6 + [0] * 18) * 20}, "y").save(tmp_path / "model")
    reasons = la.load(tmp_path / "model").explain({"时刻": ["02:30", "02:31:05"]}, 1)
    assert reasons["alike"].to_list() == ["时刻 = 02:30", "时刻 02:31:05 ≈ 02:30"]


def test_equal_rows_of_a_sorted_table_all_have_a_say():
    table = {
        "kind": ["a"] * 1000 + ["b"] * 1000,
        "y": [0] * 300 + [1] * 700 + [0] * 900 + [1] * 100,
    }
    chances = la.fit(table, "y").predict_proba({"kind": ["a", "b"]})[:, 1]
    np.testing.assert_allclose(chances, [0.7, 0.1], atol=0.1)


def test_rare_positives_survive_sampling_ranked_and_calibrated(monkeypatch):
    monkeypatch.setattr("lookalike.tables.learning.descent._steps", lambda rows: 80)
    monkeypatch.setattr("lookalike.tables.learning.descent.SAMPLE_ROWS", 4000)

    def rare(rows, seed):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(rows, 3))
        chance = 1 / (1 + np.exp(8.5 - 3 * x[:, 0]))
        return pl.from_numpy(x).with_columns(y=rng.random(rows) < chance), chance

    (old, _), (new, truth) = rare(20_000, 0), rare(20_000, 1)
    model = la.fit(old, "y", max_cases=1500)
    cases, chances = model.backend.cases, model.predict_proba(new)[:, 1]
    assert len(cases) < 1700
    assert cases.y.sum() == old["y"].sum()
    assert chances.mean() == pytest.approx(truth.mean(), rel=0.25)
    assert len(np.unique(chances)) > 0.99 * len(new)
    best = metrics.average_precision_score(new["y"], truth)
    assert metrics.average_precision_score(new["y"], chances) > best - 0.05
    assert model.threshold < 0.5
    assert model.evaluate(new)["f1"] > metrics.f1_score(new["y"], chances >= 0.5)


def test_k_can_be_given():
    model = la.fit(OLD[:100], "late", ignore=["risk", "grade"], k=3)
    assert (model.explain(NEW[:1], 5)["weight"] > 0).to_list() == [True] * 3 + [False] * 2
