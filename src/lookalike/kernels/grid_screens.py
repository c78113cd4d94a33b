"""The screens that compare codes column by column: Manhattan, Chebyshev, Minkowski and Hamming.

Rows and queries are clipped to one box, which holds the bulk of the rows, and rounded to one grid
in it. Clipping never widens a gap, so outliers cost the other rows nothing. Every distance here
grows with each column read, so a gap from the first spans alone is valid too.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

from lookalike.kernels.elementary import power
from lookalike.kernels.isa import Isa
from lookalike.kernels.points import PADDING
from lookalike.kernels.screen import Header, Layout, Screen
from lookalike.kernels.vectors import (
    F32,
    F64,
    I8,
    I16,
    I32,
    I64,
    Pointer,
    Value,
    Variable,
    call,
    clip,
    constant,
    intrinsic,
    join,
    loop,
    maximum,
    nearest_whole,
)

_NARROWING = 2.0**-15  # more than rounding to float32 moves a coordinate inside the box


class GridScreen(Screen):
    early = True
    top = 255  # the largest code
    # How the columns' rounding errors combine into a residual, for a bound that uses one.
    combine: Callable[[Value, Value], Value] | None = None

    def span(self, isa: Isa) -> int:
        return 256

    def encode_row(self, layout: Layout, point: Pointer, codes: Pointer, terms: Pointer) -> None:
        terms[0] = -self._round(layout, point, codes)

    def encode_query(self, isa: Isa, layout: Layout, point: Pointer, record: Pointer) -> None:
        record[Header.RESIDUAL] = self._round(layout, point, layout.query_codes(record))

    def aim(self, layout: Layout, record: Pointer, reach: Value) -> tuple[Value, Value]:
        # By the triangle inequality, d(q̂, x̂) − r ≤ d(q, x) + e.
        return reach + record[Header.RESIDUAL].to(F64), reach - layout.typical

    def first_sum(self, isa: Isa, span: Pointer) -> Value:
        return constant(0, I8, isa.floats * self.slot)

    def fold(self, isa: Isa, total: Value, sum_: Value, span: Pointer) -> Value:
        return total + self.by_row(isa, sum_).to(F32)

    @abstractmethod
    def by_row(self, isa: Isa, sum_: Value) -> Value:
        """One number for each row, from its lanes."""

    def gap(self, total: Value, terms: Pointer, record: Pointer, span: Value) -> Value:
        return total + terms.load(total.lanes)

    def _round(self, layout: Layout, point: Pointer, codes: Pointer) -> Value:
        lost = Variable(constant(0, F32, PADDING))
        for column in loop(0, layout.padded_width, PADDING):
            values = clip((point + column).load(PADDING), 0, self.top)
            code = nearest_whole(values)
            (codes + column).store(code.to(I32).to(I8))
            if self.combine:
                lost.value = self.combine(abs(values - code) + _NARROWING, lost.value)
        return lost.value.fold(self.combine or maximum) * 1.001


def _gaps(a: Value, b: Value) -> Value:
    return intrinsic("umax", a, b) - intrinsic("umin", a, b)


def _bytes_by_row(sum_: Value, combine: Callable[[Value, Value], Value]) -> Value:
    words = sum_.view(I32)
    return reduce(combine, [(words >> shift) & 255 for shift in (0, 8, 16, 24)])


@dataclass(frozen=True)
class ManhattanScreen(GridScreen):
    """A span's sum is at most 256 · 255, which fits in 16 bits."""

    slot = 8
    combine = staticmethod(Value.__add__)

    def first_sum(self, isa: Isa, span: Pointer) -> Value:
        return super().first_sum(isa, span).view(I16)

    def step(self, isa: Isa, layout: Layout, sum_: Value, rows: Value, query: Value) -> Value:
        if not isa.differences:
            gaps = _gaps(rows, query).view(I16)
            return sum_ + (gaps & 255) + (gaps >> 8)
        size, sums = isa.vector_bytes, constant(0, I64, isa.doubles).ir.type
        halves = [
            call(isa.differences, sums, rows[at : at + size], query[:size]) for at in (0, size)
        ]
        return sum_ + join(*halves).view(I16)

    def by_row(self, isa: Isa, sum_: Value) -> Value:
        if isa.differences:  # the instruction has added up a row's lanes already
            return sum_.view(I64).to(I32)
        words = sum_.view(I32)[::2] + sum_.view(I32)[1::2]
        return (words & 0xFFFF) + (words >> 16)


@dataclass(frozen=True)
class ChebyshevScreen(GridScreen):
    top = 127  # so that a difference is a signed byte
    combine = staticmethod(maximum)

    def step(self, isa: Isa, layout: Layout, sum_: Value, rows: Value, query: Value) -> Value:
        return intrinsic("umax", sum_, abs(rows - query))

    def by_row(self, isa: Isa, sum_: Value) -> Value:
        pairs = intrinsic("umax", sum_, (sum_.view(I32) >> 16).view(I8))
        return intrinsic("umax", pairs, (pairs.view(I32) >> 8).view(I8)).view(I32) & 255

    def fold(self, isa: Isa, total: Value, sum_: Value, span: Pointer) -> Value:
        return maximum(total, self.by_row(isa, sum_).to(F32))


@dataclass(frozen=True)
class HammingScreen(GridScreen):
    """Equal values have equal codes, so unequal codes count no more than unequal values."""

    def step(self, isa: Isa, layout: Layout, sum_: Value, rows: Value, query: Value) -> Value:
        return sum_ + (~rows.equals(query)).to(I8, unsigned=True)

    def by_row(self, isa: Isa, sum_: Value) -> Value:
        return _bytes_by_row(sum_, Value.__add__)


@dataclass(frozen=True)
class PowerScreen(GridScreen):
    """Minkowski. Codes g apart stand for values at least g − 1 apart, and a table holds the power.

    That needs no triangle inequality, so it holds below p = 1 too.
    """

    UNIT = 16  # gaps are divided by this, to keep their powers inside float32
    HIGHEST_P = 24

    def span(self, isa: Isa) -> int:
        return 16

    @classmethod
    def table(cls, p: float) -> list[float]:
        return [(max(gap - 1 - 2 * _NARROWING, 0) / cls.UNIT) ** p for gap in range(256)]

    def aim(self, layout: Layout, record: Pointer, reach: Value) -> tuple[Value, Value]:
        rounding = (layout.width.to(F64) + 8) * 2.0**-23
        bar = power(reach / self.UNIT, layout.parameter) * (1 + rounding)
        return bar, bar

    def first_sum(self, isa: Isa, span: Pointer) -> Value:
        return constant(0, F32, isa.floats)

    def step(self, isa: Isa, layout: Layout, sum_: Value, rows: Value, query: Value) -> Value:
        words = _gaps(rows, query).view(I32)
        powers = [layout.table.gather((words >> shift) & 255) for shift in (0, 8, 16, 24)]
        return sum_ + ((powers[0] + powers[1]) + (powers[2] + powers[3]))

    def by_row(self, isa: Isa, sum_: Value) -> Value:
        return sum_
