"""Inputs that scikit-learn gets wrong, and inputs that must be refused."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError

from lookalike.neighbors import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    NearestNeighbors,
    RadiusNeighborsClassifier,
    RadiusNeighborsRegressor,
)

X, Y = np.arange(16.0).reshape(8, 2), np.arange(8) % 2
WITH_NAN = np.where(X == 7, np.nan, X)


@pytest.mark.parametrize("algorithm", ["auto", "brute", "kd_tree", "ball_tree"])
def test_large_offsets_and_ties_are_exact_with_any_algorithm(algorithm):
    rows, query = np.zeros((100, 16)), np.zeros((1, 16))
    rows[:, 0], query[0, 0] = 1.7e9 + np.arange(100, 0, -1), 1.7e9
    model = NearestNeighbors(n_neighbors=3, algorithm=algorithm, leaf_size=2)
    assert_array_equal(model.fit(rows).kneighbors(query), [[[1, 2, 3]], [[99, 98, 97]]])
    assert_array_equal(model.fit([[1], [-1]] * 20).kneighbors([[0]])[1], [[0, 1, 2]])


def test_later_changes_to_the_inputs_change_nothing():
    rows, y, weights = X.copy(), Y.astype(float), np.ones(8)
    model = KNeighborsRegressor(1).fit(rows, y, weights)
    rows[:], y[:], weights[:] = 0, 9, 0
    assert_array_equal(model.predict(X), Y)


def test_the_dot_product_is_a_metric():
    assert NearestNeighbors(metric="dot").fit(X).kneighbors([[1, 1]], 1)[1].tolist() == [[7]]


def test_the_device_is_passed_on():
    pytest.importorskip("torch")
    model = KNeighborsClassifier(3, device="torch-cpu").fit(X, Y, np.arange(8))
    assert model.index_.device == "torch-cpu"
    expected = KNeighborsClassifier(3).fit(X, Y, np.arange(8)).predict_proba(X + 0.5)
    assert_array_equal(model.predict_proba(X + 0.5), expected)


@pytest.mark.parametrize(
    ("parameters", "arguments", "message"),
    [
        ({}, (WITH_NAN, Y), "NaN at row 3, column 1"),
        ({}, (X, Y[:7]), r"inconsistent numbers of samples: \[8, 7\]"),
        ({}, (X, Y + 0.5), "Unknown label type"),
        ({}, (X, ["a", None] * 4), "row 1 has the label None"),
        ({}, (X, Y, Y - 1), "must not be negative"),
        ({}, (X, Y, Y[:3]), r"shape \(3,\), and there are 8 rows"),
        ({"n_neighbors": "best"}, (X, Y), "'auto'"),
        ({"n_neighbors": "auto"}, (X[:1], Y[:1]), "needs 2 rows"),
        ({"n_neighbors": "auto"}, (X, Y, 0.1), "sample weight of 1 or more .* 0.7"),
        ({"ties": "random"}, (X, Y), "'nearest'"),
        ({"metric": "euclidian"}, (X, Y), "euclidian"),
        ({"metric": "dot", "weights": "distance"}, (X, Y), "dot gives any number"),
        ({"metric": "canberra", "device": "cuda"}, (X, Y), "only on the CPU"),
        ({"class_weight": {0: -1}}, (X, Y), "finite numbers from 0"),
        ({"class_weight": {"1": 2}}, (X, Y), "not in class_weight"),
        ({"class_weight": [{}, {}]}, (X, Y), "lists 2 outputs, and y has 1"),
        ({"n_jobs": 0}, (X, Y), "at least 1"),
    ],
)
def test_a_refused_fit_names_the_cause_and_keeps_the_last_one(parameters, arguments, message):
    model = KNeighborsClassifier(1).fit(np.c_[0:30], np.arange(30) % 7)
    usual = model.get_params()
    with pytest.raises(ValueError, match=message):
        model.set_params(**parameters).fit(*arguments)
    assert model.set_params(**usual).predict([[27]]).tolist() == [6]


def test_a_search_keeps_its_last_fit_too():
    model = NearestNeighbors(n_neighbors=1).fit(X)
    with pytest.raises(ValueError, match="NaN"):
        model.fit([[np.nan]])
    assert model.kneighbors(X[3:4])[1].tolist() == [[3]]


@pytest.mark.parametrize(
    ("model", "queries", "message"),
    [
        (KNeighborsClassifier(), WITH_NAN, "X holds NaN at row 3, column 1"),
        (KNeighborsClassifier(), X[:, :1], "X has 1 features, but KNeighborsClassifier .* 2"),
        (KNeighborsClassifier(9), X, "n_neighbors = 9, n_samples_fit = 8"),
        (KNeighborsRegressor(8), None, "n_neighbors < n_samples_fit"),
        (KNeighborsRegressor(weights=lambda d: d * np.nan), X, "gave NaN"),
        (KNeighborsClassifier(1, class_weight={1: 0}), X, "class_weight.*row 1"),
        (RadiusNeighborsClassifier(), [[0, 1], [99, 0]], r"No neighbors found .*\[1\]"),
    ],
)
def test_a_refused_prediction_names_the_cause(model, queries, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, Y).predict(queries)


def test_a_query_with_no_row_in_reach_is_nan_even_for_whole_targets():
    with pytest.warns(UserWarning, match="no neighbors within"):
        found = RadiusNeighborsRegressor().fit(X, Y).predict([[2, 3], [99, 0]])
    assert_array_equal(found, [1, np.nan])


def test_columns_in_another_order_are_refused():
    frame = pd.DataFrame(X, columns=["年龄", "收入"])
    with pytest.raises(ValueError, match="same order"):
        KNeighborsClassifier().fit(frame, Y).predict(frame[["收入", "年龄"]])


def test_a_graph_format_that_loses_zeros_is_refused():
    with pytest.raises(TypeError, match="explicit zeros"):
        NearestNeighbors(metric="precomputed").fit(sparse.dok_array(np.eye(6)))


def test_k_may_change_after_fitting_but_auto_needs_a_fit():
    model = KNeighborsRegressor(1)
    with pytest.raises(NotFittedError):
        model.kneighbors(X)
    assert model.fit(X, Y).set_params(n_neighbors=8).predict(X[:1]).tolist() == [0.5]
    with pytest.raises(ValueError, match="fit again"):
        model.set_params(n_neighbors="auto").predict(X)
