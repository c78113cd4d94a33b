import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import neighbors as theirs
from sklearn import preprocessing as scaling
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

from lookalike.neighbors import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    NearestNeighbors,
    RadiusNeighborsClassifier,
    RadiusNeighborsRegressor,
    RadiusNeighborsTransformer,
)

rng = np.random.default_rng(0)
X, QUERIES = rng.integers(4, size=(2, 300, 3)).astype(float)
QUERIES[150:] += rng.integers(3, size=(150, 3)) / 4
LABELS, VALUES = rng.integers(3, size=300), rng.normal(size=300)
METRICS = ["euclidean", "sqeuclidean", "manhattan", "chebyshev", "cosine", "hamming"]


def assert_classifies_alike(run, model, queries=QUERIES):
    prediction, probabilities, *nearest = run(queries)
    np.testing.assert_array_equal(prediction, model.predict(queries))
    np.testing.assert_allclose(probabilities, model.predict_proba(queries), 1e-12)
    return nearest


def test_an_exact_match_takes_the_whole_distance_weight(export):
    model = KNeighborsRegressor(2, weights="distance").fit([[0], [1], [5]], [10, 20, 30])
    run = export(model)
    assert (run.inputs, run.outputs) == (["X"], ["prediction", "distances", "indices"])
    assert run(np.array([[0], [0.25]]))[0].tolist() == pytest.approx([10, 12.5], 1e-15)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("metric", METRICS)
def test_small_integers_give_the_librarys_own_predictions(export, metric, weights):
    model = KNeighborsClassifier(5, weights=weights, metric=metric).fit(X, LABELS)
    nearest = assert_classifies_alike(export(model), model)
    np.testing.assert_array_equal(nearest, model.kneighbors(QUERIES))
    model = KNeighborsRegressor(5, weights=weights, metric=metric).fit(X, VALUES)
    np.testing.assert_allclose(export(model)(QUERIES)[0], model.predict(QUERIES), 1e-12, 1e-14)


@pytest.mark.parametrize(
    "settings",
    [
        {"ties": "nearest", "n_neighbors": 4},
        {"class_weight": "balanced"},
        {"class_weight": {0: 2, 1: 1, 2: 0.5}, "ties": "nearest", "weights": "distance"},
        {"n_neighbors": "auto"},
        {"metric": "dot"},
        {"n_neighbors": 300},
    ],
)
def test_a_classifiers_options(export, settings):
    model = KNeighborsClassifier(**settings).fit(X, LABELS)
    assert_classifies_alike(export(model), model)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_sample_weights(export, weights):
    copies = rng.choice([0, 0.1, 0.5, 1, 3], len(X))
    model = KNeighborsClassifier(4, weights=weights).fit(X, LABELS, copies)
    _, indices = assert_classifies_alike(export(model), model)
    np.testing.assert_array_equal(indices, model.index_.search(QUERIES, 4, copies > 0)[1])
    model = KNeighborsRegressor(7, weights=weights).fit(X[:3], VALUES[:3], [5, 1, 4])
    np.testing.assert_allclose(export(model)(QUERIES)[0], model.predict(QUERIES), 1e-12, 1e-14)


@pytest.mark.parametrize(
    "labels", [["是", "否", "x"], [True, False, False], [7.0, -1.0, 3.0], [5, 9, 2]]
)
def test_labels_keep_their_type(export, labels):
    model = KNeighborsClassifier().fit(X, np.array(labels)[LABELS])
    run = export(model)
    assert_classifies_alike(run, model)
    assert run.metadata["classes"] == model.classes_.tolist()
    assert type(run(QUERIES)[0].tolist()[0]) is type(labels[0])


def test_several_outputs(export):
    model = KNeighborsClassifier().fit(X, np.c_[LABELS, VALUES > 0])
    run = export(model)
    prediction, *shares, _, _ = run(QUERIES)
    assert run.outputs[:3] == ["prediction", "probabilities_0", "probabilities_1"]
    np.testing.assert_array_equal(prediction, model.predict(QUERIES))
    np.testing.assert_allclose(np.hstack(shares), np.hstack(model.predict_proba(QUERIES)))
    model = KNeighborsRegressor().fit(X, np.c_[VALUES, LABELS])
    np.testing.assert_allclose(export(model)(QUERIES)[0], model.predict(QUERIES), strict=True)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize(("metric", "radius"), [("euclidean", 1), ("hamming", 0.34)])
