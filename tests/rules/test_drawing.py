from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from sklearn.datasets import load_diabetes, load_digits, load_iris
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import lookalike as la
from lookalike.rules.drawing import draw
from lookalike.rules.growing import grow_tree
from lookalike.tables import Schema, Target
from tests.rules.browser import chromium
from tests.rules.engines import HOSTILE
from tests.rules.tables import payments

SVG = "{http://www.w3.org/2000/svg}"
NAMES = [
    *HOSTILE,
    "</text><script>alert(1)</script><img src=x>",
    "近三十天内跨行转账金额合计（人民币元，不含手续费与已撤销的交易）",
    "number_of_transactions_in_the_last_thirty_days_excluding_reversals",
    "W" * 300,
    "nul\x00 and line\nbreak 😀",
]
# Each box's frame, and the texts in it, as the browser lays them out.
MEASURE = """() => [...document.querySelectorAll('.node, .branch')].map(box =>
    [box.querySelector('rect'), ...box.querySelectorAll('text')].map(part => {
        const {left, top, right, bottom} = part.getBoundingClientRect()
        const slack = part.tagName == 'text' ? 0.2 * (bottom - top) : 0  // above and below the ink
        return [left, top + slack, right, bottom - slack]
    }))"""


@pytest.fixture(scope="module")
def show():
    with chromium() as show:
        yield show


@pytest.fixture(scope="module")
def iris():
    X, y = load_iris(return_X_y=True, as_frame=True)
    return DecisionTreeClassifier(max_depth=2, random_state=0).fit(X, y), X, y


def boxes(drawing, role="node"):
    groups = ElementTree.fromstring(drawing.svg).iter(f"{SVG}g")
    return {int(g.get("data-node")): g for g in groups if g.get("class") == role}


def words(box):
    return [text.text for text in box.iter(f"{SVG}text")]


def overlap(a, b):
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]


def test_leaves_show_counts_and_purity_and_pure_ones_are_filled(iris):
    nodes = boxes(
        la.draw_tree(*iris, class_names=["setosa", "versicolor", "virginica"], min_purity=0.95)
    )
    assert words(nodes[3]) == ["versicolor", "90.7% of 54 rows", "49", "5"]
    assert words(nodes[4]) == ["virginica", "97.8% of 46 rows", "1", "45"]
    assert [nodes[n].find(f"{SVG}text").get("fill") == "#ffffff" for n in (1, 3, 4)] == [1, 0, 1]


def test_splits_show_each_class_and_the_threshold_unless_plain(iris):
    charts, plain = (boxes(la.draw_tree(*iris, style=style))[2] for style in ("charts", "plain"))
    assert words(plain) == ["petal width (cm)", "100 rows"]
    assert not list(plain.iter(f"{SVG}path"))
    assert words(charts) == [*words(plain), "50", "50", "1.7", "1", "2.5"]
    assert len({path.get("fill") for path in charts.iter(f"{SVG}path")} - {None}) == 2


def test_a_rows_path_is_highlighted_however_the_row_is_given(iris):
    tree, X, _ = iris
    row = X.iloc[120]
    for given in (120, -30, row, row.to_dict(), row.to_numpy(), list(row), X.iloc[[120]]):
        nodes = boxes(la.draw_tree(*iris, row=given))
        bright = [node for node, box in nodes.items() if box.get("opacity") is None]
        assert bright == tree.decision_path(X.iloc[[120]]).indices.tolist()
        assert "this row: 2.3" in words(nodes[2])


def test_regression_leaves_show_their_mean():
    X, y = load_diabetes(return_X_y=True)
    tree = DecisionTreeRegressor(max_depth=1).fit(X, y)
    low = y[tree.apply(X) == 1]
    expected = [f"{low.mean():.3g}", f"± {low.std():.3g}, {len(low)} rows"]
    assert words(boxes(la.draw_tree(tree, X, y))[1]) == expected


