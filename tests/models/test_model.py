import copy
import pickle
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn import metrics

import lookalike as la
from lookalike import storage
from lookalike.models import model as model_module
from tests.models.loans import fitted, loans

NEW = loans(1000, seed=1)
each_target = pytest.mark.parametrize("target", ["late", "grade", "risk"])


def numbers(model, table, **options):
    answer = model.predict if model.target.is_regression else model.predict_proba
    return answer(table, **options)


def test_two_classes_come_close_to_the_true_rule():
    model, late = fitted("late"), NEW["late"] == "yes"
    assert list(model.classes_) == ["no", "yes"]
    best = metrics.roc_auc_score(late, NEW["risk"])
    assert metrics.roc_auc_score(late, model.predict_proba(NEW)[:, 1]) > best - 0.02
    assert model.held_out["roc_auc"] == pytest.approx(best, abs=0.04)


def test_many_classes_and_regression():
    assert np.mean(fitted("grade").predict(NEW) == NEW["grade"].to_numpy()) > 0.9
    assert metrics.r2_score(NEW["risk"], fitted("risk").predict(NEW)) > 0.93
    with pytest.raises(ValueError, match="no probabilities"):
        fitted("risk").predict_proba(NEW)


@pytest.mark.parametrize("target", ["late", "grade"])
def test_probabilities_sum_to_one_and_agree_with_predictions(target):
    model = fitted(target)
    chances = model.predict_proba(NEW)
    np.testing.assert_allclose(chances.sum(1), 1)
    assert chances.min() > 0
    np.testing.assert_array_equal(model.classes_[chances.argmax(1)], model.predict(NEW))


@each_target
def test_a_row_gets_the_same_bits_in_any_batch(target):
    model = fitted(target)
    alone = np.concatenate([numbers(model, NEW[row : row + 1]) for row in range(12)])
    np.testing.assert_array_equal(alone, numbers(model, NEW)[:12])


def test_pandas_files_and_other_column_orders_give_the_same(tmp_path):
    model, expected = fitted("late"), fitted("late").predict_proba(NEW)
    path = tmp_path / "new.csv"
    path.write_bytes(NEW.write_csv(separator=";", decimal_comma=True).encode("gb18030"))
    for table in (NEW.to_pandas(), NEW.select(reversed(NEW.columns)), path):
        np.testing.assert_array_equal(model.predict_proba(table), expected)


def test_identifiers_ignored_columns_and_the_target_play_no_part():
    model = fitted("late")
    spoilt = NEW.with_columns(case_id=pl.lit("x"), risk=pl.lit("?"), late=pl.lit("yes"))
    for table in (spoilt, NEW.drop("case_id", "risk", "grade", "late")):
        np.testing.assert_array_equal(model.predict_proba(table), model.predict_proba(NEW))


def test_a_missing_column_is_named():
    with pytest.raises(ValueError, match="收入"):
        fitted("late").predict(NEW.drop("收入"))
    with pytest.raises(ValueError, match="'late'"):
        fitted("late").evaluate(NEW.drop("late"))


@each_target
def test_unseen_levels_gaps_and_huge_values_work(target):
    odd = {"收入": [None, 1e300, -1e300], "city": ["Oslo", None, "北京"], "when": [None] * 3}
    odd["noise"] = [0.0, None, 1e-300]
    assert np.isfinite(numbers(fitted(target), odd)).all()
    assert len(fitted(target).explain(odd, 2)) == 6


@each_target
def test_no_rows_give_empty_results(target):
    model = fitted(target)
    assert model.predict(NEW[:0]).shape == (0,)
    assert model.explain(NEW[:0]).columns == model.explain(NEW[:1]).columns
    assert model.results(NEW[:0], 2).is_empty()


def test_streaming_a_file_changes_nothing(tmp_path, monkeypatch):
    model, path = fitted("late"), tmp_path / "new.csv"
    NEW.write_csv(path)
    results, reasons, scores = model.results(NEW, 2), model.explain(NEW), model.evaluate(NEW)
    monkeypatch.setattr(model_module, "BATCH_ROWS", 300)
    seen = []
    batches = list(model.stream(path, 2, progress=lambda *shares: seen.append(shares)))
    assert max(map(len, batches)) == 300
    assert seen[-1][0] == seen[-1][1]
    assert_frame_equal(pl.concat(batches), results)
    assert_frame_equal(model.explain(path), reasons)
    assert model.evaluate(path) == scores
    assert results.columns[:3] == ["row", "prediction", "probability_yes"]
    assert results["case_id"].equals(NEW["case_id"])


def test_a_kept_column_never_replaces_a_result():
    lines = fitted("late").results(NEW.with_columns(prediction=7), keep=["prediction"])
    assert set(lines["prediction"]) == {"yes", "no"}
    assert set(lines["prediction_"]) == {7}


def test_the_threshold_can_be_set():
    model = copy.copy(fitted("late"))
    model.threshold = 0.1
    np.testing.assert_array_equal(
        model.predict(NEW) == "yes", model.predict_proba(NEW)[:, 1] >= 0.1
    )
    with pytest.raises(ValueError, match="from 0 to 1"):
        model.threshold = 10
    with pytest.raises(ValueError, match="positive"):
        fitted("grade").threshold = 0.5


@each_target
def test_a_saved_or_pickled_model_gives_the_same(target, tmp_path):
    model = fitted(target)
    model.save(tmp_path / "a.model")
    for twin in (la.load(tmp_path / "a.model"), pickle.loads(pickle.dumps(model))):
        assert_frame_equal(twin.results(NEW, 3), model.results(NEW, 3), check_exact=True)
        assert f"{twin}{twin.held_out}" == f"{model}{model.held_out}"


def test_a_model_saved_by_the_first_version_opens():
    model = la.load(Path(__file__).with_name("knn-v1.model"))
    rows = {"收入": [9000, 40_000], "city": ["北京", "Lyon"], "noise": [0, 0]}
    rows["when"] = ["2024-01-05 03:00", "2024-02-01 15:00"]
    np.testing.assert_allclose(model.predict_proba(rows)[:, 1], [0.9561834, 0.0466267], rtol=1e-5)
    assert model.explain(rows, 1)["case_id"].to_list() == ["C0-000103", "C0-000062"]


def test_a_model_with_any_array_cut_short_is_refused(tmp_path):
    record, path = fitted("late").to_record(), tmp_path / "a.model"
    knn, cases = record.parts["backend"], record.parts["backend"].parts["cases"]
    for part in (knn, cases, record.parts["decision"], *knn.parts["encoder"].parts.values()):
        for name, array in dict(part.arrays).items():
            part.arrays[name] = array[1:]
            storage.save(path, record)
            with pytest.raises(ValueError, match="damaged"):
                la.load(path)
            part.arrays[name] = array
