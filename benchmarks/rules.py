"""Mined rules against the best leaves of a depth-3 tree: test F1, and time.

python -m benchmarks.rules [main] [other] [large] [trees] [report]
"""

import io
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import f1_score
from sklearn.tree import DecisionTreeClassifier, plot_tree

from benchmarks import data, tabular
from benchmarks.payments import TARGET, payments
from lookalike.rules import draw_tree, mine_rules, tree_rules

MAIN = ("ibm-aml", "adult", "bank")
OTHER = ("credit", "letter", "housing", *tabular.OTHER)
FLAG = "flag"


def flagged(case: tabular.Problem) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Training and test rows whose target is the rarest class of 20 rows, or the top fifth."""
    labels = case.train[case.target]
    if case.task == "regression":
        flag = pl.col(case.target) > labels.quantile(0.8)
    else:
        counts = labels.value_counts().filter(pl.col("count") >= 20).sort("count", case.target)
        flag = pl.col(case.target) == counts[0, 0]
    train, test = (t.with_columns(flag.alias(FLAG)).drop(case.target) for t in case[1:3])
    return train, test


def best_leaves(train: pl.DataFrame, test: pl.DataFrame) -> np.ndarray:
    """The test rows in the purest leaves, as many (up to 5) as give the best training F1.

    The tree is grown with and without balanced class weights, and the better one is taken.
    """
    features = pl.concat([train, test]).drop(FLAG)
    text = features.select(pl.col(pl.String)).columns
    rows = (features.to_dummies(text) if text else features).cast(pl.Float32).to_numpy()
    flags = train[FLAG].to_numpy()
    options = []
    for weights in (None, "balanced"):
        tree = DecisionTreeClassifier(max_depth=3, class_weight=weights, random_state=0)
        leaves = tree.fit(rows[: len(train)], flags).apply(rows)
        seen = leaves[: len(train)]
        order = sorted(set(seen), key=lambda leaf: -flags[seen == leaf].mean())
        options += [np.isin(leaves, order[:count]) for count in range(1, 6)]
    return max(options, key=lambda chosen: f1_score(flags, chosen[: len(train)]))[len(train) :]


def compare(names: tuple[str, ...]) -> None:
    print(f"{'':16}{'rows':>7}{'rules F1':>10}{'tree F1':>9}{'conditions':>12}{'seconds':>9}")
    leads = []
    for name in names:
        train, test = flagged(tabular.problem(name))
        start = time.perf_counter()
        rules = mine_rules(train, FLAG, positive=True)
        seconds = time.perf_counter() - start
        ours = f1_score(test[FLAG], rules.matches(test))
        tree = f1_score(test[FLAG], best_leaves(train, test))
        size = sum(len(rule.conditions) for rule in rules)
        print(f"{name:16}{len(train):7}{ours:10.3f}{tree:9.3f}{size:12}{seconds:9.2f}")
        leads.append(ours - tree)
    print(f"mean lead {np.mean(leads):+.3f}, median {np.median(leads):+.3f}")


def large(rows: int = 5_000_000) -> None:
    frame = payments(rows)
    start = time.perf_counter()
    rules = mine_rules(frame, TARGET)
    print(f"{rules}\n{rows:,} rows in {time.perf_counter() - start:.1f} s")


def trees() -> None:
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    X, y = load_breast_cancer(return_X_y=True)
    tree = DecisionTreeClassifier(max_depth=3, min_samples_leaf=30, random_state=0).fit(X, y)
    rows, labels = data.standardised("credit")
    forest = RandomForestClassifier(100, max_depth=8, random_state=0, n_jobs=-1).fit(rows, labels)

    def plotted() -> None:
        figure = FigureCanvasAgg(Figure()).figure
        plot_tree(tree, filled=True, ax=figure.subplots())
        figure.savefig(io.BytesIO(), format="svg")

    jobs = {
        "draw_tree": lambda: draw_tree(tree, X, y).svg,
        "plot_tree": plotted,
        "tree_rules": lambda: tree_rules(tree, X, y),
        "tree_rules, 100 trees of depth 8 on credit": lambda: tree_rules(forest, rows, labels),
    }
    for name, job in jobs.items():
        print(f"{name}: {min(timeit.repeat(job, number=1, repeat=2)):.3f} s")


def report() -> None:
    from lookalike.models.report import write_report

    tables = {"adult": data.table("adult"), "payments": (payments(50_000), TARGET)}
    for name, (frame, target) in tables.items():
        with tempfile.TemporaryDirectory() as folder:
            start = time.perf_counter()
            write_report(frame, target, Path(folder) / "report.html")
            print(f"report on {name}, {len(frame):,} rows: {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    parts = {"main": lambda: compare(MAIN), "other": lambda: compare(OTHER)}
    parts |= {"large": large, "trees": trees, "report": report}
    for part in sys.argv[1:] or parts:
        parts[part]()