def test_rows_that_leave_nodes_empty_and_a_depth_limit(iris):
    tree, X, y = iris
    assert "no rows" in words(boxes(la.draw_tree(tree, X[:10], y[:10]))[4])
    nodes = boxes(la.draw_tree(*iris, max_depth=1))
    assert list(nodes) == [0, 1, 2]
    assert "splits further" in words(nodes[2])


def mixed_tree():
    frame = payments().with_columns(
        day=pl.datetime(2022, 1, 1) + pl.duration(hours=pl.col("account age") * 12)
    )
    schema, target = Schema.infer(frame, ["fraud", "account age"]), Target.infer(frame["fraud"])
    return grow_tree(schema.parse(frame), target.encode(frame["fraud"]), schema, target, depth=5)


def test_a_mixed_tables_tree_splits_levels_dates_and_gaps_as_its_labels_say():
    tree = mixed_tree()
    labels = {word for box in boxes(draw(tree), "branch").values() for word in words(box)}
    assert {"cash", "not cash", "is missing", "< 2022-01-11"} <= labels
    for node in np.flatnonzero(tree.left >= 0):
        for child, branch in zip(tree.children(node), tree.shown(node), strict=True):
            rows = tree.rows(node)
            passes = branch.test(tree.column(node).gather(rows)).to_numpy()
            assert np.array_equal(rows[passes], tree.rows(child))


def deep_tree(regression=False, **options):
    X, y = load_digits(return_X_y=True)
    X = X * np.geomspace(1e-6, 1e9, 64) + np.random.default_rng(0).random(X.shape) * 1e-6
    X[::7, ::2] = np.nan
    model = DecisionTreeRegressor if regression else DecisionTreeClassifier
    tree = model(max_depth=6, random_state=0).fit(X, y)
    assert tree.get_n_leaves() > 40
    names = [f"{n} {NAMES[n % len(NAMES)]}" for n in range(64)]
    classes = None if regression else NAMES[2:]
    return la.draw_tree(tree, X, y, feature_names=names, class_names=classes, **options)


@pytest.mark.parametrize(
    "drawn",
    [
        deep_tree,
        lambda: deep_tree(orientation="down", row=7),
        lambda: deep_tree(style="plain", orientation="down"),
        lambda: deep_tree(regression=True, row=0),
        lambda: draw(mixed_tree()),
    ],
)
def test_in_a_browser_text_fits_and_nothing_overlaps(show, tmp_path, drawn):
    drawing = drawn()
    drawing.save(tmp_path / "tree.svg")
    measured = show(tmp_path / "tree.svg").evaluate(MEASURE)
    assert len(measured) == 2 * len(boxes(drawing)) - 1
    width, height = (float(drawing.element.get(side)) for side in ("width", "height"))
    for frame, *texts in measured:
        assert 0 <= frame[0] < frame[2] <= width
        assert 0 <= frame[1] < frame[3] <= height
        for left, top, right, bottom in texts:
            assert frame[0] <= left < right <= frame[2]
            assert frame[1] <= top < bottom <= frame[3]
        assert not any(overlap(*pair) for pair in combinations(texts, 2))
    assert not any(overlap(a[0], b[0]) for a, b in combinations(measured, 2))


def test_mistakes_are_named(iris, tmp_path):
    _, X, y = iris
    with pytest.raises(TypeError, match="one tree of a forest"):
        la.draw_tree(RandomForestClassifier(2).fit(X, y), X, y)
    for options in ({"style": "fancy"}, {"orientation": "up"}, {"row": 150}, {"row": X}):
        with pytest.raises(ValueError, match=next(iter(options))):
            la.draw_tree(*iris, **options)
    with pytest.raises(ValueError, match=r"saved as \.svg"):
        la.draw_tree(*iris).save(tmp_path / "tree.png")


def test_a_forests_member_takes_the_forests_labels(iris):
    _, X, y = iris
    names = np.array(["a", "b", "c"])[y]
    forest = RandomForestClassifier(2, max_depth=1, random_state=0).fit(X, names)
    leaves = boxes(la.draw_tree(forest[0], X, names))
    assert words(leaves[1])[0] == "a"
