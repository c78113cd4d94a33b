"""Powers in float64 vectors: several times faster than libm's, and the same on every system."""

import math
from collections.abc import Sequence

from lookalike.kernels.vectors import F64, I64, Operand, Value, clip, constant, fma, select

_TINY = 2.0**-1022
_ROUNDER = 1.5 * 2.0**52  # adding it rounds to a whole number, which the low bits then hold
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD

# Taylor series, cut where the next term is under 1e-16 on the reduced range.
_ATANH = [2 / math.log(2) / (2 * n + 1) for n in range(10)]
_EXP2 = [math.log(2) ** n / math.factorial(n) for n in range(14)]


def power(x: Value, exponent: Operand) -> Value:
    """x to a positive power, for finite x ≥ 0. Its relative error is near 1e-16·|log₂ result|."""
    return select(x > 0, _exp2(_log2(x) * exponent), x)


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    total = constant(coefficients[-1], F64)
    for coefficient in coefficients[-2::-1]:
        total = fma(total, x, coefficient)
    return total


def _log2(x: Value) -> Value:
    # x = 2ᵉ·m with √½ ≤ m < √2, and ln m = 2 atanh((m − 1) / (m + 1)).
    subnormal = x < _TINY
    bits = select(subnormal, x * 2.0**64, x).view(I64)
    biased = (bits + ((1023 << 52) - _SQRT_HALF_BITS)) >> 52
    m = (bits - ((biased - 1023) << 52)).view(F64)
    e = (biased | constant(2.0**52, F64).view(I64)).view(F64) - (2.0**52 + 1023)
    ratio = (m - 1) / (m + 1)
    return fma(ratio, _polynomial(ratio * ratio, _ATANH), select(subnormal, e - 64, e))


def _exp2(y: Value) -> Value:
    y = clip(y, -1100, 1100)
    whole = (y + _ROUNDER) - _ROUNDER
    half = (whole * 0.5 + _ROUNDER) - _ROUNDER  # two factors reach past the normal exponents
    return _polynomial(y - whole, _EXP2) * _two_to(half) * _two_to(whole - half)


def _two_to(whole: Value) -> Value:
    return ((whole + (_ROUNDER + 1023)).view(I64) << 52).view(F64)
