import pickle
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
from polars.testing import assert_frame_equal
from sklearn import metrics

import lookalike as la
from lookalike import storage
from lookalike.models import net_fitting
from lookalike.nn import TableNet
from tests.cli.running import run
from tests.models.loans import loans, others
from tests.nn.conftest import seeded_on_one_thread  # noqa: F401

NEW = loans(1000, seed=1)
both = pytest.mark.parametrize("name", ["net", "seqone"])


@cache
def fitted(name, target):
    return la.fit(loans(2000), target, name, others(target), epochs=6)


@both
def test_two_classes_come_close_to_the_true_rule(name):
    late = NEW["late"] == "yes"
    found = metrics.roc_auc_score(late, fitted(name, "late").predict_proba(NEW)[:, 1])
    assert found > metrics.roc_auc_score(late, NEW["risk"]) - 0.02


def test_many_classes_and_regression():
    assert np.mean(fitted("net", "grade").predict(NEW) == NEW["grade"].to_numpy()) > 0.9
    assert metrics.r2_score(NEW["risk"], fitted("net", "risk").predict(NEW)) > 0.93


@both
def test_past_cases_are_near_in_what_the_net_cares_about(name):
    model, past = fitted(name, "late"), loans(2000)
    cases = model.explain(NEW, 1)
    assert np.corrcoef(past["risk"][cases["row"]], NEW["risk"])[0, 1] > 0.9
    assert abs(np.corrcoef(past["noise"][cases["row"]], NEW["noise"])[0, 1]) < 0.9
    assert model.explain(past[:20], 1)["case_id"].to_list() == past["case_id"][:20].to_list()


@both
def test_unseen_categories_gaps_and_empty_tables(name):
    model = fitted(name, "late")
    odd = NEW[:2].with_columns(city=pl.Series(["Oslo", None]), when=None, noise=1e300)
    assert np.isfinite(model.predict_proba(odd)).all()
    assert model.predict_proba(NEW[:0]).shape == (0, 2)
    assert model.explain(NEW[:0]).is_empty()


@both
def test_a_saved_or_pickled_model_gives_the_same(name, tmp_path):
    model = fitted(name, "late")
    model.save(tmp_path / "a.model")
    for twin in la.load(tmp_path / "a.model"), pickle.loads(pickle.dumps(model)):
        assert_frame_equal(twin.results(NEW, 3), model.results(NEW, 3), check_exact=True)
        assert str(twin) == str(model)


@both
def test_a_model_saved_by_the_first_version_opens(name):
    saved = Path(__file__).with_name("saved")
    model = la.load(saved / f"{name}-1.lookalike")
    expected = pl.read_csv(saved / "nets-1.csv")[name]
    np.testing.assert_allclose(model.predict_proba(NEW[:8])[:, 1], expected, atol=1e-5)
    assert len(model.explain(NEW[:8], 2)) == 16


def test_a_damaged_model_is_refused(tmp_path):
    damages = [
        lambda net: net.meta["sizes"].update(width=10**9),
        lambda net: net.arrays.update(projection=net.arrays["projection"][1:]),
        lambda net: net.parts["weights"].arrays.pop("gain"),
        lambda net: net.parts["weights"].arrays["gain"].fill(np.nan),
        lambda net: net.parts["weights"].arrays["columns.slots"].fill(10**6),
        lambda net: net.parts["inputs"].parts["0"].meta.update(column="city"),
    ]
    for damage in damages:
        record = pickle.loads(pickle.dumps(fitted("net", "late").to_record()))
        damage(record.parts["backend"])
        storage.save(tmp_path / "a.model", record)
        with pytest.raises(ValueError, match="damaged"):
            la.load(tmp_path / "a.model")


def test_a_seed_gives_one_model_even_from_five_rows():
    table = {"x": [1, 2, 3, 4, 5], "y": ["a", "a", "b", "b", "b"]}
    a, b, c = (la.fit(table, "y", "net", seed=seed, epochs=2) for seed in (0, 0, 1))
    np.testing.assert_array_equal(a.predict_proba(table), b.predict_proba(table))
    assert not np.array_equal(a.predict_proba(table), c.predict_proba(table))


@pytest.mark.parametrize("balanced", [False, True])
def test_thinning_and_balancing_leave_the_nets_own_probabilities_true(balanced, monkeypatch):
    monkeypatch.setattr(net_fitting, "MOST_ROWS", 3000)
    rng = np.random.default_rng(0)
    table = pl.DataFrame({"x": rng.normal(size=30_000)})
    truth = 1 / (1 + np.exp(5 - 1.5 * table["x"].to_numpy()))
    labelled = table.with_columns(y=rng.random(len(table)) < truth)
    model = la.fit(labelled, "y", "net", epochs=3, balanced=balanced)
    assert model.backend.scores(table)[:, 1].mean() == pytest.approx(truth.mean(), rel=0.2)


def test_a_member_learns_nothing_from_the_rows_that_judge_it():
    net = TableNet(2, 2, {1: 3}, members=3, width=4)
    rows = torch.cat([torch.rand(10, 2) * 3, torch.ones(10, 1)], 1)
    net_fitting._Folded(net).forward_members(rows).sum().backward()
    assert net.output.bias.grad.any(1).flatten().tolist() == [True, False, True]
    assert not net.columns.ramp_weight.grad.unflatten(1, (3, -1))[:, 1].any()


def test_the_commands(tmp_path):
    table, model = tmp_path / "loans.csv", tmp_path / "a.model"
    loans(200).drop(others("late")).write_csv(table)
    assert run("fit", table, "--target", "late", "--model", "seqone", "-o", model).code == 0
    assert "probability_yes,cases" in run("predict", model, table, "--explain").out
    assert "ROC AUC" in run("evaluate", model, table).out
