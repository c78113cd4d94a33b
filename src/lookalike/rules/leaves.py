"""Rules from the pure leaves of a fitted tree or forest."""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from lookalike.progress import Progress, track
from lookalike.rules.conditions import Rule
from lookalike.rules.ruleset import RuleSet
from lookalike.rules.simplifying import merged, simplified
from lookalike.rules.sources import find_sources
from lookalike.rules.trees import (
    LEAF,
    ClassNames,
    Sample,
    Tree,
    model_columns,
    named_classes,
    trees_of,
)
from lookalike.tables import Table
from lookalike.tables.target import Label

IMPURE = -1


class Branch(NamedTuple):
    tree: int
    node: int
    code: int
    hits: np.ndarray  # its rows of that class


def tree_rules(
    fitted_tree: Any,
    X: Table,
    y: Any,
    min_purity: float = 0.9,
    min_support: int = 1,
    *,
    positive: Label | None = None,
    max_rules: int | None = None,
    merge: bool = True,
    feature_names: Sequence[str] | None = None,
    class_names: ClassNames = None,
    progress: Progress = False,
) -> RuleSet:
    """The branches of a scikit-learn tree or forest whose leaves one class dominates.

    A leaf counts if at least the share `min_purity` of its rows of `X` are of one class, or of
    `positive` if that is given. With `merge`, neighbouring leaves of one class become one rule.
    A branch needs `min_support` rows. The rule that finds the most new rows comes first, and a
    forest's branch that finds none is left out.
    """
    structures = trees_of(fitted_tree)
    if not 0 <= min_purity <= 1:
        raise ValueError(f"min_purity is a share from 0 to 1, not {min_purity}")
    if min_support < 1 or (max_rules is not None and max_rules < 1):
        raise ValueError("min_support and max_rules are whole numbers from 1")
    given = model_columns(fitted_tree, X, feature_names)
    sample = Sample.for_model(fitted_tree, given, y)
    target, names = sample.target, named_classes(sample.target, class_names)
    if target.is_regression:
        raise ValueError(
            "rules pick out a class, and this is a regression tree; `draw_tree` shows it"
        )
    if positive is not None:
        target = replace(target, positive=target.classes[target.encode([positive])[0]])

    branches = []
    with track(progress, "Reading trees", len(structures)) as advance:
        for number, structure in enumerate(structures):
            tree = Tree(structure, sample)
            for node, code in _pure_nodes(tree, min_purity, target.positive_code, merge):
                rows = tree.rows(node)
                if len(rows) >= min_support:
                    branches.append(Branch(number, node, code, rows[sample.labels[rows] == code]))
            advance(1)
    chosen = list(islice(_most_new_first(branches, len(sample.labels)), max_rules))

    paths = {}
    for number in sorted({branch.tree for branch in chosen}):
        tree = Tree(structures[number], sample)  # built again: all of them would not fit in memory
        for place, branch in enumerate(chosen):
            if branch.tree == number:
                paths[place] = simplified(tree.path(branch.node))
    rules = [Rule(paths[place], target.classes[b.code]) for place, b in enumerate(chosen)]
    found = RuleSet.measure(
        merged(rules) if merge else rules,
        sample.schema,
        target,
        sample.parsed,
        sample.labels,
        held_out=False,
    )
    return replace(
        found,
        sources=find_sources(given, sample.schema, found),
        positions=tuple(given.columns),
        class_names=names,
    )


def _pure_nodes(
    tree: Tree, min_purity: float, only: int | None, merge: bool
) -> list[tuple[int, int]]:
    """The pure leaves or, with `merge`, the highest nodes with nothing else below, and classes."""
    counts = tree.counts
    codes = counts.argmax(1) if only is None else np.full(len(counts), only)
    hits = counts[np.arange(len(counts)), codes]
    pure = (tree.left == LEAF) & (hits > 0) & (hits / counts.sum(1).clip(1) >= min_purity)
    codes = np.where(pure, codes, IMPURE)
    if merge:
        for node in np.flatnonzero(tree.left != LEAF)[::-1]:  # children come after their parents
            left, right = tree.left[node], tree.right[node]
            if codes[left] == codes[right]:
                codes[node] = codes[left]
                codes[left] = codes[right] = IMPURE
    return [(int(node), int(codes[node])) for node in np.flatnonzero(codes != IMPURE)]


def _most_new_first(branches: list[Branch], rows: int) -> Iterator[Branch]:
    """Greedy cover. What a branch adds only falls, so a stale count is an upper bound."""
    free = np.ones(rows, bool)
    queue = [(-len(branch.hits), place) for place, branch in enumerate(branches)]
    heapq.heapify(queue)
    while queue:
        bound, place = heapq.heappop(queue)
        new = int(np.count_nonzero(free[branches[place].hits]))
        if new == -bound:
            free[branches[place].hits] = False
            yield branches[place]
        elif new:
            heapq.heappush(queue, (-new, place))
