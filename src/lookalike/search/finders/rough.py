"""No preparation either, but float32 products rule most rows out as they pass by."""

import numpy as np

from lookalike.kernels import isa
from lookalike.kernels.candidates import Queue, Source
from lookalike.kernels.collect import Sink
from lookalike.kernels.jit import aligned
from lookalike.kernels.points import multiplier, padded, panels_of, placer
from lookalike.kernels.rough import Rough, bar_setter, base_weight, measure, scan_roughly
from lookalike.kernels.seeds import SETS_ROOM
from lookalike.search.finders.direct import Direct, Stretch
from lookalike.search.placement import around
from lookalike.search.planner import allowance

_BLOCK_VALUES = 2**16  # of a block's points, and of their products: both stay in cache
_BLOCK_ROWS = (96, 768)


class RoughScan(Direct):
    method = "float32 scan"
    most_queries = 256

    def _searcher(self, source: Source, sink: Sink, queue: Queue) -> Stretch:
        rough = self._set_up(queue, sink.k)

        def search(start: int, stop: int) -> int:
            unusual, start = scan_roughly(source, sink, queue, rough, self.positions, start, stop)
            if start < stop:  # too many rows pass, so tiles score the rest
                unusual |= Direct._searcher(self, source, sink, queue)(start, stop)
            return unusual

        return search

    def _set_up(self, queue: Queue, k: int) -> Rough:
        machine, metric, (count, width) = isa.current(), self.metric, queue.queries.shape
        placed, weight = around(metric, queue.queries), base_weight(width, metric.is_dot)
        points, columns = placed.points(queue.queries, padded(width)), padded(count)
        query_bases, bars = np.full((2, columns), np.nan, np.float32)
        measure(points, count, weight, query_bases)
        block = int(np.clip(_BLOCK_VALUES // max(width, columns), *_BLOCK_ROWS)) // 48 * 48
        rate, credit = allowance(metric, self.shape, count, k)
        return Rough(
            placer(machine, self.dtype, placed.form).address,
            multiplier(machine).address,
            bar_setter(machine, metric.formula, metric.is_dot).address,
            placed.scale,
            placed.shortest,
            placed.offset,
            weight,
            panels_of(points[:, :width].T),
            query_bases,
            bars,
            positions=np.empty(block, np.int32),
            points=aligned(np.zeros, (block, padded(width)), np.float32),
            bases=np.empty(block, np.float32),
            products=aligned(np.empty, (block, columns), np.float32),
            column=np.empty(block, np.float32),
            least=np.empty(SETS_ROOM, np.float32),
            queued=np.zeros(1, np.int64),
            rate=rate,
            credit=np.full(1, credit),
        )