def test_a_radius_includes_its_edge_and_may_hold_no_row(export, metric, radius, weights):
    queries = np.vstack([QUERIES, [[50, 50, 50]]])
    for more in ({"outlier_label": -1}, {"outlier_label": "most_frequent", "ties": "nearest"}):
        model = RadiusNeighborsClassifier(radius, metric=metric, weights=weights, **more)
        assert_classifies_alike(export(model.fit(X, LABELS)), model, queries)
    model = RadiusNeighborsRegressor(radius, metric=metric, weights=weights).fit(X, VALUES)
    np.testing.assert_allclose(export(model)(queries)[0], model.predict(queries), 1e-12, 1e-14)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("radius", [1, np.inf])
def test_weights_within_a_radius(export, radius):
    model = RadiusNeighborsRegressor(radius, weights="distance")
    model.fit(X, VALUES, rng.choice([0, 0.5, 3], len(X)))
    np.testing.assert_allclose(export(model)(QUERIES)[0], model.predict(QUERIES), 1e-12, 1e-14)


def test_where_the_library_refuses_a_query_the_run_fails(export):
    run = export(RadiusNeighborsClassifier(0.01).fit(X, LABELS))
    assert len(run(X)[0]) == len(X)
    with pytest.raises(Exception, match="no neighbour has a vote"):
        run(X + 0.5)


def test_a_frames_names_are_recorded(export):
    frame = pd.DataFrame(X, columns=["年龄", "b", "c"])
    for model in (NearestNeighbors(n_neighbors=3), KNeighborsClassifier(3)):
        run = export(model.fit(frame, LABELS), frame[["c", "b", "年龄"]])
        assert run.metadata["columns"] == ["年龄", "b", "c"]
        np.testing.assert_array_equal(run(X)[-2:], model.kneighbors(frame))


@pytest.mark.parametrize(
    "steps",
    [
        [scaling.StandardScaler()],
        [scaling.StandardScaler(with_mean=False), "passthrough", scaling.RobustScaler()],
        [scaling.MinMaxScaler((-2, 5), clip=True).set_output(transform="pandas")],
        [scaling.RobustScaler(with_scaling=False), scaling.MaxAbsScaler()],
        [],
    ],
)
def test_a_pipeline_of_scalers_takes_raw_rows(export, steps):
    rows, queries = (pd.DataFrame(x * [1, 7, 0.1] + 50, columns=list("abc")) for x in (X, QUERIES))
    model = make_pipeline(*steps, KNeighborsClassifier(weights="distance")).fit(rows, LABELS)
    run = export(model, queries[["c", "a", "b"]])
    prediction, probabilities, *_ = run(queries.to_numpy())
    np.testing.assert_array_equal(prediction, model.predict(queries))
    np.testing.assert_allclose(probabilities, model.predict_proba(queries), 1e-12)
    assert run.metadata["columns"] == list("abc")


def test_a_pipeline_fitted_on_float32_takes_float64(export):
    model = make_pipeline(scaling.MinMaxScaler(), NearestNeighbors()).fit(X.astype(np.float32))
    expected = model[-1].kneighbors(model[0].transform(QUERIES))
    np.testing.assert_allclose(export(model)(QUERIES), expected, 1e-12)


@pytest.mark.parametrize(
    ("model", "rows", "error", "message"),
    [
        (KNeighborsClassifier(weights=np.ones_like), X, ValueError, "weights function"),
        (KNeighborsClassifier(metric="canberra"), X, ValueError, "metric 'canberra'"),
        (KNeighborsClassifier(), sparse.csr_array(X), ValueError, "sparse rows"),
        (KNeighborsClassifier(301), X, ValueError, "n_neighbors = 301"),
        (RadiusNeighborsTransformer(), X, ValueError, "RadiusNeighborsTransformer"),
        (theirs.KNeighborsClassifier(), X, TypeError, "estimator from lookalike.neighbors"),
        (make_pipeline(theirs.KNeighborsClassifier()), X, TypeError, "ends in sklearn"),
        (make_pipeline(scaling.Normalizer(), NearestNeighbors()), X, ValueError, "Normalizer"),
        (KNeighborsRegressor(), None, NotFittedError, "not fitted"),
    ],
)
def test_what_cannot_be_exported_is_named(export, tmp_path, model, rows, error, message):
    with pytest.raises(error, match=message):
        export(model if rows is None else model.fit(rows, LABELS))
    assert not list(tmp_path.iterdir())
