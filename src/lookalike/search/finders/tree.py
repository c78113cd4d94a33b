"""The tree of boxes, for rows that fill few dimensions."""

from itertools import pairwise
from typing import Self

import numpy as np

from lookalike.kernels import isa
from lookalike.kernels.candidates import Source, new_queue
from lookalike.kernels.collect import Sink
from lookalike.kernels.jit import frozen
from lookalike.kernels.tree import FAN, STATE_WORDS, WIDEST, Tree, search_tree, walker
from lookalike.kernels.tree_building import enclose, fill_leaves, split
from lookalike.search import threads
from lookalike.search.finders.base import Finder, Share, as_doubles, steps, stored
from lookalike.search.inputs import Rows
from lookalike.search.metrics import Metric
from lookalike.search.placement import Placement, centred, placement
from lookalike.search.planner import Shape
from lookalike.search.sampling import Sample
from lookalike.storage import Record

_CACHED_BYTES = 2**20
_POSITION_BITS = 0xFFFFFFFF  # of an item
_DEEPEST = 128  # a split leaves at most two thirds on either side


class TreeFinder(Finder):
    method = "tree"
    shares_rows = False
    most_queries = 8192
    overhead = 25e-6

    def __init__(
        self,
        metric: Metric,
        shape: Shape,
        placed: Placement,
        order: np.ndarray,
        levels: list[np.ndarray],
    ) -> None:
        super().__init__(metric, shape, placed.centre())
        self.placed, self.order, self.levels = placed, frozen(order), levels
        children = [len(order), *map(len, levels)]
        addresses = [*(level.ctypes.data for level in levels), 0]
        self._table = frozen(np.array([addresses, children], np.int64).T.copy())

    @classmethod
    def build(cls, rows: np.ndarray, positions: np.ndarray, sample: Sample, shape: Shape) -> Self:
        metric, placed = sample.metric, centred(sample)
        points = np.empty((len(positions), len(placed.offset)), np.float32)

        def place(start: int, stop: int) -> None:
            some, at = rows, positions[start:stop]
            if metric.name == "haversine":
                some, at = metric.geometry(rows.take(at, 0)), np.arange(len(at), dtype=np.int32)
            placed.place(some, at, points[start:])

        threads.in_pieces(len(points), (10 + shape.width) * 1e-9, place)
        levels = [np.empty(level, np.float32) for level in _level_shapes(*points.shape)]
        order = _fill_in_kd_order(points, positions, levels[0])
        for children, parents in pairwise(levels):
            enclose(children, parents)
        return cls(metric, shape, placed, order, levels)

    def find(
        self, source: Source, queries: Rows, share: Share, each: float, sink: Sink
    ) -> threads.Task:
        metric, queries = self.metric, as_doubles(queries)
        points = self.placed.points(metric.geometry(queries), len(self.placed.offset))
        advance = walker(isa.current(), metric.formula, metric.norm).address
        scale = self.placed.scale * metric.norm_factor(self.shape.width)
        tree = Tree(self._table, self.order, advance, scale)
        state, queue = np.empty((len(self._table), STATE_WORDS), np.int32), new_queue(queries)
        for start, stop in steps(0, len(queries), each * len(queries)):
            search_tree(source, sink, queue, tree, points, start, stop, state)
            yield stop - start

    def to_record(self) -> Record:
        arrays = {f"level {height}": level for height, level in enumerate(self.levels)}
        arrays |= {"offset": self.placed.offset, "order": self.order}
        return Record("tree", {"scale": self.placed.scale}, arrays)

    @classmethod
    def from_record(cls, record: Record, metric: Metric, shape: Shape) -> Self:
        width = metric.geometry(np.zeros((0, shape.width))).shape[1]
        order = stored(record, "order", np.int32, shape.rows)
        if not metric.norm or width > WIDEST:
            raise ValueError("it holds a tree where none can be")
        levels = [
            stored(record, f"level {height}", np.float32, *level)
            for height, level in enumerate(_level_shapes(len(order), width))
        ]
        offset = stored(record, "offset", np.float64, width)
        return cls(metric, shape, placement(metric, record.meta["scale"], offset), order, levels)


def _level_shapes(count: int, width: int) -> list[tuple[int, int, int, int]]:
    shapes = [(-(-count // FAN), width, 1, FAN)]
    while shapes[-1][0] > 1:
        shapes.append((-(-shapes[-1][0] // FAN), width, 2, FAN))
    return shapes


def _fill_in_kd_order(points: np.ndarray, positions: np.ndarray, leaves: np.ndarray) -> np.ndarray:
    """Fill the leaves, and return each slot's position.

    The points are halved a level at a time until a stretch fits in cache, and is then copied there.
    """
    items, order = np.arange(len(points)), np.empty(len(points), np.int32)
    count = threads.threads_for(4e-9 * len(points) * len(points).bit_length())
    most = max(min(_CACHED_BYTES // (16 + points.strides[0]), len(points) / (0.8 * count)), 1024)
    stretches = [(0, len(points))]

    def sort(some: np.ndarray, own: np.ndarray, once: bool) -> int:
        spare = np.empty(len(own) + some.shape[1], np.int64)
        return split(some, own, spare, np.empty((_DEEPEST, 2), np.int64), once)

    def divide(start: int, stop: int) -> threads.Task:
        if stop - start > most:
            middle = start + sort(points, items[start:stop], once=True)
            stretches.extend([(start, middle), (middle, stop)])
        else:
            at = items[start:stop] & _POSITION_BITS
            near, own = points.take(at, 0), np.arange(stop - start)
            sort(near, own, once=False)
            own &= _POSITION_BITS
            fill_leaves(near, own, leaves[start // FAN : -(-stop // FAN)])
            order[start:stop] = positions.take(at).take(own)
        yield stop - start

    while stretches:
        level, stretches[:] = [divide(*stretch) for stretch in stretches], []
        threads.run(level, min(count, len(level)))
    return order
