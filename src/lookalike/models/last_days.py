"""A jump of the target in the last days of a table, which later rows must not inherit.

A model gives every later date the effect of its last one. That is right for a trend. But a burst
of fraud passes, and the newest labels are often not in yet. So after a jump, later dates count as
one from just before it.
"""

import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from lookalike.models.backend import Training
from lookalike.tables.codes import Code, Curve, interpolate, locate, quantities
from lookalike.tables.event_times import event_times
from lookalike.tables.names import quoted

BLOCKS = 8  # of equally many rows, in order of time: the last is judged by a line through the rest
FEWEST_ROWS = 20  # in a block
LEAST_SHARE = 1 / 2000  # of all rows in a block
SURPRISE = 3.5  # standard deviations, for two classes or a quantity
STEP_BACK = 2.5  # blocks from the end, since a model blurs the start of a jump


class Jump(NamedTuple):
    """In epoch seconds: dates after `last` count as `calm`."""

    last: float
    calm: float

    def __call__(self, seconds: np.ndarray) -> np.ndarray:
        return np.where(seconds > self.last, self.calm, seconds)


def find_jumps(training: Training) -> dict[str, Jump]:
    """By the name of the date column."""
    jumps = {
        name: _jump(training.features[name], training) for name in event_times(training.features)
    }
    return {name: jump for name, jump in jumps.items() if jump}


def warn_of_jumps(training: Training) -> None:
    for name, jump in find_jumps(training).items():
        warnings.warn(
            f"{quoted(training.target.name)} jumps in the last rows by {quoted(name)}. That may "
            f"not last, so later rows are scored as if their date were about "
            f"{np.datetime64(int(jump.calm), 's').astype('M8[D]')}.",
            stacklevel=3,
        )


def calmed(code: Code, jumps: dict[str, Jump]) -> Code:
    """A date's curve with a knot for the later dates. Other codes stay as they are."""
    if not isinstance(code, Curve) or code.period or code.column not in jumps:
        return code
    last, calm = jumps[code.column]
    knots = np.union1d(code.knots, [last, last + 1])
    places = np.r_[knots[:-1], calm, np.nan]
    return replace(code, knots=knots, table=interpolate(code.table, *locate(places, code.knots)))


def _jump(column: pl.Series, training: Training) -> Jump | None:
    seconds = quantities(column)
    # A table may be sorted by its target, so the rows of one date are shuffled.
    order = np.random.default_rng(0).permutation(len(seconds))
    order = order[np.argsort(seconds[order], kind="stable")][: column.count()]
    y, classes = training.y[order], len(training.target.classes)
    sizes = (len(y) / BLOCKS * 2 ** -np.arange(0, 16, 0.5)).astype(int)
    sizes = sizes[sizes >= max(FEWEST_ROWS, LEAST_SHARE * len(y))]
    surprises = [_surprise(y[-BLOCKS * size :].reshape(BLOCKS, size), classes) for size in sizes]
    # Each further class is another chance of a false alarm.
    if max(surprises, default=0) ** 2 < SURPRISE**2 + 2 * np.log(max(classes - 1, 1)):
        return None
    last, calm = seconds[order[[-1, -int(STEP_BACK * sizes[np.argmax(surprises)])]]]
    return Jump(float(last), float(calm)) if calm < last else None


def _surprise(blocks: np.ndarray, classes: int) -> float:
    """How far the last block's mean, or its share of some class, lies from the others' line.

    The unit is the others' own scatter about the line, and at least what chance alone gives.
    """
    size = blocks.shape[1]
    if classes:
        means = np.array([np.bincount(block, minlength=classes) for block in blocks]) / size
        variance = means.mean(0) * (1 - means.mean(0)) + 1 / size  # a few rare rows prove nothing
    else:
        means, variance = blocks.mean(1, keepdims=True), blocks.var(1).mean()
    design = np.vander(np.arange(BLOCKS), 2)
    weights = design @ np.linalg.pinv(design[:-1])
    errors = means - weights @ means[:-1]
    scatter = np.maximum((errors[:-1] ** 2).sum(0) / (BLOCKS - 3), variance / size)
    deviations = np.sqrt(scatter * (1 + weights[-1] @ weights[-1]))
    rounding = 1e-9 * np.abs(means).max() or 1  # all that a constant target scatters by
    return float(np.max(np.abs(errors[-1]) / np.maximum(deviations, rounding)))
