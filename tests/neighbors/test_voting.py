"""What scikit-learn lacks, against a plain loop in exact fractions and against repeated rows."""

from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neighbors as theirs
from sklearn.metrics import accuracy_score, balanced_accuracy_score, r2_score
from sklearn.pipeline import make_pipeline

from lookalike.neighbors import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    KNeighborsTransformer,
    RadiusNeighborsClassifier,
    RadiusNeighborsRegressor,
    voters,
)

RNG = np.random.default_rng(1)
ROWS, QUERIES = RNG.normal(size=(130, 3)), RNG.normal(size=(40, 3))
NOISY = ROWS[:, :2] + RNG.normal(size=(130, 2))
LABELS = np.digitize(NOISY, [0, 1.5])
COPIES = RNG.integers(0, 4, 130)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(voters, "BLOCK_CELLS", 3000)
    monkeypatch.setattr(voters, "FIRST_RADIUS_BLOCK", 7)


def plain_vote(rows, labels, copies, query, k):
    """Copies by class, in the order in which the classes are met."""
    tally = Counter()
    for row in sorted(range(len(rows)), key=lambda row: (abs(rows[row] - query), row)):
        if taken := min(copies[row], k - tally.total()):
            tally[labels[row]] += taken
    return tally


@given(
    cases=st.lists(
        st.tuples(st.integers(0, 6), st.integers(0, 3), st.sampled_from([0, 1, 2, 4, 4, 9, 2**70])),
        min_size=1,
        max_size=20,
    ),
    k=st.integers(1, 6),
    ties=st.sampled_from(["first", "nearest"]),
)
def test_votes_with_tied_rows_and_parts_of_copies(cases, k, ties):
    rows, labels, quarters = zip(*cases, strict=True)
    copies = [Fraction(quarter, 4) for quarter in quarters]
    model, X, queries = KNeighborsClassifier(k, ties=ties), np.c_[list(rows)], np.c_[0:7]
    if sum(copies) < k:
        with pytest.raises(ValueError, match=r"weight.*(all zero|mean of 1)"):
            model.fit(X, labels, np.array(copies, float)).predict(queries)
        return
    model.fit(X, labels, np.array(copies, float))
    tallies = [plain_vote(rows, labels, copies, query, k) for query in range(7)]
    winners = [max(sorted(t) if ties == "first" else t, key=t.get) for t in tallies]
    assert model.predict(queries).tolist() == winners
    shares = [[float(tally[label] / k) for label in model.classes_] for tally in tallies]
    assert_allclose(model.predict_proba(queries), shares)


@pytest.mark.parametrize("metric", ["euclidean", "canberra"])
@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: 1 / (1 + d)])
def test_a_sample_weight_is_a_repeated_row(weights, metric):
    options = {"n_neighbors": 7, "weights": weights, "metric": metric}
    mine = KNeighborsRegressor(**options).fit(ROWS, NOISY, COPIES)
    other = theirs.KNeighborsRegressor(**options, algorithm="ball_tree")
    other.fit(ROWS.repeat(COPIES, 0), NOISY.repeat(COPIES, 0))
    for queries in (QUERIES, ROWS):
        assert_allclose(mine.predict(queries), other.predict(queries))


@pytest.mark.parametrize("model", [KNeighborsRegressor(7), RadiusNeighborsRegressor(3)], ids=repr)
def test_a_row_is_left_out_with_all_its_copies(model):
    found = model.fit(ROWS, NOISY, COPIES).predict(None)
    for row in range(12):
        model.fit(*(np.delete(given, row, 0) for given in (ROWS, NOISY, COPIES)))
        assert_allclose(found[[row]], model.predict(ROWS[[row]]))


def test_heavy_rows_do_not_make_one_neighbour_look_perfect():
    plain, heavy = (KNeighborsClassifier("auto").fit(ROWS, LABELS[:, 0], w) for w in (None, 2))
    assert_allclose(heavy.loo_scores_[1::2], plain.loo_scores_[:50])


@pytest.mark.filterwarnings("ignore:One or more samples", "ignore:divide by zero")
@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_within_a_radius_too_a_sample_weight_is_a_repeated_row(weights):
    queries = np.vstack([QUERIES, ROWS, [[9, 9, 9]]])
    mine = RadiusNeighborsRegressor(weights=weights).fit(ROWS, NOISY, COPIES)
    other = theirs.RadiusNeighborsRegressor(weights=weights)
    other.fit(ROWS.repeat(COPIES, 0), NOISY.repeat(COPIES, 0))
    assert_allclose(mine.predict(queries), other.predict(queries))


def test_light_rows_are_searched_past():
    X = np.c_[0:2000]
    weights = np.where(X[:, 0] < 1000, 0.001, 5)
    model = KNeighborsRegressor(2).fit(X, X[:, 0] >= 1000, weights)
    assert_allclose(model.predict([[0], [1999]]), [0.5, 1])


def test_weights_that_reach_k_only_but_for_rounding_are_enough():
    model = KNeighborsRegressor(1).fit(np.c_[0:7], np.arange(7), np.full(7, 1 / 7))
    assert_allclose(model.predict([[0]]), [3])


@pytest.mark.parametrize("class_weight", [{2: 6, 0: 0.5}, "balanced"])
def test_class_weights_multiply_votes(class_weight):
    y = LABELS[:, 0]
    factors = len(y) / 3 / np.bincount(y) if class_weight == "balanced" else [0.5, 1, 6]
    support = theirs.KNeighborsClassifier(9).fit(ROWS, y).predict_proba(QUERIES) * factors
    model = KNeighborsClassifier(9, class_weight=class_weight).fit(ROWS, y)
    assert_allclose(model.predict_proba(QUERIES), support / support.sum(1, keepdims=True))
    assert_array_equal(model.predict(QUERIES), model.predict_proba(QUERIES).argmax(1))


