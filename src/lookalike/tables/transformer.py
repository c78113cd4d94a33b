"""The encoder as a scikit-learn transformer."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.validation import check_is_fitted

from lookalike.tables.codes import Lookup
from lookalike.tables.encoding import Encoder, require_features
from lookalike.tables.frames import Table, as_column
from lookalike.tables.learning import learn_distance
from lookalike.tables.names import require_columns
from lookalike.tables.schema import Schema, read_for_schema
from lookalike.tables.target import Target


class TableEncoder(TransformerMixin, BaseEstimator):
    """Turn a table of numbers, categories, dates and gaps into coordinates for Euclidean search.

    Without `y`, every column is put on a common, robust scale. With `y`, the distance is learned,
    so that rows with like targets lie close. Identifiers never enter the coordinates.

    Args:
        ignore: Columns to leave out.
        kinds: Overrides of the inferred column kinds, such as {"zip": "category"}.
        task: "auto", "classification" or "regression", or None to scale only, even given `y`.
        random_state: The seed of the learning.
    """

    def __init__(
        self,
        ignore: str | Iterable[str] = (),
        kinds: dict[str, str] | None = None,
        task: str | None = "auto",
        random_state: Any = 0,
    ) -> None:
        self.ignore = ignore
        self.kinds = kinds
        self.task = task
        self.random_state = random_state

    def fit(self, X: Table, y: Any = None) -> Self:
        """`y` is the labels or quantities, or the name of their column in `X`."""
        self.fit_transform(X, y)
        return self

    def fit_transform(self, X: Table, y: Any = None) -> np.ndarray:
        """Fit, and give the rows' coordinates.

        As in scikit-learn's `TargetEncoder`, a row's own label is kept out of its coordinates.
        So for categories with many levels they differ from those of `transform`.
        """
        ignore = [self.ignore] if isinstance(self.ignore, str) else list(self.ignore)
        frame = read_for_schema(_checked(X), ignore, self.kinds)
        # A target that is still among the columns would be learned from itself.
        name = y if isinstance(y, str) else getattr(y, "name", None)
        if isinstance(y, str):
            require_columns(frame.columns, [y])
            y = frame[y]
        ignore += [column for column in frame.columns if column == name]
        self.schema_ = Schema.infer(frame, ignore, self.kinds)
        self.n_features_in_ = frame.width
        self.feature_names_in_ = np.array(frame.columns, object)
        features = self.schema_.parse(frame)
        require_features(features, self.schema_)
        if y is None or self.task is None:
            self.encoder_ = Encoder.fit(features, self.schema_)
            return self.encoder_.transform(features)
        labels = as_column(y if hasattr(y, "name") else _one_column(y), "y")
        if len(labels) != len(frame):
            raise ValueError(f"X has {len(frame):,} rows, and y has {len(labels):,}")
        target = Target.infer(labels, self.task)
        seed = check_random_state(self.random_state).randint(2**31)
        learned = learn_distance(features, target, target.encode(labels), seed=seed)
        self.encoder_ = learned.encoder
        return learned.coordinates(np.arange(len(frame)))

    def transform(self, X: Table) -> np.ndarray:
        """The coordinates of a table's rows. Columns are matched by name, an array's by place."""
        check_is_fitted(self)
        frame = self.schema_.read(_checked(X))
        if isinstance(X, np.ndarray):
            if frame.width != self.n_features_in_:
                raise ValueError(
                    f"X has {frame.width} features, but TableEncoder is expecting "
                    f"{self.n_features_in_} features as input"
                )
            frame = pl.DataFrame(list(map(pl.Series.alias, frame, self.feature_names_in_)))
        return self.encoder_.transform(self.schema_.parse(frame))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Learned coordinates are numbered. Scaled ones bear their column's name."""
        check_is_fitted(self)
        if self.encoder_.learned:
            return np.array([f"learned_{n}" for n in range(self.encoder_.width)], object)
        names = []
        for code in self.encoder_.codes:
            ends = [f"_{number}" for number in range(code.table.shape[1])]
            if not isinstance(code, Lookup):
                ends = ["", "_missing"][: len(ends)]
            elif len(code.levels) <= len(ends):
                ends = [f"_{level}" for level in (*code.levels, "missing")][: len(ends)]
            names += [code.column + end for end in ends]
        return np.array(names, object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        tags.transformer_tags.preserves_dtype = []
        return tags


def _checked(X: Table) -> Table:
    """Arrays get scikit-learn's own checks, which also refuse sparse ones."""
    if isinstance(X, np.ndarray) or sparse.issparse(X):
        return check_array(X, dtype=None, ensure_all_finite=False)
    return X


def _one_column(y: Any) -> np.ndarray:
    array = np.asarray(y)
    if array.ndim != 1 and array.shape[1:] != (1,):
        raise ValueError(f"y is one column of labels or quantities, not of shape {array.shape}")
    return array.ravel()
