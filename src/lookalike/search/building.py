"""From rows to finders: sample them, set equal rows and far groups apart, and follow the plan."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lookalike.kernels.jit import frozen
from lookalike.kernels.twins import link_twins
from lookalike.search import planner, threads
from lookalike.search.finders.base import Finder
from lookalike.search.finders.clustered import ClusteredScan
from lookalike.search.finders.direct import Direct
from lookalike.search.finders.rough import RoughScan
from lookalike.search.finders.scan import Scan
from lookalike.search.finders.tree import TreeFinder
from lookalike.search.metrics import Metric
from lookalike.search.sampling import Sample

FINDERS: dict[str, Any] = {finder.method: finder for finder in (TreeFinder, Scan, ClusteredScan)}
UNPREPARED = {finder.method: finder for finder in (Direct, RoughScan)}
NO_TWINS = frozen(np.empty(0, np.int32))

_MOST_GROUPS = 8
_FAR_SHARE = 0.02  # fewer far rows than this are cheaper to score than to set apart
_MANY_TWINS = 32


class Prepared(NamedTuple):
    """Finders that between them hold each row, or one row of each set of twins."""

    finders: list[Finder]
    twins: np.ndarray = NO_TWINS

    def seconds_each(self, k: float) -> float:
        return sum(finder.plan(k).each for finder in self.finders)

    def lone_scan(self) -> Scan | None:
        """The scan that holds every row, if there is one."""
        first, *others = self.finders
        return first if isinstance(first, Scan) and not (others or len(self.twins)) else None


def prepare(
    metric: Metric,
    rows: np.ndarray,
    positions: np.ndarray | None,
    choose: Callable[[planner.Shape], planner.Plan],
) -> Prepared:
    """Prepare the rows at `positions`, or all of them, each group as `choose` says."""
    twins, sample = NO_TWINS, None
    if positions is None:
        shape = planner.Shape(*rows.shape)
        if (method := choose(shape).method) in UNPREPARED:
            return Prepared([UNPREPARED[method](metric, shape, rows.dtype)])
        positions = np.arange(len(rows), dtype=np.int32)
        sample = Sample(metric, rows, positions)
        if sample.twins_each >= _MANY_TWINS:
            (positions, twins), sample = _distinct(rows), None

    finders: list[Finder] = []
    while len(positions):
        near, positions = positions, positions[:0]
        shape = planner.Shape(len(near), rows.shape[1])
        method = choose(shape).method
        if method not in UNPREPARED:
            sample = sample or Sample(metric, rows, near)
            method, shape, _, _ = choose(shape._replace(dimension=sample.dimension))
        if method in UNPREPARED or not sample:
            finders.append(UNPREPARED[method](metric, shape, rows.dtype, near))
            break
        coarse = method != "tree" and metric.form != "hashed"
        if coarse and sample.far_share >= _FAR_SHARE and len(finders) < _MOST_GROUPS:
            far = _far(rows, near, sample)
            near, positions = near[~far], near[far]
        finders.append(FINDERS[method].build(rows, near, sample, shape._replace(rows=len(near))))
        sample = None
    return Prepared(finders, twins)


def _distinct(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first position of each distinct row, and each position's next twin."""
    words = rows.view(np.uint8)
    words = frozen(words.view(np.int32) if words.shape[1] % 4 == 0 else words)
    salts = np.random.default_rng(0).integers(2**64, size=words.shape[1] + 1, dtype=np.uint64) | 1
    table = np.full(1 << (len(rows) * 3 // 2).bit_length(), -1, np.int32)
    twins = np.empty(len(rows), np.int32)
    link_twins(words, salts, table, twins)
    return np.sort(table[table >= 0]), frozen(twins)


def _far(rows: np.ndarray, positions: np.ndarray, sample: Sample) -> np.ndarray:
    far, block = np.empty(len(positions), bool), max(2**15 // rows.shape[1], 1)

    def work(start: int, stop: int) -> None:
        far[start:stop] = sample.is_far(rows.take(positions[start:stop], 0))

    threads.in_pieces(len(positions), (10 + rows.shape[1]) * 1e-9, work, most=block)
    return far
