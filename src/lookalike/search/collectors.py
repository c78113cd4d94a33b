"""What a search keeps: the nearest k rows of each query, or all within a radius."""

import threading
from collections.abc import Callable
from typing import Protocol

import numpy as np

from lookalike.kernels.collect import NO_ROW, SORTED_UP_TO, Sink, deal, sort_stretches
from lookalike.search.inputs import check_result_size
from lookalike.search.threads import Task, in_pieces

Selection = slice | np.ndarray  # of queries

_UNUSED = np.empty(0, np.int64)


class Collector(Protocol):
    k: int  # about how many rows a query keeps
    limits: np.ndarray

    def fill(self, selection: Selection, alone: bool, find: Callable[[Sink], Task]) -> Task:
        """Let `find` offer rows to these queries. Unless `alone`, other threads do so too."""


def merge_nearest(
    distances: list[np.ndarray], rows: list[np.ndarray], k: int
) -> tuple[np.ndarray, np.ndarray]:
    """The first k by (distance, row number) of several answers to the same queries."""
    all_distances, all_rows = np.concatenate(distances, 1), np.concatenate(rows, 1)
    first = np.arange(len(all_rows))[:, None], np.lexsort((all_rows, all_distances))[:, :k]
    return all_distances[first], all_rows[first]


class Nearest:
    def __init__(self, k: int, own_rows: np.ndarray) -> None:
        check_result_size(len(own_rows) * k)
        self.k, self.own_rows = k, own_rows
        self.limits = np.empty(len(own_rows))
        self.limits.fill(np.inf)
        self.distances, self.rows = self._empty(len(own_rows))
        self._lock = threading.Lock()

    def _empty(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        distances, rows = np.empty((count, self.k)), np.empty((count, self.k), np.int64)
        distances.fill(np.inf)
        rows.fill(NO_ROW)
        return distances, rows

    def fill(self, selection: Selection, alone: bool, find: Callable[[Sink], Task]) -> Task:
        limits = self.limits[selection]
        in_place = alone and isinstance(selection, slice)
        if in_place:
            distances, rows = self.distances[selection], self.rows[selection]
        else:
            limits, (distances, rows) = limits.copy(), self._empty(len(limits))
        own_rows = self.own_rows[selection]
        yield from find(
            Sink(self.k, limits, distances.ravel(), rows.ravel(), own_rows, _UNUSED, _UNUSED)
        )
        if not in_place:
            self._merge(selection, distances, rows)

    def _merge(self, selection: Selection, distances: np.ndarray, rows: np.ndarray) -> None:
        with self._lock:
            distances, rows = merge_nearest(
                [distances, self.distances[selection]], [rows, self.rows[selection]], self.k
            )
            self.limits[selection] = np.minimum(self.limits[selection], distances[:, -1])
            way = 1 if self.k <= SORTED_UP_TO else -1  # a descending list is a max-heap
            self.distances[selection], self.rows[selection] = distances[:, ::way], rows[:, ::way]

    def start_over_if_short(self, selection: slice) -> np.ndarray:
        """Empty those of the queries that have fewer than k rows, and return their numbers."""
        worst = self.rows[selection, -1 if self.k <= SORTED_UP_TO else 0]
        short = np.flatnonzero(worst == NO_ROW) + selection.start
        self.distances[short], self.rows[short], self.limits[short] = np.inf, NO_ROW, np.inf
        return short

    def result(self) -> tuple[np.ndarray, np.ndarray]:
        if self.k > SORTED_UP_TO:
            _sort(self.distances.ravel(), self.rows.ravel(), np.arange(len(self.rows) + 1) * self.k)
        if self.rows.size and self.rows[:, -1].max() == NO_ROW:
            raise ValueError("the index is damaged: some of its rows cannot be found")
        return self.distances, self.rows


class Within:
    k = 30
    _LEAST_ROOM = 2**19  # entries; pages that stay untouched cost nothing

    def __init__(self, radii: np.ndarray, own_rows: np.ndarray) -> None:
        self.limits, self.own_rows = radii, own_rows
        self._found: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
        self._most_each = 0.0

    def fill(self, selection: Selection, alone: bool, find: Callable[[Sink], Task]) -> Task:
        limits, own_rows = self.limits[selection], self.own_rows[selection]
        room = max(self._LEAST_ROOM, int(2 * self._most_each * len(limits)))
        counted = False
        while True:
            distances, (rows, owners) = np.empty(room), np.empty((2, room), np.int64)
            tally = np.zeros(1, np.int64)
            for done in find(Sink(0, limits, distances, rows, own_rows, owners, tally)):
                check_result_size(int(tally[0]))
                yield 0 if counted else done
            count = int(tally[0])
            check_result_size(count + sum(len(found[0]) for found in self._found))
            self._most_each = max(self._most_each, count / len(limits))
            if count <= room:
                break
            room, counted = count, True
        owners = owners[:count]
        queries = owners + selection.start if isinstance(selection, slice) else selection[owners]
        self._found.append((queries, distances[:count].copy(), rows[:count].copy()))

    def result(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Distances and rows, and the offset at which each query's start."""
        offsets = np.zeros(len(self.limits) + 1, np.int64)
        for queries, _, _ in self._found:
            np.add.at(offsets, queries + 1, 1)
        np.cumsum(offsets, out=offsets)
        distances, rows, ends = (
            np.empty(offsets[-1]),
            np.empty(offsets[-1], np.int64),
            offsets.copy(),
        )
        while self._found:
            deal(*self._found.pop(), ends, distances, rows)
        _sort(distances, rows, offsets)
        return distances, rows, offsets


def _sort(distances: np.ndarray, rows: np.ndarray, offsets: np.ndarray) -> None:
    count = len(offsets) - 1
    in_pieces(
        count,
        50e-9 * (1 + len(rows) / max(count, 1)),
        lambda start, stop: sort_stretches(distances, rows, offsets[start : stop + 1]),
    )
