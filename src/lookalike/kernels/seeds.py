"""Picking a query's *seeds*: the k or so least of many values, without sorting and with no branch.

Values fall into 2k or more sets by their place, and each set keeps its least. At least k values
are no higher than the k-th of those, and seldom many more. Offered first, they spare a list most
of the k·ln(values / k) changes that it would see otherwise.
"""

import numpy as np

from lookalike.kernels.candidates import GLANCE
from lookalike.kernels.collect import Sink
from lookalike.kernels.jit import step, vector_step
from lookalike.kernels.vectors import (
    Pointer,
    Value,
    Variable,
    constant,
    loop,
    minimum,
    select,
)

_MOST = 128
SETS_ROOM = 2 * _MOST + GLANCE


@step
def needs_seeds(sink: Sink, query: int) -> bool:
    return bool(sink.limits[query] == np.inf and 0 < sink.k < _MOST)


@step
def open_sets(sink: Sink, least: np.ndarray) -> int:
    """Returns the number of sets, a power of two."""
    sets = 2 * GLANCE
    while sets < 2 * sink.k:
        sets *= 2
    for at in range(sets + GLANCE):
        least[at] = np.inf
    return sets


def lower(least: Pointer, at: Value, values: Pointer, first: Value) -> None:
    """Take the 16 values from `first` into the sets from `at`."""
    lesser = minimum((values + first).load(GLANCE), (least + at).load(GLANCE))
    (least + at).store(lesser + 0.0)  # left as it is, this becomes a masked store, which is slow


_lower_sets = vector_step(lower)


@step
def seed_bar(sink: Sink, query: int, least: np.ndarray, sets: int) -> float:
    _put_first(least, sets, sink.k + (sink.own_rows[query] >= 0))
    return least[0]


@step
def seed_bar_of(sink: Sink, query: int, values: np.ndarray, count: int, least: np.ndarray) -> float:
    """All three steps, for values in one run that is filled up with NaN or infinity."""
    sets = open_sets(sink, least)
    for first in range(0, count, GLANCE):
        _lower_sets(least, first & sets - 1, values, first)
    return seed_bar(sink, query, least, sets)


@vector_step
def _put_first(values: Pointer, count: Value, rank: Value) -> None:
    """Write the value of this rank over the first."""
    found = Variable(constant(np.inf, values.element, GLANCE))
    for first in loop(0, count, GLANCE):
        some = (values + first).load(GLANCE)
        under = Variable(constant(0, some.whole, GLANCE))
        for at in loop(0, count):
            under.value -= (values[at] <= some).to(some.whole)
        found.value = minimum(select(under.value >= rank.to(some.whole), some, np.inf), found.value)
    values[0] = found.value.fold(minimum)
