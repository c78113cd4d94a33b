"""From a back end's scores to calibrated probabilities and to classes."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lookalike.models.measures import ranked_counts
from lookalike.storage import Record
from lookalike.tables import Target
from lookalike.tables.codes import checked, softmax

RARE = 0.2  # a positive class with a smaller share of the rows gets a threshold of its own
FEWEST_POSITIVES = 5  # to choose that threshold from
FLOOR = 1e-12  # scores are raised to this before their logarithm is taken
POWER_PRIOR = 4.0  # precisions of the normal priors that keep few rows from bending the scores
SHIFT_PRIOR = 4.0
LEAST_POWER = 0.05  # calibration may flatten a ranking, but never reverses it
CALIBRATED_CELLS = 1_000_000  # rows × classes that are plenty to find one power
NEWTON_STEPS = 25


@dataclass(frozen=True, eq=False)
class Decision:
    """Probabilities are softmax(power · log(max(scores, FLOOR)) + shifts).

    For two classes that is Platt's scaling. With a `threshold`, the `positive` class is said
    from that probability up, and otherwise the likeliest of the other classes.
    """

    power: float
    shifts: np.ndarray
    positive: int | None = None
    threshold: float | None = None

    @classmethod
    def fit(cls, target: Target, scores: np.ndarray, y: np.ndarray) -> Self:
        """Calibrate on rows that the scores were not learned from, and choose the threshold."""
        positive = target.positive_code
        power, shifts = _calibration(np.log(np.maximum(scores, FLOOR)), y, positive)
        decision = cls(power, shifts, positive)
        if FEWEST_POSITIVES <= np.sum(y == positive) < RARE * len(y):
            chances = decision.probabilities(scores)[:, positive]
            return replace(decision, threshold=_best_threshold(chances, y == positive))
        return replace(decision, threshold=0.5) if target.task == "binary" else decision

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        return softmax(self.power * np.log(np.maximum(scores, FLOOR)) + self.shifts)

    def classes(self, probabilities: np.ndarray) -> np.ndarray:
        if self.threshold is None:
            return probabilities.argmax(1)
        ranks = probabilities.copy()
        ranks[:, self.positive] = np.where(ranks[:, self.positive] >= self.threshold, 2, -1)
        return ranks.argmax(1)

    def to_record(self) -> Record:
        meta = {"power": self.power, "threshold": self.threshold}
        return Record("decision", meta, {"shifts": self.shifts})

    @classmethod
    def from_record(cls, record: Record, target: Target) -> Self:
        shifts = checked(record.arrays["shifts"], len(target.classes))
        decision = cls(float(record.meta["power"]), shifts, target.positive_code)
        threshold = record.meta["threshold"]
        return decision if threshold is None else decision.with_threshold(threshold)

    def with_threshold(self, threshold: float) -> Self:
        if self.positive is None:
            raise ValueError("a threshold needs a positive class: name one with `positive`")
        if not 0 <= threshold <= 1:
            raise ValueError(f"a threshold is a probability from 0 to 1, not {threshold}")
        return replace(self, threshold=float(threshold))


def _calibration(logs: np.ndarray, y: np.ndarray, positive: int | None) -> tuple[float, np.ndarray]:
    """The power and the positive class's shift of least log loss, by damped Newton steps."""
    marked = (np.arange(logs.shape[1]) == positive).astype(float)
    if len(np.unique(y)) < 2:  # such rows would only teach that their class is certain
        return 1.0, 0 * marked
    every = 1 if positive is not None else logs.size // CALIBRATED_CELLS + 1
    logs, y = logs[::every], y[::every]
    terms = np.stack([logs, np.broadcast_to(marked, logs.shape)])
    observed = terms[:, np.arange(len(y)), y].sum(1)
    prior, start = np.array([POWER_PRIOR, SHIFT_PRIOR]), np.array([1.0, 0.0])
    at = start.copy()
    for _ in range(NEWTON_STEPS):
        weighted = terms * softmax(at[0] * logs + at[1] * marked)
        means = weighted.sum(2)
        curvature = np.tensordot(weighted, terms, ((1, 2), (1, 2))) - means @ means.T
        slope = means.sum(1) - observed + prior * (at - start)
        step = np.linalg.solve(curvature + np.diag(prior), slope)
        at -= step / max(1, 2 * abs(step[0]) / at[0], abs(step[1]))
        if np.abs(step).max() < 1e-6:
            break
    return max(float(at[0]), LEAST_POWER), at[1] * marked


def _best_threshold(chances: np.ndarray, positive: np.ndarray) -> float:
    """Halfway into the gap under the cut with the best F1."""
    values, hits, misses = ranked_counts(chances, positive)
    best = np.argmax(hits.cumsum() / ((hits + misses).cumsum() + hits.sum()))
    return float(values[best : best + 2].mean())
