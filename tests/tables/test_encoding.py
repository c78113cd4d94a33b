import subprocess
import sys
from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from scipy.spatial.distance import pdist
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import RobustScaler
from sklearn.utils.estimator_checks import check_estimator

from lookalike.tables import TableEncoder
from lookalike.tables.encoding import Encoder
from lookalike.tables.sampling import weighted_sample
from lookalike.tables.stored import frame_from_record, frame_to_record
from tests.models.loans import loans, others

OLD, NEW = (loans(800, seed).drop(others("late")) for seed in (0, 1))


def test_ordinary_numbers_are_scaled_as_by_scikit_learn():
    rows = np.random.default_rng(0).uniform(size=(500, 3)) * [1, 1e6, 1e-6] + [0, 1.7e9, 0]
    expected = RobustScaler(unit_variance=True).fit_transform(rows)
    np.testing.assert_allclose(TableEncoder().fit_transform(rows), expected, atol=1e-4)


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=20))
def test_scaling_keeps_the_order_and_stays_finite(values):
    scaled = TableEncoder().fit_transform({"x": sorted(values)})[:, 0]
    assert np.abs(scaled).max() < 70
    assert (np.diff(scaled) >= 0).all()


def test_an_outlier_neither_swamps_the_rest_nor_merges_with_it():
    scaled = TableEncoder().fit_transform({"x": [1.0, 2, 3, 4, 5, 6, 7, 1e6, 1e9]})[:, 0]
    assert scaled[1] - scaled[0] > 0.3
    assert scaled[6] + 1 < scaled[7] < scaled[8] < 40


def test_levels_and_gaps_lie_equally_far_apart():
    encoder = TableEncoder().fit({"c": ["a", "b", None] * 5, "x": [1.0, None, 2] * 5})
    rows = encoder.transform({"c": ["a", "b", None], "x": [1.0] * 3})
    np.testing.assert_allclose(pdist(rows), np.sqrt(2))
    assert list(encoder.get_feature_names_out()) == ["c_a", "c_b", "c_missing", "x", "x_missing"]


def test_a_learned_distance_beats_a_scaled_one_in_a_pipeline():
    noise = pl.from_numpy(np.random.default_rng(0).normal(size=(1600, 80)))
    old, new = OLD.hstack(noise[:800]), NEW.hstack(noise[800:])

    def accuracy(encoder):
        pipeline = make_pipeline(encoder, KNeighborsClassifier(15))
        return pipeline.fit(old.drop("late"), old["late"]).score(new, new["late"])

    assert accuracy(TableEncoder()) > max(accuracy(TableEncoder(task=None)) + 0.05, 0.8)


@pytest.mark.parametrize("y", ["late", OLD["late"]])
def test_a_target_among_the_columns_is_left_out(y):
    assert "late" not in TableEncoder().fit(OLD[:80], y[:80]).schema_.kinds


def test_100_000_levels_stay_narrow_and_teach_without_leaking(monkeypatch):
    monkeypatch.setattr("lookalike.tables.learning.descent._steps", lambda rows: 80)
    rng = np.random.default_rng(0)
    shop = np.r_[np.arange(100_000), rng.integers(2000, size=20_000)]
    y = np.where(shop < 2000, shop % 2, rng.integers(2, size=len(shop)))
    table, encoder = {"shop": shop.astype(str)}, TableEncoder(kinds={"shop": "category"})
    assert encoder.fit_transform(table).shape[1] == 32
    rows = encoder.fit_transform(table, y)
    assert rows.shape[1] < 32
    knn = KNeighborsClassifier(25).fit(rows[::20], y[::20])
    assert knn.score(rows[2001:100_000:100], y[2001:100_000:100]) < 0.56
    assert knn.score(encoder.transform({"shop": shop[:2000].astype(str)}), y[:2000]) > 0.97


@pytest.mark.parametrize("y", [None, "late"])
def test_coordinates_depend_on_neither_batch_nor_storage(y):
    fitted = TableEncoder().fit(OLD[:200], y)
    features, rows = fitted.schema_.parse(NEW), fitted.transform(NEW)
    restored = Encoder.from_record(fitted.encoder_.to_record(), fitted.schema_)
    for size in (1, 7, 64):
        np.testing.assert_array_equal(
            restored.transform(features[5 : 5 + size]), rows[5 : 5 + size]
        )


def test_scikit_learns_checks_pass():
    check_estimator(TableEncoder(task=None))


def test_encoding_loads_neither_scikit_learn_nor_torch():
    program = (
        "import sys, lookalike.tables.learning; "
        "sys.exit(bool({'sklearn', 'torch', 'numba'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_weighted_sample_keeps_the_rare_and_stands_for_all():
    interest = np.r_[np.full(50, 1e4), np.full(1000, 30.0), np.ones(100_000)]
    kept, stands_for = weighted_sample(interest, 5000, np.random.default_rng(0))
    assert len(kept) == pytest.approx(5000, rel=0.05)
    assert (stands_for[kept < 1050] == 1).sum() == 1050
    assert stands_for.sum() == pytest.approx(len(interest), rel=0.05)


def test_a_stored_frame_comes_back():
    frame = pl.DataFrame(
        {
            "id": [110101199003070011, None],
            "名": ["甲", None],
            "*": [None, 1.5],
            "flag": [True, None],
            "day": [date(2024, 2, 29), None],
            "moment": [None, datetime(1900, 1, 1, 3)],
        }
    )
    for stored in (frame, frame[:0], frame[1:]):
        assert_frame_equal(frame_from_record(frame_to_record(stored)), stored)
