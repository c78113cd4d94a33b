"""The screen for Euclidean, cosine and dot, on the inner product of 8-bit codes.

Each row x has its own step s, so an outlier coarsens no other row. Its codes stand for x̂, and its
residual is r = ‖x − x̂‖. Over all rows r ≤ ρ·s and ‖x̂‖ ≤ ν·s. Likewise q, q̂ and e = ‖q − q̂‖.

    gap = base − s·lead − q̂·x̂

**Euclidean**, base = (‖x̂‖² − r²)/2. Let ‖q − x‖ ≤ t. By the triangle inequality:

- ‖q̂ − x̂‖ ≤ t + e + r. Squaring gives gap ≤ ((t + e)² − ‖q̂‖²)/2, with lead = (t + e)·ρ.
- ‖q − x̂‖ ≤ t + r, and q·x̂ ≤ q̂·x̂ + e·ν·s. So gap ≤ (t² − ‖q‖²)/2, with lead = t·ρ + e·ν.

The second is the tighter when the query lies far from the rows. Its lead is the greater, so the
lead only falls as t does.

**Dot**, base = 0. Let −q·x ≤ t. As q·x − q̂·x̂ = q̂·(x − x̂) + (q − q̂)·x, gap ≤ t with
lead = ‖q̂‖·ρ + e·(ν + ρ).

**Stopping early.** The columns not yet read add at most the product of their two lengths to q̂·x̂.

**Sixteen bits.** Without a 32-bit dot instruction, a span's products are added in two 16-bit
lanes that may wrap. Codes are kept short enough, lane by lane, that by Cauchy and Schwarz the
true sum fits, and then the wrapped sum is the true one. That halves the multiplications.
"""

import math
from dataclasses import dataclass

from lookalike.kernels.isa import Isa
from lookalike.kernels.points import FAR, PADDING
from lookalike.kernels.screen import PANEL, Header, Layout, Screen, span_terms
from lookalike.kernels.vectors import (
    F32,
    F64,
    I8,
    I16,
    I32,
    Pointer,
    Value,
    Variable,
    call,
    constant,
    loop,
    maximum,
    minimum,
    multiply_add,
    nearest_whole,
    select,
    sqrt,
)

SPAN = 64
_WIDE_SPAN = 4096  # for 32-bit lanes
_ROUNDING = math.sqrt(SPAN / 2) / 2 + 0.1  # what rounding can add to a lane's length
_ROW_LANE_LENGTH = 232
_QUERY_LANE_LENGTH = 32767 / _ROW_LANE_LENGTH
_SMALLEST_STEP = 2.0**-40
_RESIDUAL_MARGIN = 1.001  # for the float32 sums that measure it

_STEP, _BIAS, _TAIL = range(3)  # a query's terms for each span
_BASE, _ROW_STEP, _ROW_TAILS = range(3)  # a row's terms


