"""The screened scan: every row passes by as 8-bit codes, and a few are scored."""

from typing import Self

import numpy as np

from lookalike.kernels import isa
from lookalike.kernels.candidates import Source
from lookalike.kernels.collect import Sink
from lookalike.kernels.grid_screens import GridScreen
from lookalike.kernels.jit import frozen
from lookalike.kernels.scan import Batch, Codes, scan
from lookalike.kernels.screen import MOST_TILE_QUERIES, MOST_TILE_ROWS, PANEL, WIDEST
from lookalike.kernels.sweep import aimer, sweeper, tile_shape
from lookalike.search.finders.base import Finder, Share, as_doubles, steps
from lookalike.search.finders.codes import CodeBook
from lookalike.search.inputs import Rows
from lookalike.search.metrics import Metric
from lookalike.search.placement import boxed, centred
from lookalike.search.planner import Shape
from lookalike.search.sampling import Sample
from lookalike.search.threads import Task
from lookalike.storage import Record

_BLOCK_BYTES = 2**17  # of codes that stay in the second-level cache while all queries pass
_MOST_WAITING = 256
_WORTH_WAITING = 5  # nanoseconds of arithmetic in a score, below which waiting costs more

_NO_RADII = frozen(np.empty(0, np.float32))


class Scan(Finder):
    method = "scan"
    radii = _NO_RADII

    def __init__(self, shape: Shape, book: CodeBook) -> None:
        middle = book.screen.top / 2 if isinstance(book.screen, GridScreen) else 0
        super().__init__(book.metric, shape, book.placed.centre(middle))
        self.book, slots = book, len(book.order)
        block = max(_BLOCK_BYTES // (shape.width * MOST_TILE_ROWS), 1) * MOST_TILE_ROWS
        self.starts = frozen(np.append(np.arange(0, slots, block), slots))

    @classmethod
    def build(cls, rows: np.ndarray, positions: np.ndarray, sample: Sample, shape: Shape) -> Self:
        screen = sample.metric.screen
        placed = boxed(sample, screen.top) if isinstance(screen, GridScreen) else centred(sample)
        order = np.concatenate([positions, np.full(-len(positions) % PANEL, -1, np.int32)])
        return cls(shape, CodeBook(sample.metric, placed, order, None).encode_rows(rows))

    def bytes_each(self) -> int:
        return 26 * self.shape.width + 8 * _MOST_WAITING

    def find(self, source: Source, queries: Rows, share: Share, each: float, sink: Sink) -> Task:
        batch, _ = self._batch(as_doubles(queries))
        yield from self._round(source, sink, batch, share, each, 0, True)

    def _batch(self, queries: np.ndarray) -> tuple[Batch, np.ndarray]:
        count, (records, points) = len(queries), self.book.encode_queries(queries)
        costly = self.metric.score_cost * self.shape.width >= _WORTH_WAITING
        room = _MOST_WAITING if costly else 1
        found = np.empty(MOST_TILE_QUERIES * (1 + MOST_TILE_ROWS // 2), np.int64)
        batch = Batch(
            queries,
            records,
            sequence=np.arange(count),
            away=np.empty((0, count), np.float32),
            rounds=np.empty((0, count), np.uint8),
            waiting=np.empty((count, room), np.int32),
            waiting_gaps=np.empty((count, room), np.float32),
            waiting_counts=np.zeros(count, np.int64),
            chosen=np.empty(count + MOST_TILE_QUERIES, np.int32),
            masks=found,
            gaps=found[MOST_TILE_QUERIES:].view(np.float32),
            score=np.empty(1),
        )
        return batch, points

    def _round(
        self,
        source: Source,
        sink: Sink,
        batch: Batch,
        share: Share,
        each: float,
        number: int,
        last: bool,
    ) -> Task:
        """Visit this share's cells. Only the last round counts as progress."""
        codes, count = self._codes(len(batch.queries)), len(batch.queries)
        cells = range(share.number, len(self.starts) - 1, share.count)
        for start, stop in steps(0, len(cells), each * count / share.count):
            some = cells[start:stop]
            settle = last and stop == len(cells)
            scan(source, sink, codes, batch, (some.start, some.stop, some.step), number, settle)
            yield last * count * len(some) / (len(self.starts) - 1)

    def _codes(self, count: int) -> Codes:
        machine, book = isa.current(), self.book
        queries, rows = tile_shape(machine, book.screen)
        one_span = book.width <= book.screen.span(machine)
        one, many = (
            sweeper(machine, book.screen, size, one_span).address
            for size in (1, queries if count > 2 else 1)
        )
        aim = aimer(machine, book.screen, self.metric.formula).address
        return Codes(
            book.layout, book.order, self.starts, self.radii, aim, one, many, queries, rows
        )

    def to_record(self) -> Record:
        return Record("scan", parts={"codes": self.book.to_record()})

    @classmethod
    def from_record(cls, record: Record, metric: Metric, shape: Shape) -> Self:
        if not metric.screen or shape.width > WIDEST:
            raise ValueError("it holds codes where none can be")
        return cls(shape, CodeBook.from_record(record.parts["codes"], metric, shape.width))
