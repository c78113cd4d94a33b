"""No preparation: score every row. The quickest way for a few rows or a few queries."""

from collections.abc import Callable
from functools import partial
from typing import ClassVar

import numpy as np

from lookalike.kernels import isa
from lookalike.kernels.candidates import QUEUE, Queue, Source, new_queue
from lookalike.kernels.collect import Sink
from lookalike.kernels.direct import Tiles, search_directly
from lookalike.kernels.jit import frozen
from lookalike.kernels.matrix import packer
from lookalike.kernels.seeds import SETS_ROOM
from lookalike.search.dense_distances import block_rows, new_panels, tile_routine
from lookalike.search.finders.base import Finder, Share, as_doubles, steps
from lookalike.search.inputs import Rows
from lookalike.search.metrics import Metric
from lookalike.search.planner import BYTE_SECONDS, Method, Shape
from lookalike.search.threads import Task
from lookalike.storage import Record

Stretch = Callable[[int, int], int]  # searches some rows, and says if a score was not finite

_ALL = frozen(np.empty(0, np.int32))
_NO_PANELS = np.empty((0, 0))
_TILED_WIDTH = 8  # packing pays from one query for each so many columns, and always from eight
_TILED_QUERIES = 8  # at a time, so that their scores stay in the first-level cache


class Direct(Finder):
    method: ClassVar[Method] = "direct"
    overhead = 0
    saw_non_finite = False  # a score, which is how a one-off search learns of a NaN in its rows

    def __init__(
        self, metric: Metric, shape: Shape, dtype: np.dtype, positions: np.ndarray | None = None
    ) -> None:
        super().__init__(metric, shape, None)
        self.dtype = dtype
        self.positions = _ALL if positions is None else frozen(positions)

    def reading(self) -> float:
        return self.shape.rows * (64 + self.shape.width * 8) * BYTE_SECONDS

    def find(self, source: Source, queries: Rows, share: Share, each: float, sink: Sink) -> Task:
        queue, rows, count = new_queue(as_doubles(queries)), self.shape.rows, queries.shape[0]
        first, last = rows * share.number // share.of, rows * (share.number + 1) // share.of
        search = self._searcher(source, sink, queue)
        for start, stop in steps(first, last, each * count / share.of):
            if search(start, stop):
                self.saw_non_finite = True
            yield count * (stop - start) / rows

    def _searcher(self, source: Source, sink: Sink, queue: Queue) -> Stretch:
        tiles = self._tiles(len(queue.queries))
        return partial(search_directly, source, sink, queue, tiles, self.positions)

    def _tiles(self, queries: int) -> Tiles:
        width, formula = self.shape.width, self.metric.formula
        block = block_rows(width, QUEUE)
        scores, least = np.empty((min(queries, _TILED_QUERIES), block)), np.empty(SETS_ROOM)
        if queries * _TILED_WIDTH < min(width, 64):
            return Tiles(0, 0, _NO_PANELS, scores, least)
        pack = packer(isa.current(), formula, self.dtype)
        score = tile_routine(self.metric, queries, self.shape.rows, width)
        return Tiles(pack.address, score.address, new_panels(block, width), scores, least)

    def to_record(self) -> Record:
        return Record("direct", arrays={"positions": self.positions})
