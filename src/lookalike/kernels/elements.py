"""Reading the users' values, whatever their dtype, as float64 vectors."""

from collections.abc import Callable

import numpy as np
from llvmlite import ir

from lookalike.kernels.isa import Isa
from lookalike.kernels.routines import Bytes, Int, routine
from lookalike.kernels.vectors import (
    F32,
    F64,
    I32,
    Pointer,
    Value,
    Variable,
    constant,
    count_of,
    select,
    strips,
)


class Row:
    """One row of an array. Every conversion is the one that NumPy's `astype(float64)` makes."""

    def __init__(self, start: Pointer, dtype: np.dtype) -> None:
        is_float = dtype in (np.float32, np.float64)
        element = (F32, F64)[dtype.itemsize == 8] if is_float else ir.IntType(8 * dtype.itemsize)
        self.start, self.dtype = start.view(element), dtype

    def read(self, column: Value | int, lanes: int = 1, mask: Value | None = None) -> Value:
        values = (self.start + column).load(lanes, mask)
        if self.dtype == np.float16:
            values = _from_half(values)
        elif self.dtype.itemsize < 4:
            values = values.to(I32, unsigned=self.dtype.kind != "i")
        return values.to(F64, unsigned=self.dtype in (np.uint32, np.uint64))


def _from_half(halves: Value) -> Value:
    """By integer operations, since not every processor has the instruction."""
    bits = halves.to(I32, unsigned=True)
    size = bits & 0x7FFF
    normal = (size << 13) + select(size >= 0x7C00, (bits & 0) | (224 << 23), 112 << 23)
    subnormal = (size.to(F32) * 2.0**-24).view(I32)
    return (select(size < 0x400, subnormal, normal) | ((bits & 0x8000) << 16)).view(F32)


@routine
def checker(isa: Isa, dtype: np.dtype) -> Callable:
    """Whether all of `count` floating-point values are finite."""
    element, lanes = ir.IntType(8 * dtype.itemsize), 4 * isa.vector_bytes // dtype.itemsize
    exponent = int(np.array(np.inf, dtype).view(f"i{dtype.itemsize}"))

    def all_finite(values: Bytes, count: Int) -> Int:
        # One added to an exponent of all ones, and to no other, carries into the sign bit.
        carries = Variable(constant(0, element, lanes))
        for at, mask in strips(count, lanes):
            bits = (values.view(element) + at).load(lanes, mask)
            carries.value |= (bits & exponent) + (exponent & -exponent)
        return count_of(~(carries.value < 0).any())

    return all_finite
