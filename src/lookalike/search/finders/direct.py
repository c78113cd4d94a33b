"""No preparation: score every row. The quickest way for a few rows or a few queries."""

import numpy as np

from lookalike.kernels.candidates import Source, new_queue, search_directly
from lookalike.kernels.collect import Sink
from lookalike.kernels.jit import frozen
from lookalike.search.finders.base import Finder, Share, as_doubles, steps
from lookalike.search.inputs import Rows
from lookalike.search.metrics import Metric
from lookalike.search.planner import Shape
from lookalike.search.threads import Task
from lookalike.storage import Record

_ALL = frozen(np.empty(0, np.int32))


class Direct(Finder):
    method = "direct"
    overhead = 0
    saw_non_finite = False  # a score, which is how a one-off search learns of a NaN in its rows

    def __init__(self, metric: Metric, shape: Shape, positions: np.ndarray | None = None) -> None:
        super().__init__(metric, shape, None)
        self.positions = _ALL if positions is None else frozen(positions)

    def find(self, source: Source, queries: Rows, share: Share, each: float, sink: Sink) -> Task:
        queue, rows, count = new_queue(as_doubles(queries)), self.shape.rows, queries.shape[0]
        first, last = rows * share.number // share.count, rows * (share.number + 1) // share.count
        for start, stop in steps(first, last, each * count / share.count):
            if search_directly(source, sink, queue, self.positions, start, stop):
                self.saw_non_finite = True
            yield count * (stop - start) / rows

    def to_record(self) -> Record:
        return Record("direct", arrays={"positions": self.positions})
