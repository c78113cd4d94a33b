"""The 8-bit codes of some rows, and of the queries that are compared with them."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from lookalike.kernels import isa
from lookalike.kernels.encoding import query_encoder, row_encoder, slot_copier
from lookalike.kernels.grid_screens import PowerScreen
from lookalike.kernels.jit import aligned, frozen
from lookalike.kernels.points import multiplier, padded, product_error
from lookalike.kernels.product_screen import SPAN
from lookalike.kernels.screen import LAYOUT, MOST_TILE_ROWS, PANEL, SPAN_WORDS, Header, Screen
from lookalike.search import threads
from lookalike.search.finders.base import stored
from lookalike.search.metrics import Metric
from lookalike.search.placement import Placement, placement
from lookalike.search.sampling import unit_factors
from lookalike.storage import Record

_POINT_BYTES = 3 * 2**17  # of points that are encoded while they are still in cache
_NO_RADII = frozen(np.full(1, np.inf, np.float32))


def multiply(points: np.ndarray, panels: np.ndarray) -> np.ndarray:
    """points · matrix, for a matrix from `panels_of`. Columns come in multiples of 16."""
    (count, stride), (columns, depth) = points.shape, (len(panels) * PANEL, panels.shape[1])
    out = np.empty((count, columns), np.float32)
    multiplier(isa.current())(points, count, stride, panels, columns, depth, out)
    return out


class Rotation(NamedTuple):
    """An orthogonal matrix whose first columns are the directions in which the points vary most."""

    panels: np.ndarray
    shares: np.ndarray  # each span's spread, as a share of the first's


class CodeBook:
    """Codes and terms for the slots of `order`, and what it takes to encode queries for them."""

    def __init__(
        self,
        metric: Metric,
        placed: Placement,
        order: np.ndarray,
        rotation: Rotation | None = None,
        radii: np.ndarray = _NO_RADII,
    ) -> None:
        self.metric, self.placed, self.order, self.rotation = (
            metric,
            placed,
            frozen(order),
            rotation,
        )
        self.radii = frozen(radii)
        self.width = width = len(placed.offset)
        screen: Any = metric.screen
        self.screen: Screen = replace(screen, early=True) if rotation else screen
        panels = (len(order) + MOST_TILE_ROWS) // PANEL
        self.codes_shape = (panels, -(-width // screen.slot), PANEL, screen.slot)
        self.terms_shape = (panels, self.screen.term_count(width), PANEL)
        if isinstance(screen, PowerScreen):
            self.table = np.array(screen.table(metric.parameter), np.float32)
        else:
            self.table = rotation.shares if rotation else np.ones(-(-width // SPAN), np.float32)

    def _attach(self, codes: np.ndarray, terms: np.ndarray, measures: list[float]) -> None:
        self.codes, self.terms, self.measures = frozen(codes), frozen(terms), measures
        # Records have room for the shortest spans of any screen, and an odd number of cache lines,
        # which spreads them over the cache's sets.
        codes_word = padded(Header.END + SPAN_WORDS * -(-self.width // PANEL))
        self.record_words = padded(codes_word + padded(self.width) // 4) | 16
        drift = 2.0**-21 + (product_error(self.width) * self.width**0.5 if self.rotation else 0)
        fields = {
            "codes": codes.ctypes.data,
            "terms": terms.ctypes.data,
            "table": self.table.ctypes.data,
            "radii": self.radii.ctypes.data,
            "has_radii": len(self.radii) > 1,
            "width": self.width,
            "groups": codes.shape[1],
            "term_count": terms.shape[1],
            "record_words": self.record_words,
            "codes_word": codes_word,
            "scale": self.placed.scale,
            "parameter": self.metric.parameter,
            "drift": drift,
        }
        fields |= zip(("worst_residual", "worst_length", "typical"), measures, strict=True)
        record = tuple(fields[name] for name in LAYOUT.names or ())
        self.layout = frozen(np.array([record], LAYOUT).view(np.int64))

    def encode_rows(self, rows: np.ndarray) -> Self:
        codes, terms = self._blank()
        self._attach(codes, terms, [0, 0, 0])
        encode, width = row_encoder(isa.current(), self.screen), padded(self.width)
        block = max(_POINT_BYTES // (4 * width), 96 if self.rotation else 1)
        worsts = []

        def work(start: int, stop: int) -> None:
            points = np.zeros((min(block, stop - start), width), np.float32)
            spare, worst = np.empty(width, np.uint8), np.zeros(2)
            for first in range(start, stop, block):
                positions = self.order[first : min(first + block, stop)]
                self.placed.place(rows, positions, points)
                turned = self._turned(points)
                encode(self.layout, turned, positions, len(positions), first, spare, worst)
            worsts.append(worst)

        seconds = 40 + 0.6 * width + (0.025 * width**2 if self.rotation else 0)
        threads.in_pieces(len(self.order), seconds * 1e-9, work, PANEL)
        # A typical row's step or, for a screen without steps, its residual.
        some = terms[
            : len(self.order) // PANEL : -(-len(terms) // 64), min(1, terms.shape[1] - 1), 0
        ]
        typical = abs(float(np.sort(some)[len(some) // 2]))
        self._attach(codes, terms, [*np.max(worsts, 0).tolist(), typical])
        return self

    def picked(self, slots: np.ndarray, radii: np.ndarray = _NO_RADII) -> Self:
        """A copy of these slots, in whole panels. One of −1 is padding."""
        order = np.where(slots < 0, -1, self.order[slots]).astype(np.int32)
        book = type(self)(self.metric, self.placed, order, self.rotation, radii)
        book._attach(*book._blank(), self.measures)
        copy, slots = slot_copier(isa.current(), self.screen), slots.astype(np.int64)

        def work(start: int, stop: int) -> None:
            copy(self.layout, slots, start, stop, book.layout)

        threads.in_pieces(len(slots), (20 + 0.3 * self.width) * 1e-9, work, PANEL)
        return book

    def _blank(self) -> tuple[np.ndarray, np.ndarray]:
        """Codes and terms in which every slot is padding."""
        terms = np.zeros(self.terms_shape, np.float32)
        terms[:, 0] = np.inf
        return aligned(np.zeros, self.codes_shape, np.uint8), terms

    def encode_queries(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The records of float64 queries and a spare one, and their points before any rotation."""
        records = aligned(np.zeros, (len(queries) + 1, self.record_words), np.float32)
        records[-1, Header.BAR] = np.nan  # which nothing passes
        factor, shift = (
            records.view(np.float64)[:-1, word // 2] for word in (Header.FACTOR, Header.SHIFT)
        )
        if self.metric.is_dot:
            # For unit u = f·q and a row's point y, −q·x ≤ t means −u·y ≤ t·f·scale + u·offset.
            factor[:] = unit_factors(queries)
            units, offset = queries * factor[:, None], self.placed.offset
            with np.errstate(all="ignore"):
                rounding = (
                    np.einsum("ij,j->i", abs(units), abs(offset)) * (self.width + 8) * 2.0**-51
                )
                shift[:] = np.fmin(np.einsum("ij,j->i", units, offset) + rounding, np.inf)
            points = Placement("plain", 1.0, np.zeros(self.width)).points(units, padded(self.width))
        else:
            factor[:] = 1
            points = self.placed.points(queries, padded(self.width))
        encode = query_encoder(isa.current(), self.screen)
        encode(self.layout, self._turned(points), len(queries), records)
        return records, points

    def _turned(self, points: np.ndarray) -> np.ndarray:
        return multiply(points, self.rotation.panels) if self.rotation else points

    def to_record(self) -> Record:
        arrays = {"offset": self.placed.offset, "order": self.order}
        arrays |= {"codes": self.codes, "terms": self.terms}
        arrays |= self.rotation._asdict() if self.rotation else {}
        arrays |= {"radii": self.radii} if len(self.radii) == len(self.order) // PANEL else {}
        return Record("codes", {"scale": self.placed.scale, "measures": self.measures}, arrays)

    @classmethod
    def from_record(cls, record: Record, metric: Metric, width: int) -> Self:
        offset = stored(record, "offset", np.float64, width)
        order = stored(record, "order", np.int32, None)
        if len(order) % PANEL:
            raise ValueError("its slots do not fill whole panels")
        rotation, radii = None, _NO_RADII
        if "panels" in record.arrays and metric.by_products:
            rotation = Rotation(
                stored(record, "panels", np.float32, padded(width) // PANEL, width, PANEL),
                stored(record, "shares", np.float32, -(-width // SPAN)),
            )
        if "radii" in record.arrays:
            radii = stored(record, "radii", np.float32, len(order) // PANEL)
        book = cls(metric, placement(metric, record.meta["scale"], offset), order, rotation, radii)
        codes = stored(record, "codes", np.uint8, *book.codes_shape)
        terms = stored(record, "terms", np.float32, *book.terms_shape)
        measures = [float(measure) for measure in record.meta["measures"]]
        if not all(0 <= measure < np.inf for measure in measures):
            raise ValueError("the measures of its codes are out of range")
        book._attach(codes, terms, measures)
        return book
