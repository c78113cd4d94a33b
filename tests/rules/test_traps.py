"""Inputs on which the usual tools print a wrong or unreadable rule."""

import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from sklearn.tree import DecisionTreeClassifier

import lookalike as la
from tests.rules.engines import HOSTILE, assert_same_everywhere


def fitted(values, labels, **settings):
    rows = np.array(values, float)[:, None]
    return DecisionTreeClassifier(random_state=0, **settings).fit(rows, labels), rows, labels


def from_tree(values, labels, **settings):
    return la.tree_rules(*fitted(values, labels, **settings), positive=1, feature_names=["x"])


def mined(values, labels):
    return la.mine_rules({"x": values, "y": labels}, "y", positive=1)


def texts(svg):
    return [e.text for e in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")]


@pytest.mark.parametrize("find", [from_tree, mined])
def test_a_printed_threshold_lies_between_small_values(find):
    assert list(map(str, find([0.001, 0.003], [0, 1]))) == ["x > 0.002"]


def test_a_drawn_threshold_lies_between_small_values():
    assert "≤ 0.002" in texts(la.draw_tree(*fitted([0.001, 0.003], [0, 1])).svg)


def test_a_rule_agrees_with_the_trees_float32_comparison():
    tree, _, _ = fitted([1, 2], [0, 1])
    values = [1.5, 1.50000001, 1.5 + 2**-24, np.nextafter(1.5 + 2**-24, 2), 1.5000002]
    expected = [False, False, False, True, True]
    assert (tree.predict(np.array(values)[:, None]) == 1).tolist() == expected
    assert (
        assert_same_everywhere(from_tree([1, 2], [0, 1]), pl.DataFrame({"x": values})) == expected
    )


@pytest.mark.parametrize("find", [from_tree, mined])
def test_gaps_read_is_missing(find):
    rules = find([1, 2, np.nan, np.nan], [0, 0, 1, 1])
    assert list(map(str, rules)) == ["x is missing"]
    frame = pl.DataFrame({"x": [1, 1e30, np.nan, None]}, strict=False)
    assert assert_same_everywhere(rules, frame) == [False, False, True, True]


def test_gaps_are_drawn_as_is_missing():
    drawn = texts(la.draw_tree(*fitted([1, 2, np.nan, np.nan], [0, 0, 1, 1])).svg)
    assert {"is present", "is missing"} <= set(drawn)
    assert not any("inf" in text or "nan" in text for text in drawn)


def test_counts_are_rows_and_not_class_weights():
    arguments = fitted([5, 5, 5, 5], [0, 0, 0, 1], class_weight="balanced")
    rules = la.tree_rules(*arguments, min_purity=0.5)
    assert rules.tally.covered.tolist() == [[3, 1]]
    assert texts(la.draw_tree(*arguments).svg)[-2:] == ["3", "1"]


def test_sibling_leaves_of_one_class_make_one_rule():
    values, labels = range(60), [0] * 30 + [1] * 29 + [0]
    tree, rows, _ = arguments = fitted(values, labels, max_depth=2, min_samples_leaf=15)
    assert len(set(tree.apply(rows[30:]))) == 2
    assert list(map(str, la.tree_rules(*arguments, positive=1))) == ["column_1 >= 30"]


def test_a_looser_bound_is_dropped():
    tree, rows, labels = fitted([0] * 9 + [2, 2, 3, 3, 4, 4], [0] * 9 + [2, 2, 2, 2, 1, 1])
    assert tree.tree_.threshold[tree.tree_.feature == 0].tolist() == [1, 3.5]
    (rule,) = la.tree_rules(tree, rows, labels, positive=1, feature_names=["x"])
    assert (str(rule), len(rule.conditions)) == ("x > 3", 1)


@pytest.mark.parametrize("name", HOSTILE)
def test_hostile_names_are_legible_and_inert(name):
    frame = pl.DataFrame({name: [1.0, 2, 3, 4], "other": [0.0] * 4})
    labels = [0, 0, 1, 1]
    tree = DecisionTreeClassifier().fit(frame.to_numpy(), labels)
    rules = la.tree_rules(tree, frame, labels, positive=1)
    assert assert_same_everywhere(rules, frame) == [False, False, True, True]
    assert name.replace("`", "``") in str(rules)
    page = ElementTree.fromstring(rules._repr_html_())
    assert [name.replace("`", "``") in bold.text for bold in page.iter("b")] == [True]
    assert name in texts(la.draw_tree(tree, frame, labels).svg)


def test_drawing_needs_neither_graphviz_nor_matplotlib(tmp_path):
    program = """
import sys
sys.modules.update(graphviz=None, pydot=None, matplotlib=None)
import lookalike as la
from sklearn.tree import DecisionTreeClassifier
X, y = [[0], [1]], [0, 1]
la.draw_tree(DecisionTreeClassifier().fit(X, y), X, y).save("tree.svg")
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env={"PATH": ""}, check=True)
    assert "≤ 0" in texts((tmp_path / "tree.svg").read_text("utf-8"))
