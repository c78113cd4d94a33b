"""A fitted scikit-learn tree beside the rows that it is applied to."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from lookalike.rules.conditions import Condition, condition_kinds
from lookalike.rules.ruleset import is_unnamed
from lookalike.rules.thresholds import ordered_values, split_between
from lookalike.tables import Schema, Table, Target, as_frame, require_columns
from lookalike.tables.frames import as_column

ClassNames = Sequence[str] | Mapping[Any, str] | None

LEAF = -1
FEW_LEVELS = 2  # a branch with more is shown as "not" the other one's, if those are fewer
MOST_SPARSE_CELLS = 200_000_000
UNSEEN_SIDE = 1e-3  # how far, relatively, a shown threshold may move where no row holds it back


@dataclass(frozen=True, eq=False)
class Sample:
    """Labelled rows: as the user knows them, and as the float32 numbers that a tree compares."""

    schema: Schema
    parsed: pl.DataFrame
    coded: np.ndarray
    target: Target
    labels: np.ndarray  # class codes, or quantities

    @cached_property
    def kinds(self) -> dict[str, str]:
        return condition_kinds(self.schema)

    @cached_property
    def ordered(self) -> dict[str, np.ndarray]:
        """The numbers and dates, with NaN for gaps."""
        return {c.name: ordered_values(c) for c in self.parsed if c.dtype != pl.String}

    @classmethod
    def for_model(
        cls,
        model: Any,
        given: pl.DataFrame,
        y: Any,
    ) -> Self:
        """The rows of a fitted tree or forest, from its `model_columns`."""
        schema = Schema(dict.fromkeys(given.columns, "number"))
        parsed = schema.parse(given)
        y = as_column(y if np.ndim(y) == 1 else np.squeeze(y, 1), _name_of(y))
        if len(y) != len(parsed) or not len(y):
            raise ValueError(f"there are {len(parsed):,} rows and {len(y):,} labels")
        target = _model_target(model, y)
        return cls(schema, parsed, as_coded(parsed), target, target.encode(y))


def model_columns(model: Any, X: Table, names: Sequence[str] | None = None) -> pl.DataFrame:
    """A model's columns, in its order, found by name where both sides have names."""
    if hasattr(X, "toarray"):
        if math.prod(X.shape) > MOST_SPARSE_CELLS:
            raise ValueError(
                f"sparse rows are made dense, up to {MOST_SPARSE_CELLS:,} cells: pass fewer"
            )
        X = X.toarray()
    frame = as_frame(X)
    fitted = list(getattr(model, "feature_names_in_", ()))
    if fitted and not is_unnamed(frame):
        require_columns(frame.columns, fitted)
        frame = pl.DataFrame([frame[name] for name in fitted])
    if frame.width != model.n_features_in_:
        raise ValueError(f"the tree takes {model.n_features_in_} columns, not {frame.width}")
    names = [str(name) for name in (fitted or frame.columns if names is None else names)]
    if len(set(names)) != len(names) or len(names) != frame.width:
        raise ValueError(f"feature_names has to be {frame.width} different names")
    return pl.DataFrame(dict(zip(names, frame, strict=True)))


def as_coded(parsed: pl.DataFrame) -> np.ndarray:
    return np.ascontiguousarray(parsed.to_numpy(), np.float32)


def _name_of(y: Any) -> str:
    return str(getattr(y, "name", None) or "target")


def _model_target(model: Any, y: pl.Series) -> Target:
    if not hasattr(model, "classes_"):
        return Target(y.name, "regression")
    classes = model.classes_
    if len(classes) < 2:
        raise ValueError("the tree was fitted on one class only")
    # A tree out of a forest knows its classes only as 0.0, 1.0 and so on.
    coded = classes.dtype == float and np.array_equal(classes, range(y.n_unique()))
    target = Target.infer(y if coded else as_column(classes, y.name), "classification")
    return replace(target, positive=None)


def named_classes(target: Target, names: ClassNames) -> tuple[str, ...]:
    """A name for each class, in order, or none at all."""
    if names is None:
        return ()
    if isinstance(names, Mapping):
        names = [names.get(label, str(label)) for label in target.classes]
    if len(set(names)) != len(names) or len(names) != len(target.classes):
        raise ValueError(f"class_names has to be {len(target.classes)} different names")
    return tuple(map(str, names))


def trees_of(model: Any) -> list[Any]:
    """The `Tree` structures of a fitted scikit-learn tree or forest."""
    forest = hasattr(model, "estimators_") and hasattr(model, "decision_path")
    members = model.estimators_ if forest else [model]
    if not all(hasattr(member, "tree_") for member in members):
        raise TypeError(
            "expected a fitted scikit-learn decision tree, random forest or extra trees, "
            f"not {'an unfitted or other ' * hasattr(model, 'fit')}{type(model).__name__}"
        )
    if model.n_outputs_ != 1:
        raise ValueError(f"the tree predicts {model.n_outputs_} targets, and only one can be shown")
    return [member.tree_ for member in members]


