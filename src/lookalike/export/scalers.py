"""scikit-learn's scalers, where a pipeline has them ahead of an estimator."""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

from lookalike.export.graph import DOUBLE, Value


@dataclass(frozen=True)
class Scalers:
    """Fitted scalers in turn, on float64 rows. Float32 ones each round in a way of their own."""

    steps: tuple[Any, ...] = ()

    def __post_init__(self) -> None:
        for step in self.steps:
            if type(step) not in (StandardScaler, RobustScaler, MinMaxScaler, MaxAbsScaler):
                raise ValueError(
                    f"a pipeline's {type(step).__name__} cannot be exported, only the standard, "
                    "robust, min-max and max-abs scalers. For mixed columns, use `lookalike.fit`."
                )

    def nodes(self, rows: Value) -> Value:
        return reduce(_scaled, self.steps, rows)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return reduce(lambda some, step: np.asarray(step.transform(some)), self.steps, rows)

    def undone(self, rows: np.ndarray) -> np.ndarray:
        return reduce(lambda some, step: step.inverse_transform(some), self.steps[::-1], rows)


def _scaled(rows: Value, scaler: Any) -> Value:
    """The operations of `scaler.transform`, in its order."""
    if isinstance(scaler, MinMaxScaler):
        rows = rows * scaler.scale_.astype(DOUBLE) + scaler.min_.astype(DOUBLE)
    else:
        has_mean = getattr(scaler, "with_mean", False)
        centre = scaler.mean_ if has_mean else getattr(scaler, "center_", None)
        rows = rows if centre is None else rows - centre.astype(DOUBLE)
        rows = rows if scaler.scale_ is None else rows / scaler.scale_.astype(DOUBLE)
    low, high = getattr(scaler, "feature_range", (-1, 1))
    return rows.at_least(low).at_most(high) if getattr(scaler, "clip", False) else rows
