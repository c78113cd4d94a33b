"""The shortest threshold between two values."""

import math
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal

import numpy as np
import polars as pl

from lookalike.rules.conditions import Condition

_CALENDAR = (("Y", 1), ("M", 1), ("D", 1), ("h", 1), ("m", 10), ("m", 1), ("s", 1))


def ordered_values(column: pl.Series) -> np.ndarray:
    """A parsed number or date column as float64, with NaN for gaps. Dates are whole seconds."""
    if column.dtype.is_temporal():
        column = column.dt.epoch("us") // 1_000_000
    return column.cast(pl.Float64).to_numpy()


def split_between(
    column: str, kind: str, low: float, high: float, or_missing: bool = False
) -> Condition:
    """The shortest condition that values up to `low` pass, and values from `high` fail."""
    if kind == "date" or (kind == "time" and int(low) < int(high)):
        return Condition(column, kind, "<", _roundest_moment(int(low), int(high)), or_missing)
    threshold = shortest_number(low, high)
    return Condition(column, kind, "<" if threshold == high else "<=", threshold, or_missing)


def shortest_number(low: float, high: float) -> float:
    """The number of [low, high] that ends soonest; of several, the nearest to the middle."""
    if low <= 0 <= high:
        return 0.0
    if math.isinf(low) or math.isinf(high):
        return float(high if math.isinf(low) else low)
    # Rounding to a float keeps order, so what lies between these decimals stays between.
    start, end = Decimal(repr(float(low))), Decimal(repr(float(high)))
    step = Decimal(10) ** max(start.adjusted(), end.adjusted())
    while True:
        first = (start / step).to_integral_value(ROUND_CEILING)
        last = (end / step).to_integral_value(ROUND_FLOOR)
        if first <= last:
            middle = ((start + end) / 2 / step - Decimal("0.5")).to_integral_value(ROUND_CEILING)
            return float(min(max(middle, first), last) * step)
        step /= 10


def _roundest_moment(low: int, high: int) -> int:
    """The start of a year, or else of a month, a day and so on, in (low, high]."""
    for unit, count in _CALENDAR:
        ticks = np.array([low, high], "M8[s]").astype(f"M8[{count}{unit}]")
        if ticks[0] < ticks[1]:
            break
    middle = ticks[1] - (ticks[1] - ticks[0]) // 2
    return int(middle.astype("M8[s]").astype(np.int64))