def test_class_weights_by_output_and_balanced_over_copies():
    copies = np.where(LABELS[:, 0] == 1, 0, COPIES)
    model = KNeighborsClassifier(class_weight=["balanced", {1: 3}]).fit(ROWS, LABELS, copies)
    totals = np.bincount(LABELS[:, 0], copies) * model.class_weight_[0]
    assert_allclose(totals, [copies.sum() / 2, 0, copies.sum() / 2])
    assert model.class_weight_[1].tolist() == [1, 3, 1]


@pytest.mark.parametrize(("ties", "winner"), [("first", "a"), ("nearest", "b")])
def test_ties(ties, winner):
    X, y = [[0.5], [1], [2], [3], [4]], ["c", "b", "a", "a", "b"]
    for model in (KNeighborsClassifier(ties=ties), RadiusNeighborsClassifier(4, ties=ties)):
        assert model.fit(X, y).predict([[0]]).tolist() == [winner]


def test_an_exact_match_takes_the_whole_vote():
    for weights in ("distance", np.errstate(divide="ignore")(lambda d: 1 / d)):
        model = KNeighborsRegressor(2, weights=weights).fit([[0], [1], [5]], [10, 20, 30])
        assert_allclose(model.predict([[0], [0.25]]), [10, 12.5])


def test_radius_votes_do_not_depend_on_blocks():
    mine, other = (
        kind(2.5).fit(ROWS, NOISY)
        for kind in (RadiusNeighborsRegressor, theirs.RadiusNeighborsRegressor)
    )
    assert_allclose(mine.predict(None), other.predict(None))


def by_farthest(distances):
    return 1.1 - distances / distances[:, -1:]


@pytest.mark.parametrize("weights", ["uniform", "distance", by_farthest])
@pytest.mark.parametrize("outputs", [0, slice(None)], ids=["one output", "two"])
@pytest.mark.parametrize(
    ("kind", "y"), [(KNeighborsClassifier, LABELS), (KNeighborsRegressor, NOISY)]
)
def test_auto_scores_each_k_as_leaving_one_out_does(kind, y, outputs, weights):
    y = y[:, outputs]
    model = kind("auto", weights=weights).fit(ROWS, y)
    assert model.loo_scores_.shape == (100,)
    assert model.loo_scores_[model.n_neighbors_ - 1] == model.loo_scores_.max()
    other = getattr(theirs, kind.__name__)(weights=weights).fit(ROWS, y)
    for k in (1, 2, 4, 37, 100, model.n_neighbors_):
        guesses = other.set_params(n_neighbors=k).predict(None)
        right = (guesses == y).reshape(len(y), -1).all(1)
        expected = right.mean() if kind is KNeighborsClassifier else r2_score(y, guesses)
        assert model.loo_scores_[k - 1] == pytest.approx(expected)
    assert_allclose(model.predict(QUERIES), other.predict(QUERIES))
    assert model.kneighbors_graph(QUERIES).nnz == len(QUERIES) * model.n_neighbors_


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_auto_with_parts_of_copies(weights):
    copies = np.random.default_rng(0).exponential(size=len(ROWS)) * (COPIES > 0)
    for kind, y, score in (
        (KNeighborsClassifier, LABELS[:, 0], accuracy_score),
        (KNeighborsRegressor, NOISY[:, 0], r2_score),
    ):
        model = kind("auto", weights=weights).fit(ROWS, y, copies)
        for k in (1, 2, 11, len(model.loo_scores_)):
            expected = score(y, model.set_params(n_neighbors=k).predict(None), sample_weight=copies)
            assert model.loo_scores_[k - 1] == pytest.approx(expected)


def test_auto_with_balanced_classes_goes_by_balanced_accuracy():
    model = KNeighborsClassifier("auto", class_weight="balanced", ties="nearest")
    guesses = model.fit(ROWS, LABELS[:, 0]).predict(None)
    assert model.loo_scores_.max() == pytest.approx(balanced_accuracy_score(LABELS[:, 0], guesses))


def test_auto_tries_as_many_as_there_are():
    assert len(KNeighborsRegressor("auto").fit(ROWS[:9], NOISY[:9]).loo_scores_) == 8
    last = KNeighborsRegressor("auto", metric="precomputed")
    make_pipeline(KNeighborsTransformer(n_neighbors=12), last).fit(ROWS, NOISY)
    direct = KNeighborsRegressor("auto").fit(ROWS, NOISY)
    assert_allclose(last.loo_scores_, direct.loo_scores_[:12])


def test_a_row_among_many_twins_does_not_vote_on_itself():
    model = KNeighborsRegressor(2).fit(np.ones((5, 1)), [1, 2, 4, 8, 16])
    assert model.predict(None).tolist() == [3, 2.5, 1.5, 1.5, 1.5]


def test_threads_and_a_thousand_classes_change_nothing(monkeypatch):
    monkeypatch.undo()
    rng = np.random.default_rng(2)
    X, y, queries = rng.random((9000, 2)), rng.integers(0, 1000, 9000), rng.random((2000, 2))
    expected = theirs.KNeighborsClassifier(60).fit(X, y).predict_proba(queries)
    for n_jobs in (1, 3):
        model = KNeighborsClassifier(60, n_jobs=n_jobs).fit(X, y)
        assert_array_equal(model.predict_proba(queries), expected)
        assert_array_equal(model.predict(queries), model.classes_[expected.argmax(1)])