@dataclass(frozen=True)
class ProductScreen(Screen):
    """The layout's table holds each span's step, as a share of the row's."""

    dot: bool
    early: bool = False

    def span(self, isa: Isa) -> int:
        return SPAN if self.early or isa.products == "pairs" else _WIDE_SPAN

    def term_count(self, width: int) -> int:
        return _ROW_TAILS + (-(-width // SPAN) if self.early else 0)

    def encode_row(
        self, layout: Layout, point: Pointer, codes: Pointer, terms: Pointer
    ) -> tuple[Value, Value]:
        needs = _Needs()
        for start in loop(0, layout.padded_width, SPAN):
            needs.add(_Span(layout, point, start, SPAN), 1 / layout.table[start // SPAN])
        step, sums = needs.least_step(127, _ROW_LANE_LENGTH), _Sums()
        spans = (layout.width + (SPAN - 1)) // SPAN
        for later in loop(0, spans):
            span = spans - 1 - later
            if self.early:
                terms[(span + _ROW_TAILS) * PANEL] = sqrt(sums.coded.value.sum()) / step
            part = _Span(layout, point, span * SPAN, SPAN)
            part.quantise(step * layout.table[span], codes, 128, sums)
        coded, residual = sums.coded.value.sum().to(F64), sums.residual(layout)
        length = sqrt(coded)
        if self.dot:  # clipping changes a product, so a clipped row always passes
            base = select(length + residual < FAR / 2, constant(0, F64), -math.inf)
        else:
            base = (coded * (1 - _error(layout)) - residual * residual) * 0.5
        terms[_BASE * PANEL], terms[_ROW_STEP * PANEL] = base.to(F32), step
        return residual / step.to(F64), length / step.to(F64)

    def encode_query(self, isa: Isa, layout: Layout, point: Pointer, record: Pointer) -> None:
        size, narrow, sums = self.span(isa), isa.products == "pairs", _Sums()
        spans = (layout.width + (size - 1)) // size
        for later in loop(0, spans):
            span = spans - 1 - later
            part, terms = _Span(layout, point, span * size, size), span_terms(record, span)
            needs = _Needs()
            needs.add(part, constant(1, F32))
            # Two products of 255 and 64 fit in 16 bits, where the instruction would saturate.
            step = needs.least_step(64, _QUERY_LANE_LENGTH) if narrow else needs.least_step(127)
            terms[_TAIL] = sqrt(sums.coded.value.sum())
            terms[_STEP] = step * layout.table[span]
            # Rows are stored as code + 128, which this bias takes back out.
            bias = part.quantise(step, layout.query_codes(record), 0, sums).to(I32) * -128
            pairs = bias[::2] + bias[1::2]
            terms[_BIAS] = (pairs.to(I16) if narrow else pairs.sum()).view(F32)
        record[Header.RESIDUAL] = sums.residual(layout).to(F32)
        record[Header.SQUARES] = sums.squares.value.sum()
        record[Header.CODED_SQUARES] = sums.coded.value.sum()

    def aim(self, layout: Layout, record: Pointer, reach: Value) -> tuple[Value, ...]:
        e, squares, coded = (
            record[word].to(F64) for word in (Header.RESIDUAL, Header.SQUARES, Header.CODED_SQUARES)
        )
        rho, nu, error = layout.worst_residual, layout.worst_length, _error(layout)
        if self.dot:
            lead, bar, likely = sqrt(coded) * rho + e * (nu + rho), reach, reach
        else:
            near, far = reach + e, reach + sqrt(squares) * layout.drift
            is_far = reach > nu * layout.typical
            lead = select(is_far, far * rho + e * maximum(nu, rho), near * rho)
            t, own = select(is_far, far, near), select(is_far, squares, coded) * (1 - error)
            bar, likely = (t * t - own) * 0.5, (reach * reach - coded) * 0.5
        lead = lead * (1 + error) + sqrt(coded) * nu * error
        return bar, likely - lead * layout.typical, lead

    def first_sum(self, isa: Isa, span: Pointer) -> Value:
        if isa.signed_rows:
            return constant(0, I32, isa.floats)
        bias = span.view(I32)[_BIAS].splat(isa.floats)
        return bias.view(I16) if isa.products == "pairs" else bias

    def step(self, isa: Isa, layout: Layout, sum_: Value, rows: Value, query: Value) -> Value:
        return _add_products(isa, sum_, rows, query)

    def fold(self, isa: Isa, total: Value, sum_: Value, span: Pointer) -> Value:
        if isa.products == "pairs":
            wide = sum_.to(I32)
            sum_ = wide[::2] + wide[1::2]
        return multiply_add(sum_.to(F32), span[_STEP], total)

    def gap(self, total: Value, terms: Pointer, record: Pointer, span: Value) -> Value:
        def term(number: Value | int) -> Value:
            return (terms + number * PANEL).load(total.lanes)

        if self.early:
            total = multiply_add(term(span + _ROW_TAILS), span_terms(record, span)[_TAIL], total)
        return multiply_add(-total, term(_ROW_STEP), term(_BASE))


def _add_products(isa: Isa, sums: Value, rows: Value, query: Value) -> Value:
    """Add the products of unsigned row bytes and signed query bytes, lane by lane."""
    if isa.products == "quads":
        return call(
            isa.multiply, sums.ir.type, sums, rows ^ -128 if isa.signed_rows else rows, query
        )
    if isa.multiply:
        return sums + call(isa.multiply, sums.ir.type, rows, query)
    x, q = rows.view(I16), query.view(I16)
    return sums + (x & 255) * (q << 8).shift_signed(8) + (x >> 8) * q.shift_signed(8)


def _error(layout: Layout) -> Value:
    """Covers the float32 roundings in a gap and in the lengths, as a share of what they add up."""
    return (layout.width.to(F64) / PADDING + 64) * 2.0**-22


class _Sums:
    """The squared lengths of a point, of what its codes stand for, and of the difference."""

    def __init__(self) -> None:
        zeros = constant(0, F32, PADDING)
        self.squares, self.coded, self.lost = (Variable(zeros) for _ in range(3))

    def residual(self, layout: Layout) -> Value:
        lost, length = (sqrt(each.value.sum()).to(F64) for each in (self.lost, self.coded))
        lost *= _RESIDUAL_MARGIN
        return lost + (length + lost) * layout.drift + _SMALLEST_STEP * 2.0**-10


class _Needs:
    """The largest value and the longest 16-bit lane of some spans, which a step must allow for."""

    def __init__(self) -> None:
        self.largest, self.squares = (Variable(constant(0, F32, lanes)) for lanes in (8, 2))

    def add(self, span: "_Span", gain: Value) -> None:
        largest, squares = (Variable(constant(0, F32, PADDING)) for _ in range(2))
        for column in loop(span.start, span.stop, PADDING):
            values = (span.point + column).load(PADDING)
            largest.value = maximum(abs(values), largest.value)
            squares.value = multiply_add(values, values, squares.value)
        four = squares.value.sum(4)
        self.largest.value = maximum(largest.value.fold(maximum, 8) * gain, self.largest.value)
        self.squares.value = maximum((four[::2] + four[1::2]) * (gain * gain), self.squares.value)

    def least_step(self, largest_code: float, lane_length: float = math.inf) -> Value:
        for_value = self.largest.value.fold(maximum) * (1 / largest_code)
        for_lane = sqrt(self.squares.value.fold(maximum)) * (1 / (lane_length - _ROUNDING))
        return maximum(maximum(for_value, for_lane), _SMALLEST_STEP)


class _Span:
    """One span of a point's columns."""

    def __init__(self, layout: Layout, point: Pointer, start: Value, size: int) -> None:
        self.point, self.start, self.stop = point, start, minimum(start + size, layout.padded_width)

    def quantise(self, step: Value, codes: Pointer, shift: int, sums: _Sums) -> Value:
        """Write code + shift for each column. Returns the codes' sums by column mod 4."""
        total, inverse = Variable(constant(0, F32, PADDING)), 1 / step
        for column in loop(self.start, self.stop, PADDING):
            values = (self.point + column).load(PADDING)
            code = nearest_whole(values * inverse)
            (codes + column).store(code.to(I32).to(I8) ^ -shift)
            total.value += code
            coded = code * step
            for sum_, part in (
                (sums.squares, values),
                (sums.coded, coded),
                (sums.lost, values - coded),
            ):
                sum_.value = multiply_add(part, part, sum_.value)
        return total.value.sum(4)
