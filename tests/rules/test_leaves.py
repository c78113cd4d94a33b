import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.ensemble import (
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import lookalike as la
from lookalike.rules import RuleSet
from tests.rules.engines import assert_same_everywhere, oracle


def pure_leaves(tree, X, y, purity, support=1):
    """The class of each leaf that is pure enough."""
    leaves = tree.apply(X)
    counts = {leaf: np.bincount(y[leaves == leaf]) for leaf in set(leaves)}
    return {
        leaf: c.argmax()
        for leaf, c in counts.items()
        if c.max() / c.sum() >= purity and c.sum() >= support
    }


@pytest.fixture(scope="module")
def cancer():
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    return DecisionTreeClassifier(max_depth=3, min_samples_leaf=30, random_state=0).fit(X, y), X, y


def test_breast_cancer_rules_are_the_leaves_row_for_row(cancer):
    tree, X, y = cancer
    rules = la.tree_rules(tree, X, y, min_purity=0, merge=False)
    pairs = set(zip(rules.first_match(X), tree.apply(X), strict=True))
    assert len(pairs) == len(rules) == tree.get_n_leaves()
    assert [s.rows for s in rules.scores] == [s.added_rows for s in rules.scores]
    assert oracle(rules, pl.from_pandas(X)) == tree.predict(X).tolist()


def test_breast_cancer_pure_branches(cancer):
    tree, X, y = cancer
    rules = la.tree_rules(tree, X, y, class_names=["malignant", "benign"])
    assert [(str(rule), rule.label) for rule in rules] == [
        ("worst radius <= 16.8 and worst concave points <= 0.1358", 1),
        ("worst radius > 16.8 and mean concavity > 0.0866", 0),
    ]
    expected = np.isin(tree.apply(X), list(pure_leaves(tree, X, y, 0.9)))
    assert assert_same_everywhere(rules, pl.from_pandas(X)) == expected.tolist()
    assert rules.evaluate(X, y).scores == rules.scores
    assert "0.1358 -> benign" in str(RuleSet.from_json(rules.to_json()))


def test_support_and_positive_filter(cancer):
    tree, X, y = cancer
    rules = la.tree_rules(tree, X, y, 0.9, 100, merge=False, positive=0)
    kept = [leaf for leaf, code in pure_leaves(tree, X, y, 0.9, 100).items() if code == 0]
    assert len(kept) == 1
    assert np.array_equal(rules.matches(X), np.isin(tree.apply(X), kept))


def test_columns_go_by_name_and_arrays_by_place(cancer):
    tree, X, y = cancer
    rules = la.tree_rules(tree, X[X.columns[::-1]].assign(extra="a"), y)
    expected = la.tree_rules(tree, X.to_numpy(), y.to_frame().to_numpy()).matches(X)
    assert np.array_equal(rules.matches(X.to_numpy()), expected)
    with pytest.raises(ValueError, match="30 columns, not 29"):
        rules.matches(X.to_numpy()[:, 1:])
    with pytest.raises(ValueError, match="no column 'worst radius'"):
        rules.matches(X.drop(columns="worst radius"))


@pytest.mark.parametrize("seed", range(12))
def test_rules_follow_the_tree_at_its_boundaries_and_gaps(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(300, 3)) * [1e-4, 1, 1e9]
    X[:, 1] = X[:, 1].round()
    y = ((X[:, 0] > 0) + (X[:, 1] > 0) * (rng.random(300) < 0.9) * (X[:, 2] < 5e8)).astype(int)
    X[rng.random(X.shape) < 0.15 * (seed % 3 > 0)] = np.nan
    settings = {"splitter": "random"} if seed % 2 else {"max_leaf_nodes": 25}
    tree = DecisionTreeClassifier(max_depth=6, random_state=seed, **settings).fit(X, y)
    rules = la.tree_rules(tree, X, y, 0.75, feature_names=list("abc"))
    pure = pure_leaves(tree, X, y, 0.75)

    probes = np.repeat(X, 3, axis=0)
    for column, name in enumerate("abc"):
        bounds = [
            c.value for rule in rules for c in rule.conditions if c.column == name and c.value
        ]
        near = [np.nan, *bounds, *np.nextafter(bounds, np.inf), *np.nextafter(bounds, -np.inf)]
        moved = rng.random(len(probes)) < 0.4
        probes[moved, column] = rng.choice(near, moved.sum())
    frame = pl.from_numpy(probes, list("abc"))
    assert oracle(rules, frame) == [pure.get(leaf) for leaf in tree.apply(probes)]
    assert_same_everywhere(rules, frame)
    given = pl.from_numpy(X, list("abc"))
    assert oracle(rules, given, shown=True) == oracle(rules, given)

    others = la.tree_rules(tree, probes[:40], y[:40], 0.5, feature_names=list("abc"))
    assert oracle(others, frame[:40], shown=True) == oracle(others, frame[:40])


def test_touching_leaves_merge_though_they_are_not_siblings():
    x = np.arange(100.0)[:, None]
    y = (x[:, 0] >= 70).astype(int)
    tree = DecisionTreeClassifier().fit(x, ((x[:, 0] >= 60) & (x[:, 0] < 70)).astype(int))
    assert tree.get_n_leaves() == 3
    assert list(map(str, la.tree_rules(tree, x, y))) == ["column_1 < 70", "column_1 >= 70"]


@pytest.mark.parametrize("forest", [RandomForestClassifier, ExtraTreesClassifier])
def test_a_forest_gives_a_cover_of_its_pure_leaves(forest):
    X, y = load_iris(return_X_y=True)
    model = forest(15, max_depth=3, random_state=0).fit(X, np.array(["c", "a", "b"])[y])
    rules = la.tree_rules(model, X, np.array(["c", "a", "b"])[y], min_purity=1, positive="a")
    covered = [
        np.isin(tree.apply(X), [n for n, c in pure_leaves(tree, X, y, 1).items() if c == 1])
        for tree in model
    ]
    assert np.array_equal(rules.matches(X), np.any(covered, axis=0))
    assert all(score.added_hits > 0 for score in rules.scores)
    assert len(la.tree_rules(model, X, np.array(["c", "a", "b"])[y], max_rules=2)) == 2


def test_dummies_float32_and_sparse_rows():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"is cash": rng.random(200) < 0.5, "rate": rng.integers(0, 9, 200) / 10})
    X = X.astype({"rate": np.float32})
    y = X["is cash"] & (X["rate"] > 0.35)
    tree = DecisionTreeClassifier().fit(X, y)
    rules = la.tree_rules(tree, X, y, positive=True)
    assert assert_same_everywhere(rules, pl.from_pandas(X)) == y.tolist()
    assert la.tree_rules(tree, sparse.csr_array(X.to_numpy(float)), y).score.hits == 200


def test_mistakes_are_named(cancer):
    tree, X, y = cancer
    for error, message, arguments, options in [
        (TypeError, "unfitted", (DecisionTreeClassifier(), X, y), {}),
        (
            TypeError,
            "GradientBoosting",
            (GradientBoostingClassifier(n_estimators=1).fit(X, y), X, y),
            {},
        ),
        (ValueError, "regression", (DecisionTreeRegressor(max_depth=1).fit(X, y), X, y), {}),
        (ValueError, "569 rows and 5 labels", (tree, X, y[:5]), {}),
        (ValueError, "no class '2'", (tree, X, y + 1), {}),
        (ValueError, "min_purity", (tree, X, y, 90), {}),
        (ValueError, "2 different names", (tree, X, y), {"class_names": ["a"]}),
        (ValueError, "30 different names", (tree, X, y), {"feature_names": ["a"] * 30}),
    ]:
        with pytest.raises(error, match=message):
            la.tree_rules(*arguments, **options)
