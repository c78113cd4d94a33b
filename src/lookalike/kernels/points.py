"""From rows to points: the float32 coordinates in which screens and trees rule rows out.

A point is `scale · row − offset`, clipped to ±FAR. Rounding moves it by at most 2⁻²⁴ of its
length, and clipping never increases a distance, so a lower bound between points holds for rows.
"""

from collections.abc import Callable
from typing import Literal

import numpy as np

from lookalike.kernels.elements import Row
from lookalike.kernels.isa import Isa
from lookalike.kernels.routines import Bytes, Doubles, Float, Floats, Int, Ints, routine
from lookalike.kernels.vectors import (
    F32,
    F64,
    I32,
    I64,
    Value,
    Variable,
    clip,
    constant,
    fma,
    loop,
    maximum,
    minimum,
    multiply_add,
    select,
    sqrt,
    strips,
    when,
)

# "unit" divides each row by its length first. "hashed" gives equal values equal bytes instead.
Form = Literal["plain", "unit", "hashed"]

FAR = 2.0**40  # typical points have coordinates near 1; squares of these still fit in float32
PADDING = 16  # points are stored with zeros up to a multiple of this many coordinates
_AHEAD = 1024  # bytes; the processor alone does not fetch rows early enough
_DEPTH = 128  # products added in a row before they join the total
_TILE_ROWS = 12  # as many pointers as x86 has registers for


def padded(width: int) -> int:
    return -(-width // PADDING) * PADDING


@routine
def placer(isa: Isa, dtype: np.dtype, form: Form) -> Callable:
    """Write the points of the rows at `positions`, skipping negative ones."""
    lanes = isa.floats

    def place(
        rows: Bytes,
        width: Int,
        positions: Ints,
        count: Int,
        offset: Doubles,
        points: Floats,
        stride: Int,
        scale: Float,
        shortest: Float,
    ) -> None:
        for i in loop(0, count):
            with when(positions[i] >= 0):
                row = Row(rows + positions[i].to(I64) * width * dtype.itemsize, dtype)
                shrink, factor = None, scale
                if form == "unit":
                    shrink, length = _length(row, width, shortest, 2 * lanes)
                    factor = scale / length
                for column, mask in strips(width, lanes):
                    values = row.read(column, lanes, mask)
                    (row.start + column + _AHEAD // dtype.itemsize).prefetch()
                    if form == "hashed":
                        point = _hashed(values)
                    else:
                        values = values if shrink is None else values * shrink
                        moved = fma(values, factor, -(offset + column).load(lanes, mask))
                        point = clip(moved.to(F32), -FAR, FAR)
                    (points + i * stride + column).store(point, mask)

    return place


def _length(row: Row, width: Value, shortest: Value, lanes: int) -> tuple[Value | None, Value]:
    """A factor that keeps squares in range, if one is needed, and the length after it."""
    shrink = None
    if row.dtype == np.float64:
        largest = Variable(constant(2.0**-1000, F64, lanes))
        for column, mask in strips(width, lanes):
            largest.value = maximum(abs(row.read(column, lanes, mask)), largest.value)
        shrink = 1 / minimum(largest.value.fold(maximum), 2.0**1000)
        shortest = shortest * shrink
    squares = Variable(constant(0, F64, lanes))
    for column, mask in strips(width, lanes):
        values = row.read(column, lanes, mask)
        values = values if shrink is None else values * shrink
        squares.value = multiply_add(values, values, squares.value)
    return shrink, maximum(maximum(sqrt(squares.value.sum()), shortest), 2.0**-200)


def _hashed(values: Value) -> Value:
    """A byte for each value. Whole numbers under 256 apart never share one."""
    whole = values + 1.5 * 2.0**52
    fraction = (values - (whole - 1.5 * 2.0**52)) + 0.0  # adding zero turns −0 into 0
    mixed = (fraction.view(I64) * 0x61C8864680B583EB) >> 56
    return ((whole.view(I64) ^ mixed).to(I32) & 255).to(F32)


def panels_of(matrix: np.ndarray) -> np.ndarray:
    """A (depth, columns) matrix as `multiplier` reads it: (panel, depth, 16 columns)."""
    depth, columns = matrix.shape
    panels = np.zeros((padded(columns) // PADDING, depth, PADDING), np.float32)
    for panel, first in zip(panels, range(0, columns, PADDING), strict=True):
        panel[:, : columns - first] = matrix[:, first : first + PADDING]
    return panels


def product_error(depth: int) -> float:
    """The most by which `multiplier` misses a·b, as a share of ‖a‖‖b‖, counting b's rounding."""
    return (min(depth, _DEPTH) + depth / _DEPTH + 4) * 2.0**-23


@routine
def multiplier(isa: Isa) -> Callable:
    """points · matrix in float32. Unlike BLAS it starts no threads, and its error is known."""
    lanes, sums = isa.floats, isa.registers * 3 // 4
    wide = max(sums // _TILE_ROWS * lanes, PADDING)  # columns in a tile

    def multiply(
        points: Floats,
        count: Int,
        stride: Int,
        panels: Floats,
        columns: Int,
        depth: Int,
        out: Floats,
    ) -> None:
        def tiles(start: Value, first: Value, width: int) -> None:
            height, offsets = min(_TILE_ROWS, sums * lanes // width), range(0, width, lanes)
            lines = [panels + (first + (x & -PADDING)) * depth + x % PADDING for x in offsets]
            for top in loop(0, count, height):
                rows = [points + minimum(top + i, count - 1) * stride for i in range(height)]
                totals = [[Variable(constant(0, F32, lanes)) for _ in offsets] for _ in rows]
                for j in loop(start, minimum(start + _DEPTH, depth)):
                    weights = [(line + j * PADDING).load(lanes) for line in lines]
                    for row, own in zip(rows, totals, strict=True):
                        for total, weight in zip(own, weights, strict=True):
                            total.value = multiply_add(row[j], weight, total.value)
                for i, own in enumerate(totals):
                    with when(top + i < count):
                        for x, total in zip(offsets, own, strict=True):
                            at = out + (top + i) * columns + first + x
                            at.store(select(start > 0, at.load(lanes), 0) + total.value)

        for start in loop(0, depth, _DEPTH):
            for first in loop(0, columns & -wide, wide):
                tiles(start, first, wide)
            if wide > PADDING:
                with when((columns & -wide) < columns):
                    tiles(start, columns - PADDING, PADDING)

    return multiply