class Tree:
    """Which rows reach each node, and by what conditions. Node 0 is the root."""

    def __init__(self, structure: Any, sample: Sample, codes: np.ndarray | None = None) -> None:
        """`codes` are the classes that the tree knows, if it was not fitted on all."""
        self.sample, self._codes = sample, codes
        self.left, self.right = structure.children_left, structure.children_right
        self._structure = structure
        self._paths = structure.decision_path(sample.coded).tocsc()
        self._branches: dict[int, tuple[Condition, Condition]] = {}
        splits = np.flatnonzero(self.left != LEAF)
        self.parent = np.full(len(self.left), LEAF)
        self.parent[self.left[splits]] = self.parent[self.right[splits]] = splits

    def rows(self, node: int) -> np.ndarray:
        return self._paths.indices[self._paths.indptr[node] : self._paths.indptr[node + 1]]

    def children(self, node: int) -> tuple[int, ...]:
        return () if self.left[node] == LEAF else (int(self.left[node]), int(self.right[node]))

    @cached_property
    def counts(self) -> np.ndarray:
        """(nodes, classes) of rows, each counted once whatever weights the tree was fitted with."""
        nodes = np.repeat(np.arange(len(self.left)), np.diff(self._paths.indptr))
        classes = len(self.sample.target.classes)
        keys = nodes * classes + self.sample.labels[self._paths.indices]
        return np.bincount(keys, minlength=len(self.left) * classes).reshape(-1, classes)

    def predicted(self, node: int) -> Any:
        """The tree's own answer at a node: a class's code, or a quantity."""
        value = self._structure.value[node, 0]
        if self.sample.target.is_regression:
            return float(value[0])
        return int(value.argmax() if self._codes is None else self._codes[value.argmax()])

    def column(self, node: int) -> pl.Series:
        """The whole column that a node splits."""
        return self.sample.parsed.to_series(self._structure.feature[node])

    def nodes_passed(self, coded_row: np.ndarray) -> list[int]:
        return self._structure.decision_path(coded_row[None]).indices.tolist()

    def path(self, node: int) -> list[Condition]:
        """The exact conditions from the root to a node, each with its short form."""
        conditions = []
        while (parent := self.parent[node]) != LEAF:
            if parent not in self._branches:
                left, right = self.shown(parent)
                exact = self._exact(parent)
                self._branches[parent] = (
                    replace(exact, shown=left),
                    replace(exact.opposite(), shown=right),
                )
            conditions.append(self._branches[parent][int(node == self.right[parent])])
            node = parent
        return conditions[::-1]

    def _exact(self, node: int) -> Condition:
        """The left branch, for float64 values, which the tree rounds to float32 first."""
        name, threshold = self.column(node).name, float(self._structure.threshold[node])
        if np.isinf(threshold):
            return Condition(name, "number", "present")
        below = np.float32(threshold)
        if float(below) > threshold:
            below = np.nextafter(below, np.float32(-np.inf))
        # Values up to halfway to the next float32 round to `below`; a tie goes to the even one.
        halfway = (float(below) + float(np.nextafter(below, np.float32(np.inf)))) / 2
        op = "<=" if np.float32(halfway) == below else "<"
        return Condition(
            name, "number", op, halfway, bool(self._structure.missing_go_to_left[node])
        )

    def shown(self, node: int) -> tuple[Condition, Condition]:
        """The shortest conditions that part the node's rows as the tree does."""
        column, sides = self.column(node), [self.rows(child) for child in self.children(node)]
        name, kind = column.name, self.sample.kinds[column.name]
        left: Any
        right: Any
        if kind == "category":
            values = [column.gather(rows) for rows in sides]
            left, right = (side.drop_nulls().unique().sort() for side in values)
            gaps = [side.has_nulls() for side in values]
        else:
            numbers = [self.sample.ordered[name][rows] for rows in sides]
            left, right = (side[~np.isnan(side)] for side in numbers)
            gaps = [bool(np.isnan(side).any()) for side in numbers]
        if np.isinf(self._structure.threshold[node]):
            split = Condition(name, kind, "present")
        elif not len(left) or not len(right):
            split = self._near_exact(node)
            split = replace(split, or_missing=split.or_missing and any(gaps))
        elif kind != "category":
            split = split_between(name, kind, left.max(), right.min(), gaps[0])
        elif max(len(left), len(right)) <= FEW_LEVELS:
            split = Condition(name, kind, "in", tuple(left), gaps[0])
            return split, Condition(name, kind, "in", tuple(right), gaps[1])
        elif len(left) <= len(right):
            split = Condition(name, kind, "in", tuple(left), gaps[0])
        else:
            split = Condition(name, kind, "not in", tuple(right), gaps[0])
        return split, split.opposite(any(gaps))

    def _near_exact(self, node: int) -> Condition:
        """For a node whose values all go one way, as those that the tree never saw may."""
        exact, column = self._exact(node), self.column(node)
        passes = exact.test(column)
        margin = max(abs(exact.value) * UNSEEN_SIDE, float(np.finfo(np.float32).tiny))
        low = np.nanmax(ordered_values(column.filter(passes)), initial=exact.value - margin)
        high = np.nanmin(ordered_values(column.filter(~passes)), initial=exact.value + margin)
        return split_between(exact.column, "number", low, high, exact.or_missing)
