"""What a search keeps: the nearest k rows of each query, or all within a radius."""

import math
import threading
from collections.abc import Callable
from contextlib import nullcontext
from typing import NamedTuple, Protocol

import numpy as np

from lookalike.kernels.collect import Sink, deal, hand_in, list_length, open_lists
from lookalike.kernels.ordering import Entries, new_entries, sort_stretches, sorting_room
from lookalike.search.inputs import check_result_size
from lookalike.search.threads import Task, in_pieces, uncounted

Selection = slice | np.ndarray  # of queries
Find = Callable[[Selection, Sink], Task]  # offers rows to these queries

DAMAGED = "the index is damaged: some of its rows cannot be found"

_UNUSED, _NO_ROOM = np.empty(0, np.int64), new_entries(0)
_GUESSED_FROM = 48  # k; under it, the sample's search costs more than the guess saves
_SAFETY = 2.5  # standard deviations; about one guess in fifty is then too low


class Pilot(NamedTuple):
    """A way to search a fair sample of the same rows."""

    find: Find
    fraction: float


class Collector(Protocol):
    k: int  # about how many rows a query keeps
    limits: np.ndarray

    def fill(
        self, selection: Selection, find: Find, alone: bool = True, pilot: Pilot | None = None
    ) -> Task:
        """Let `find` offer rows to these queries. Unless `alone`, other threads do so too."""


def merge_nearest(
    distances: list[np.ndarray], rows: list[np.ndarray], k: int
) -> tuple[np.ndarray, np.ndarray]:
    """The first k by (distance, row number) of several answers to the same queries."""
    all_distances, all_rows = np.concatenate(distances, 1), np.concatenate(rows, 1)
    first = np.arange(len(all_rows))[:, None], np.lexsort((all_rows, all_distances))[:, :k]
    return all_distances[first], all_rows[first]


def rank_in_sample(k: int, fraction: float) -> int:
    """A rank among a fair sample's distances that is seldom nearer than the k-th of all."""
    expected = k * fraction
    return math.ceil(expected + _SAFETY * math.sqrt(expected))


class Nearest:
    def __init__(self, k: int, own_rows: np.ndarray, limits: np.ndarray | float = np.inf) -> None:
        check_result_size(len(own_rows) * k)
        self.k, self.own_rows = k, own_rows
        self.limits, self.counts = np.empty(len(own_rows)), np.zeros(len(own_rows), np.int64)
        self.limits[:] = limits
        self._best, self._numbers = new_entries(len(own_rows) * k), np.arange(len(own_rows))
        self._lock = threading.Lock()

    def fill(
        self, selection: Selection, find: Find, alone: bool = True, pilot: Pilot | None = None
    ) -> Task:
        """Unaided, about k·ln(rows / k) rows enter a query's list on the way, and each is scored.

        So a large k is searched within a guess at the k-th distance. A guess that proves too low
        leaves its query short of rows, and that query is searched again.
        """
        queries, limits = self._numbers[selection], self.limits[selection].copy()
        if self.k < _GUESSED_FROM or limits.min() < np.inf:
            pilot = None
        if pilot:
            sample = self._sink(selection, limits, rank_in_sample(self.k, pilot.fraction))
            yield from uncounted(pilot.find(selection, sample))
        sink = self._sink(selection, limits, self.k)
        yield from find(selection, sink)
        short = np.flatnonzero(sink.counts < self.k) if pilot else _UNUSED
        if len(short):
            sink.counts[short] = 0
            yield from uncounted(self.fill(queries[short], find, alone))
        with nullcontext() if alone else self._lock:
            hand_in(sink, queries, self._best, self.counts, self.limits)

    def _sink(self, selection: Selection, limits: np.ndarray, k: int) -> Sink:
        length, counts = list_length(k), np.empty(len(limits), np.int64)
        lists = length, new_entries(len(limits) * length), counts, _UNUSED, sorting_room(length)
        sink = Sink(k, limits, self.own_rows[selection], *lists)
        open_lists(sink)
        return sink

    def untied_limits(self) -> np.ndarray:
        """Each query's last distance but one, or NaN where the last is no greater or is missing."""
        before, last = self._best.distances.reshape(-1, self.k)[:, -2:].T
        return np.where((self.counts == self.k) & (before < last), before, np.nan)

    def forget_short(self) -> np.ndarray:
        """Start over with the queries that have fewer than k rows, and say which they are."""
        short = self.counts < self.k
        self.counts[short], self.limits[short] = 0, np.inf
        return short

    def result(self) -> tuple[np.ndarray, np.ndarray]:
        if len(self.counts) and self.counts.min() < self.k:
            raise ValueError(DAMAGED)
        return self._best.distances.reshape(-1, self.k), self._best.rows.reshape(-1, self.k)


class Within:
    k = 30
    _BYTES_EACH = 48  # at the peak
    _LEAST_ROOM = 2**19  # entries; pages that stay untouched cost nothing

    def __init__(self, radii: np.ndarray, own_rows: np.ndarray) -> None:
        self.limits, self.own_rows = radii, own_rows
        self.found: list[tuple[np.ndarray, Entries]] = []
        self._kept, self._most_each = 0, 0.0

    def fill(
        self, selection: Selection, find: Find, alone: bool = True, pilot: Pilot | None = None
    ) -> Task:
        limits, own_rows = self.limits[selection], self.own_rows[selection]
        room = max(self._LEAST_ROOM, int(2 * self._most_each * len(limits)))
        counted = False
        while True:
            found, owners, tally = (
                new_entries(room),
                np.empty(room, np.int64),
                np.zeros(1, np.int64),
            )
            sink = Sink(0, limits, own_rows, room, found, tally, owners, _NO_ROOM)
            for done in find(selection, sink):
                check_result_size(self._kept + int(tally[0]), self._BYTES_EACH)
                yield 0 if counted else done
            count = int(tally[0])
            self._most_each = max(self._most_each, count / len(limits))
            if count <= room:
                break
            room, counted = count, True
        owners = owners[:count]
        queries = owners + selection.start if isinstance(selection, slice) else selection[owners]
        self.keep(queries, found.distances[:count].copy(), found.rows[:count].copy())

    def keep(self, queries: np.ndarray, distances: np.ndarray, rows: np.ndarray) -> None:
        self.found.append((queries, Entries(distances, rows)))
        self._kept += len(rows)
        check_result_size(self._kept, self._BYTES_EACH)

    def result(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Distances and rows, and the offset at which each query's start."""
        count = len(self.limits)
        offsets = np.zeros(count + 1, np.int64)
        for queries, _ in self.found:
            np.add.at(offsets, queries + 1, 1)
        np.cumsum(offsets, out=offsets)
        dealt, ends = new_entries(offsets[-1]), offsets.copy()
        while self.found:
            deal(*self.found.pop(), ends, dealt)

        def sort(start: int, stop: int) -> None:
            some = offsets[start : stop + 1]
            sort_stretches(dealt, some, sorting_room(np.diff(some).max()))

        in_pieces(count, 30e-9 * (1 + offsets[-1] / max(count, 1)), sort)
        return *dealt, offsets
