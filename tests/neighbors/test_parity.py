"""The estimators against scikit-learn's, and inside its tools."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context, datasets, get_config
from sklearn import neighbors as theirs
from sklearn.cluster import DBSCAN
from sklearn.manifold import TSNE
from sklearn.metrics import DistanceMetric, pairwise_distances
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from lookalike import neighbors as ours

RNG = np.random.default_rng(0)
ROWS, QUERIES = RNG.random((120, 4)), RNG.random((30, 4))
LABELS = np.array(["猫", "dog", "eel"])[RNG.integers(0, 3, (120, 2))]
VALUES = RNG.normal(size=(120, 2))
CLASSES = [name for name in ours.__all__ if name[0].isupper()]
SUPERVISED = [
    ("KNeighborsClassifier", LABELS, {"n_neighbors": 6}),
    ("KNeighborsRegressor", VALUES, {}),
    ("RadiusNeighborsClassifier", LABELS, {"radius": 0.55}),
    ("RadiusNeighborsRegressor", VALUES, {"radius": 0.55}),
]


def both(name, **parameters):
    return [getattr(library, name)(**parameters) for library in (ours, theirs)]


def assert_same_answers(models, queries, kept=slice(None)):
    mine, other = (model.predict(queries)[kept] for model in models)
    assert (mine.shape, mine.dtype) == (other.shape, other.dtype)
    if not hasattr(models[0], "classes_"):
        assert_allclose(mine, other, rtol=1e-7)
        return
    assert_array_equal(mine, other)
    mine, other = (np.asarray(model.predict_proba(queries)) for model in models)
    assert_allclose(mine[..., kept, :], other[..., kept, :], atol=1e-7)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", CLASSES)
def test_scikit_learns_checks_pass(name):
    check_estimator(getattr(ours, name)())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", [ours.KNeighborsClassifier, ours.KNeighborsRegressor])
def test_scikit_learns_checks_pass_with_auto(kind):
    reason = "repeated rows vote on each other when one is left out, and a weighted row does not"
    unlike = [f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse")]
    check_estimator(kind("auto"), expected_failed_checks=dict.fromkeys(unlike, reason))


@pytest.mark.parametrize("name", CLASSES)
def test_parameters_and_defaults_are_scikit_learns(name):
    mine, other = both(name)
    assert isinstance(mine, type(other))
    assert mine.get_params().items() >= other.get_params().items()


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("p", [1, 2, 3])
@pytest.mark.parametrize("data", ["iris", "wine", "digits", "breast_cancer", "diabetes"])
def test_answers_on_the_bundled_data_are_the_same_where_neighbours_are_not_tied(data, p, weights):
    X, y = getattr(datasets, f"load_{data}")(return_X_y=True)
    test = np.arange(len(X)) % 5 == 4
    name = "KNeighborsRegressor" if data == "diabetes" else "KNeighborsClassifier"
    models = [model.fit(X[~test], y[~test]) for model in both(name, p=p, weights=weights)]
    queries = X[test][:120]
    distances, _ = models[1].kneighbors(queries, 6)
    untied = ~np.isclose(distances[:, 4], distances[:, 5], rtol=1e-9)
    assert untied.mean() > 0.4
    assert_same_answers(models, queries, untied)


def gaussian(distances):
    if distances.dtype == object:
        return np.fromiter(map(gaussian, distances), object)
    return np.exp(-((distances / distances.max(axis=-1, keepdims=True)) ** 2))


@pytest.mark.parametrize("weights", ["uniform", "distance", None, gaussian])
@pytest.mark.parametrize("outputs", [0, slice(None)], ids=["one output", "two"])
@pytest.mark.parametrize(("name", "y", "parameters"), SUPERVISED)
def test_weights_outputs_and_own_rows(name, y, parameters, outputs, weights):
    models = [m.fit(ROWS, y[:, outputs]) for m in both(name, weights=weights, **parameters)]
    for queries in (QUERIES, ROWS[:9], None):
        assert_same_answers(models, queries)


@pytest.mark.parametrize(
    ("search", "on_engine"),
    [
        ({"metric": "cityblock"}, True),
        ({"metric": "cosine", "p": 7}, True),
        ({"metric": "chebyshev"}, True),
        ({"p": np.inf}, True),
        ({"p": None, "metric_params": {"p": 1.5}}, True),
        ({"metric_params": {"w": np.array([1, 2, 0.5, 0.1])}}, False),
        ({"metric": "canberra"}, False),
        ({"metric": "mahalanobis", "metric_params": {"VI": np.diag([1.0, 2, 1, 0.5])}}, False),
        ({"metric": lambda a, b: abs(a - b).sum()}, False),
        ({"metric": DistanceMetric.get_metric("manhattan"), "weights": "distance"}, False),
    ],
)
def test_metrics(search, on_engine):
    models = [m.fit(ROWS, LABELS[:, 0]) for m in both("KNeighborsClassifier", **search)]
    assert (models[0].index_ is not None) == on_engine
    assert models[0].effective_metric_ == models[1].effective_metric_
    assert models[0].effective_metric_params_.keys() == models[1].effective_metric_params_.keys()
    assert_same_answers(models, QUERIES)
    assert_allclose(*(model.kneighbors(QUERIES)[0] for model in models), rtol=1e-9)


@pytest.mark.parametrize(("name", "y", "parameters"), SUPERVISED)
def test_precomputed_distances(name, y, parameters):
    models = both(name, metric="precomputed", weights="distance", **parameters)
    models = [model.fit(pairwise_distances(ROWS), y) for model in models]
    assert_same_answers(models, pairwise_distances(QUERIES, ROWS))
    assert_same_answers(models, None)


@pytest.mark.parametrize(
    ("fitted", "asked"),
    [
        (sparse.csr_matrix, sparse.csc_array),
        (sparse.coo_array, np.asarray),
        (np.asarray, sparse.csr_array),
        (np.asfortranarray, np.ndarray.tolist),
        (lambda a: pd.DataFrame(a, columns=list("abcd")),) * 2,
        (lambda a: pl.DataFrame(a, schema=list("abcd")),) * 2,
    ],
)
@pytest.mark.parametrize(("name", "y", "parameters"), SUPERVISED)
def test_containers(name, y, parameters, fitted, asked):
    mine, other = both(name, **parameters)
    found = mine.fit(fitted(ROWS), pd.Series(y[:, 0])).predict(asked(QUERIES))
    assert found.tolist() == pytest.approx(other.fit(ROWS, y[:, 0]).predict(QUERIES).tolist())


@pytest.mark.parametrize("queries", [QUERIES, None])
@pytest.mark.parametrize("metric", ["euclidean", "canberra"])
@pytest.mark.parametrize("sort_results", [False, True])
def test_radius_neighbors(metric, queries, sort_results):
    models = both("NearestNeighbors", radius=0.4, metric=metric, algorithm="brute")
    mine, other = (m.fit(ROWS).radius_neighbors(queries, sort_results=sort_results) for m in models)
    for found, expected in zip(mine, other, strict=True):
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        for one, another in zip(found, expected, strict=True):
            assert_allclose(one, another, strict=True)


@pytest.mark.parametrize("mode", ["connectivity", "distance"])
@pytest.mark.parametrize("include_self", [False, True])
@pytest.mark.parametrize(("graph", "reach"), [("kneighbors", 4), ("radius_neighbors", 0.5)])
def test_graphs(graph, reach, mode, include_self):
    options = {"mode": mode, "include_self": include_self, "metric": "manhattan"}
    mine, other = (getattr(lib, f"{graph}_graph")(ROWS, reach, **options) for lib in (ours, theirs))
    assert (type(mine), mine.nnz) == (type(other), other.nnz)
    assert_allclose(mine.toarray(), other.toarray())


@pytest.mark.skipif("sparse_interface" not in get_config(), reason="an older scikit-learn")
def test_graphs_follow_the_configured_sparse_interface():
    with config_context(sparse_interface="sparray"):
        assert isinstance(ours.KNeighborsTransformer().fit_transform(ROWS), sparse.csr_array)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("consumer", "method"),
    [
        (lambda: DBSCAN(eps=0.25, min_samples=4, metric="precomputed"), "fit_predict"),
        (
            lambda: theirs.LocalOutlierFactor(10, contamination=0.1, metric="precomputed"),
            "fit_predict",
        ),
        (
            lambda: TSNE(
                perplexity=5, metric="precomputed", init="random", max_iter=250, random_state=0
            ),
            "fit_transform",
        ),
    ],
    ids=["DBSCAN", "LocalOutlierFactor", "t-SNE"],
)
def test_the_transformer_feeds_other_estimators(consumer, method):
    graphs = both("KNeighborsTransformer", n_neighbors=20)
    mine, other = (getattr(make_pipeline(graph, consumer()), method)(ROWS) for graph in graphs)
    assert len(np.unique(mine)) > 1
    assert_allclose(mine, other, atol=1e-4)


def test_a_fitted_estimator_or_a_tree_stands_for_its_rows():
    expected = theirs.NearestNeighbors().fit(ROWS)
    for given in (expected, theirs.KDTree(ROWS), ours.NearestNeighbors().fit(ROWS)):
        for model in both("NearestNeighbors"):
            found = model.fit(given).kneighbors(QUERIES)[1]
            assert_array_equal(found, expected.kneighbors(QUERIES)[1])


@pytest.mark.parametrize("label", ["most_frequent", "eel", "?"])
def test_outlier_labels(label, recwarn):
    models = both("RadiusNeighborsClassifier", radius=0.2, outlier_label=label, weights="distance")
    assert_same_answers([model.fit(ROWS, LABELS[:, 0]) for model in models], QUERIES)
    assert len(recwarn) == (4 if label == "?" else 0)


def test_a_pickle_answers_the_same():
    model = ours.KNeighborsClassifier("auto", class_weight="balanced")
    model.fit(ROWS, LABELS, sample_weight=np.arange(120) % 3)
    assert_same_answers([model, pickle.loads(pickle.dumps(model))], QUERIES)


def test_a_grid_search_in_workers_agrees_and_shares_the_cores(monkeypatch):
    for name in ("LOOKALIKE_THREADS", "OMP_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    from joblib import cpu_count
    from joblib.externals.loky import get_reusable_executor

    def threads_in_worker(*_):
        from lookalike.neighbors.searchers import threads
        from lookalike.search import get_threads

        with threads(-1):
            return get_threads()

    X, y = datasets.load_wine(return_X_y=True)
    pipelines = [make_pipeline(StandardScaler(), m) for m in both("KNeighborsClassifier")]
    grid = {"kneighborsclassifier__n_neighbors": [1, 4, 9]}
    try:
        mine = GridSearchCV(pipelines[0], grid, n_jobs=2).fit(X, y)
        used = cross_val_score(pipelines[0], X, y, scoring=threads_in_worker, n_jobs=2)
    finally:
        get_reusable_executor(reuse=True).shutdown()
    other = GridSearchCV(pipelines[1], grid).fit(X, y)
    assert_array_equal(mine.cv_results_["mean_test_score"], other.cv_results_["mean_test_score"])
    assert used.max() <= max(cpu_count() // 2, 1)
