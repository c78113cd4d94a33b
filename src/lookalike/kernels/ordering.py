"""The order of every answer, by (distance, row number), and sorting by it.

Which of two entries comes first is a coin toss, so nothing here branches on it.
"""

from typing import NamedTuple

import numpy as np

from lookalike.kernels.jit import jit, step, vector_step
from lookalike.kernels.vectors import (
    F64,
    I64,
    Pointer,
    Value,
    Variable,
    constant,
    loop,
    opaque,
    select,
)

NO_ROW = np.iinfo(np.int64).max  # at an infinite distance, it marks a free place
LANES = 4  # `insert` takes lists whose length is a multiple of this
_RUN = 16  # entries that are sorted by insertion before any merging


class Entries(NamedTuple):
    distances: np.ndarray  # never NaN or −0
    rows: np.ndarray


def new_entries(count: int) -> Entries:
    return Entries(np.empty(count), np.empty(count, np.int64))


def sorting_room(count: int) -> Entries:
    """What `sort` needs for this many entries."""
    return new_entries(2 * (count + _RUN))


@step
def before(distance: float, row: int, other: float, other_row: int) -> bool:
    """In integers, which compare in a third of the time."""
    return bool(_rank(distance) - (row < other_row) < _rank(other))


@step
def _rank(distance: float) -> np.int64:
    bits = np.float64(distance).view(np.int64)
    return bits ^ ((bits >> 63) & 0x7FFFFFFFFFFFFFFF)


@vector_step
def insert(
    distances: Pointer, rows: Pointer, first: Value, length: Value, distance: Value, row: Value
) -> None:
    """Put an entry into the sorted list at `first`. The last one falls off."""

    def precedes(others: Value, other_rows: Value) -> Value:
        return (distance < others) | (distance.equals(others) & (row < other_rows))

    lists, entry = (distances, rows), (distance, row)
    earlier = [Variable(constant(-np.inf, F64, LANES)), Variable(constant(-1, I64, LANES))]
    for at in loop(first, first + length, LANES):
        old, shifted = [(values + at).load(LANES) for values in lists], []
        for last, own in zip(earlier, old, strict=True):
            shifted.append(last.value.shuffle(range(LANES - 1, 2 * LANES - 1), own))
            last.value = own
        changes, moves = precedes(*old), precedes(*shifted)
        for values, new, own, moved in zip(lists, entry, old, shifted, strict=True):
            (values + at).store(select(moves, moved, select(changes, new, own)))


@step
def clear(entries: Entries, start: int, stop: int) -> None:
    for at in range(start, stop):
        entries.distances[np.uint64(at)], entries.rows[np.uint64(at)] = np.inf, NO_ROW


@step
def copy(entries: Entries, start: int, count: int, target: Entries, to: int) -> None:
    for at in range(count):
        target.distances[np.uint64(to + at)] = entries.distances[np.uint64(start + at)]
        target.rows[np.uint64(to + at)] = entries.rows[np.uint64(start + at)]


@jit
def sort(entries: Entries, start: int, ordered: int, count: int, room: Entries) -> None:
    """Sort `count` entries from `start`, of which the first `ordered` are so already."""
    rest, here, there = count - ordered, ordered, len(room.rows) // 2 + ordered
    clear(room, here, here + rest + -rest % _RUN)
    for at in range(rest):
        entry = entries.distances[start + ordered + at], entries.rows[start + ordered + at]
        insert(room.distances, room.rows, here + (at & -_RUN), _RUN, *entry)
    run = _RUN
    while run < rest:
        for at in range(0, rest, 2 * run):
            middle, stop = min(at + run, rest), min(at + 2 * run, rest)
            _merge(room, here + at, here + middle, here + stop, room, there + at)
        here, there, run = there, here, 2 * run
    copy(entries, start, ordered, room, here - ordered)
    _merge(room, here - ordered, here, here + rest, entries, start)


_unforeseen = vector_step(opaque)  # or the compiler turns arithmetic on it back into a branch


@step
def _merge(entries: Entries, start: int, middle: int, stop: int, target: Entries, to: int) -> None:
    """Merge the sorted stretches on either side of `middle`."""
    (distances, rows), left, right = entries, start, middle
    while left < middle and right < stop:
        a, b = np.uint64(left), np.uint64(right)
        crosses = _unforeseen(before(distances[b], rows[b], distances[a], rows[a]))
        at = np.uint64(left + ((right - left) & -crosses))
        target.distances[np.uint64(to)], target.rows[np.uint64(to)] = distances[at], rows[at]
        left, right, to = left + 1 - crosses, right + crosses, to + 1
    copy(entries, left if left < middle else right, middle - left + stop - right, target, to)


@jit
def sort_stretches(entries: Entries, offsets: np.ndarray, room: Entries) -> None:
    for at in range(len(offsets) - 1):
        sort(entries, offsets[at], np.int64(0), offsets[at + 1] - offsets[at], room)
