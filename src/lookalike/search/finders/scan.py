"""The screened scan: every row passes by as 8-bit codes, and a few are scored."""

from functools import partial
from typing import ClassVar, Self

import numpy as np

from lookalike.kernels import isa
from lookalike.kernels.aims import Aims
from lookalike.kernels.candidates import Source, new_queue
from lookalike.kernels.collect import Sink
from lookalike.kernels.encoding import aimer
from lookalike.kernels.grid_screens import GridScreen
from lookalike.kernels.hits import MOST_WAITING, new_hits
from lookalike.kernels.jit import frozen
from lookalike.kernels.scan import ROUNDS, Cells, Itinerary, scan
from lookalike.kernels.screen import MOST_TILE_QUERIES, MOST_TILE_ROWS, PANEL, WIDEST
from lookalike.kernels.sweep import SIFTED_QUERIES, sifter, sweeper, tile_shape
from lookalike.search.collectors import DAMAGED
from lookalike.search.finders.base import SAMPLE, Finder, Share, Swamped, as_doubles, steps
from lookalike.search.finders.codes import CodeBook
from lookalike.search.inputs import Rows
from lookalike.search.metrics import Metric
from lookalike.search.placement import for_codes
from lookalike.search.planner import (
    BYTE_SECONDS,
    Method,
    Plan,
    Shape,
    allowance,
    copying,
    estimate,
)
from lookalike.search.sampling import Sample
from lookalike.search.threads import Task
from lookalike.storage import Record

_BLOCK_BYTES = 2**17  # of codes that stay in the second-level cache while all queries pass
_SEED_ROWS = 1024  # in the first cell, among which seeds are picked
_HANDED_OVER = 32  # cells at a time, when the screen is swamped
_WORTH_WAITING = 56  # Euclidean columns; a shorter score costs less than a row's waiting


class Scan(Finder):
    method: ClassVar[Method] = "scan"
    has_cells = False  # with centres and radii

    def __init__(self, shape: Shape, book: CodeBook) -> None:
        middle = book.screen.top / 2 if isinstance(book.screen, GridScreen) else 0
        super().__init__(book.metric, shape, book.placed.centre(middle))
        self.book, slots = book, len(book.order)
        rows = min(_BLOCK_BYTES // shape.width, max(slots // 64, 512))  # many, for fair samples
        block = max(rows // MOST_TILE_ROWS, 1) * MOST_TILE_ROWS
        self.starts = frozen(np.array([0, *range(_SEED_ROWS, slots, block), slots]))
        self.sampled = np.diff(self.starts)[SAMPLE.number :: SAMPLE.of].sum() / slots

    @classmethod
    def build(cls, rows: np.ndarray, positions: np.ndarray, sample: Sample, shape: Shape) -> Self:
        order = np.concatenate([positions, np.full(-len(positions) % PANEL, -1, np.int32)])
        return cls(shape, CodeBook(sample.metric, for_codes(sample), order).encode_rows(rows))

    def narrowed(self, allowed: np.ndarray) -> Self:
        """A scan of the allowed positions alone, whose codes are copied from this one's."""
        return self.rearranged(self._slots_of(allowed))

    def narrowed_plan(self, kept: int, k: float) -> Plan:
        shape = self.shape._replace(rows=kept)
        return estimate(self.method, self.metric, shape, k)._replace(build=copying(shape))

    def _slots_of(self, allowed: np.ndarray) -> np.ndarray:
        """The slots of the allowed positions, of which there are some."""
        order = self.book.order  # which may come from a file
        slots = np.flatnonzero((order >= 0) & allowed.take(order, mode="clip"))
        if not len(slots):
            raise ValueError(DAMAGED)
        return slots

    def rearranged(self, slots: np.ndarray) -> Self:
        padded = np.append(slots, np.full(-len(slots) % PANEL, -1))
        return type(self)(self.shape._replace(rows=len(slots)), self.book.picked(padded))

    def reading(self) -> float:
        return self.book.codes.nbytes * BYTE_SECONDS

    def bytes_each(self) -> int:
        return 26 * self.shape.width + 1536 + 8 * MOST_WAITING

    def find(self, source: Source, queries: Rows, share: Share, each: float, sink: Sink) -> Task:
        queue = new_queue(as_doubles(queries))
        count, cells = len(queue.queries), range(share.number, len(self.starts) - 1, share.of)
        aims, points = self._aims(queue.queries)
        # Under a radius the bar never falls, so there is nothing to wait for.
        waits = sink.k > 0 and self.metric.score_cost * self.shape.width >= _WORTH_WAITING
        hits = new_hits(count, _SEED_ROWS, min(48 + 2 * sink.k, MOST_WAITING) * waits)
        lists = np.empty(count, np.int32), np.empty(SIFTED_QUERIES + MOST_TILE_QUERIES, np.int32)
        itinerary = Itinerary(*self._itinerary(points), *lists)
        state = source, sink, queue, self._cells(count), aims, hits, itinerary
        rounds = ROUNDS if len(itinerary.away) else 1
        rate, credit = allowance(self.metric, self.shape, count, sink.k, share.of)
        for number in range(rounds):
            last = number == rounds - 1  # the others are short, and do not count as progress
            hits.credit[0] = credit if last else np.inf
            for start, stop in steps(0, len(cells), each * count / share.of / (1 if last else 8)):
                some, settle = cells[start:stop], last and stop == len(cells)
                if scan(*state, (some.start, some.stop, some.step), number, settle, rate):
                    blocks = (
                        cells[at : at + _HANDED_OVER] for at in range(0, len(cells), _HANDED_OVER)
                    )
                    raise Swamped([partial(self._positions, some, source) for some in blocks])
                yield last * count * len(some) / (len(self.starts) - 1)

    def _positions(self, cells: range, source: Source) -> np.ndarray:
        held = np.concatenate([self.book.order[self.starts[c] : self.starts[c + 1]] for c in cells])
        return np.sort(held[(held >= 0) & (held < len(source.rows))])

    def _aims(self, queries: np.ndarray) -> tuple[Aims, np.ndarray]:
        book, (records, points) = self.book, self.book.encode_queries(queries)
        routine = aimer(isa.current(), book.screen, self.metric.formula).address
        limits, (bars, reaches) = np.empty(len(queries)), np.empty((2, len(queries)), np.float32)
        limits.fill(np.nan)
        return Aims(routine, book.layout, book.terms, records, limits, bars, reaches), points

    def _itinerary(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """An itinerary's `away` and `rounds`. Here every query visits every cell, in one round."""
        return np.empty((0, 0), np.float32), np.empty((0, 0), np.uint8)

    def _cells(self, count: int) -> Cells:
        machine, book, screen = isa.current(), self.book, self.book.screen
        tile, one_span = tile_shape(machine, screen)[0], book.width <= screen.span(machine)
        sizes = 1, tile if count > 2 else 1
        if self.has_cells or (screen.early and not one_span):
            one, many = (sifter(machine, screen, size).address for size in sizes)
            tile = SIFTED_QUERIES
        else:
            one, many = (sweeper(machine, screen, size, one_span).address for size in sizes)
        return Cells(book.order, self.starts, book.radii, one, many, tile)

    def to_record(self) -> Record:
        return Record("scan", parts={"codes": self.book.to_record()})

    @classmethod
    def from_record(cls, record: Record, metric: Metric, shape: Shape) -> Self:
        if not metric.screen or shape.width > WIDEST:
            raise ValueError("it holds codes where none can be")
        return cls(shape, CodeBook.from_record(record.parts["codes"], metric, shape.width))
