"""What every 8-bit screen has in common: its memory layout, and what it must provide.

A screen gives each (query, row) a *gap*, from their codes, and each query a *bar*, from its
current limit. Its proof is of one claim: if the row's exact score is within the limit, then
gap ≤ bar. A gap that was found under an earlier, higher limit may be compared with a later bar.
A screen may also give a query a *lead*, which lowers each gap by that many of the row's steps.
The lead falls with the limit, but a query with no limit has none: what its gaps are then owed is
taken off before they meet a bar.

Rows are stored in panels of 16. Codes are (panel, group of `slot` columns, row, column) and
terms, the few floats that a row keeps, are (panel, term, row). The layout is the same on every
instruction set. A query is one record of 32-bit words: a header, terms for each span, and codes.
"""

from abc import ABC, abstractmethod
from enum import IntEnum

import numpy as np

from lookalike.kernels.isa import Isa
from lookalike.kernels.vectors import F32, F64, I8, I64, Pointer, Value

PANEL = 16
MOST_TILE_ROWS = 64  # a tile may read this far past the last row
MOST_TILE_QUERIES = 6
WIDEST = 2**16  # the error margins and the 32-bit sums hold up to this width
HUGE = 2.0**126  # a bar that passes every row, but not the padding, whose gap is infinite


class Header(IntEnum):
    """The words that start a query's record."""

    BAR = 0
    EAGER = 1  # a row with a gap under this probably improves the result: score it at once
    REACH = 2  # the limit, as a distance between points
    RESIDUAL = 4
    SQUARES = 5
    CODED_SQUARES = 6
    NEED = 7  # a row nearer than this to its cell's centre is out of reach
    FACTOR = 8  # two float64s: reach between points = reach · factor · scale + shift
    SHIFT = 10
    LEAD = 16  # once for each row of a tile: the total before the first span
    TOTALS = 16 + MOST_TILE_ROWS  # one for each row of a tile, between spans
    END = 16 + 2 * MOST_TILE_ROWS


SPAN_WORDS = 3

# What the routines know of one set of codes. Addresses stand for the arrays themselves.
LAYOUT = np.dtype(
    [
        ("codes", "i8"),
        ("terms", "i8"),
        ("table", "i8"),  # float32s whose meaning is the screen's own
        ("radii", "i8"),  # by panel, as in `scan.Cells`; or one infinite radius for all
        ("has_radii", "i8"),
        ("width", "i8"),
        ("groups", "i8"),
        ("term_count", "i8"),
        ("record_words", "i8"),
        ("codes_word", "i8"),  # where a record's codes start
        ("scale", "f8"),
        ("parameter", "f8"),
        ("drift", "f8"),  # how far rounding may have moved a point, over its length
        ("worst_residual", "f8"),  # these three are taken over the rows, in each one's own steps
        ("worst_length", "f8"),
        ("typical", "f8"),
    ]
)


class Layout:
    """A `LAYOUT` in memory, read once."""

    def __init__(self, pointer: Pointer) -> None:
        def field(name: str) -> Value:
            element = F64 if LAYOUT[name].kind == "f" else I64
            return pointer.view(element)[names.index(name)]

        names = LAYOUT.names or ()
        self.codes = pointer.follow(names.index("codes"), I8)
        self.terms = pointer.follow(names.index("terms"), F32)
        self.table = pointer.follow(names.index("table"), F32)
        self.radii, self.has_radii = pointer.follow(names.index("radii"), F32), field("has_radii")
        self.width, self.groups = field("width"), field("groups")
        self.term_count, self.record_words = field("term_count"), field("record_words")
        self.codes_word, self.scale = field("codes_word"), field("scale")
        self.parameter, self.drift = field("parameter"), field("drift")
        self.worst_residual, self.worst_length = field("worst_residual"), field("worst_length")
        self.typical = field("typical")
        self.padded_width = (self.width + 15) & -16

    def panel_codes(self, slot: Value, slot_bytes: int) -> Pointer:
        return self.codes + panel_offset(slot, self.groups) * slot_bytes

    def panel_terms(self, slot: Value) -> Pointer:
        return self.terms + panel_offset(slot, self.term_count)

    def query_codes(self, record: Pointer) -> Pointer:
        return (record + self.codes_word).view(I8)


def panel_offset(slot: Value, lines: Value) -> Value:
    """The place of a slot's first entry in an array of (panel, line, row)."""
    return (slot & -PANEL) * lines + (slot & PANEL - 1)


def span_terms(record: Pointer, span: Value | int) -> Pointer:
    return record + (span * SPAN_WORDS + int(Header.END))


class Screen(ABC):
    """Subclasses are frozen dataclasses: each value is one specialisation of the routines.

    A row's first term is added to its gap, and is infinite for padding. Where there is a lead,
    its second term is its step. The tile's methods work on one query and one vector of rows: a
    `sum` of narrow integers over one span of columns, and a `total` over the spans so far.
    """

    slot = 4  # columns of one row that lie side by side
    early = False  # a gap from the first spans alone is valid, and worth checking

    @abstractmethod
    def span(self, isa: Isa) -> int: ...

    def term_count(self, width: int) -> int:
        return 1

    @abstractmethod
    def encode_row(
        self, layout: Layout, point: Pointer, codes: Pointer, terms: Pointer
    ) -> tuple[Value, Value] | None:
        """Write a row's codes and terms. May return its residual and length, in its own steps."""

    @abstractmethod
    def encode_query(self, isa: Isa, layout: Layout, point: Pointer, record: Pointer) -> None: ...

    @abstractmethod
    def aim(self, layout: Layout, record: Pointer, reach: Value) -> tuple[Value, ...]:
        """The bar, the eager mark and perhaps the lead, in float64, for this reach."""

    @abstractmethod
    def first_sum(self, isa: Isa, span: Pointer) -> Value: ...

    @abstractmethod
    def step(self, isa: Isa, layout: Layout, sum_: Value, rows: Value, query: Value) -> Value:
        """Take in one group of columns. `query` holds its codes once for each row."""

    @abstractmethod
    def fold(self, isa: Isa, total: Value, sum_: Value, span: Pointer) -> Value: ...

    @abstractmethod
    def gap(self, total: Value, terms: Pointer, record: Pointer, span: Value) -> Value:
        """The gaps once `total` includes the span with this number."""
