"""Each metric's exact score, for pairs of float64 rows: `kernels/formulas.py` in torch.

Equal rows must get equal bits. torch's own sums do not promise that, since their order depends on
a tensor's shape and alignment, so sums here are made of additions in one fixed order.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from lookalike.search.metrics import Metric

_EXPONENT_BITS = 0x7FF0_0000_0000_0000


def score(metric: Metric, q: Tensor, x: Tensor) -> Tensor:
    """The distance from each row of `q` to the same row of `x`."""
    return _FORMULAS[metric.name](q, x, metric.parameter)


def total(values: Tensor) -> Tensor:
    """Each row's sum, by halves."""
    while (width := values.shape[1]) > 1:
        half = width // 2
        sums = values[:, :half] + values[:, half : 2 * half]
        if width % 2:
            sums[:, 0] += values[:, -1]
        values = sums
    return values[:, 0]


def scaled(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Rows that can be squared safely, and their sizes: powers of two, which round nothing."""
    bits = rows.abs().amax(1).view(torch.int64) & _EXPONENT_BITS
    sizes = bits.view(torch.float64).clamp(2.0**-1022, 2.0**1023)
    return rows / sizes[:, None], sizes


def cosine_length(rows: Tensor, sizes: Tensor, eps: float) -> Tensor:
    """The squared lengths of scaled rows, with `eps` as the least length before scaling."""
    least = torch.full_like(sizes, eps) / sizes
    return torch.maximum(total(rows * rows), least * least)


def _euclidean(q: Tensor, x: Tensor, _: float) -> Tensor:
    gaps, sizes = scaled(q - x)
    return total(gaps * gaps).sqrt() * sizes


def _minkowski(q: Tensor, x: Tensor, p: float) -> Tensor:
    # Not `pow`: on a CPU, the last few elements of a tensor get another routine than the rest.
    gaps = (q - x).abs()
    largest = gaps.amax(1)
    powers = ((gaps / largest[:, None]).log() * p).exp()
    root = (total(powers).log() * (0.5 / p)).exp()  # in two factors, since one may overflow
    return torch.where((largest > 0) & (largest < math.inf), largest * root * root, largest)


def _cosine(q: Tensor, x: Tensor, eps: float) -> Tensor:
    (q, q_sizes), (x, x_sizes) = scaled(q), scaled(x)
    lengths = (cosine_length(q, q_sizes, eps) * cosine_length(x, x_sizes, eps)).sqrt()
    return 1 - torch.where(lengths > 0, total(q * x) / lengths, 0).clamp(-1, 1)


def _dot(q: Tensor, x: Tensor, _: float) -> Tensor:
    plain = total(q * x)
    (q, q_sizes), (x, x_sizes) = scaled(q), scaled(x)
    rescued = total(q * x) * q_sizes.minimum(x_sizes) * q_sizes.maximum(x_sizes)
    return 0 - torch.where(plain.isfinite(), plain, rescued)


def _hamming(q: Tensor, x: Tensor, _: float) -> Tensor:
    # CUDA divides by a Python number through its reciprocal, which would put 3/10 above 0.3.
    unequal = (q != x).sum(1).double()
    return unequal / torch.full_like(unequal, q.shape[1])


def _haversine(q: Tensor, x: Tensor, _: float) -> Tensor:
    north, east = (q * 0.5 - x * 0.5).sin().unbind(1)
    circles = q.cos()[:, 0] * x.cos()[:, 0]
    return 2 * (north * north + circles * east * east).clamp(0, 1).sqrt().asin()


_FORMULAS: dict[str, Callable[[Tensor, Tensor, float], Tensor]] = {
    "euclidean": _euclidean,
    "sqeuclidean": lambda q, x, _: total((q - x).square()),
    "manhattan": lambda q, x, _: total((q - x).abs()),
    "chebyshev": lambda q, x, _: (q - x).abs().amax(1),
    "minkowski": _minkowski,
    "cosine": _cosine,
    "dot": _dot,
    "hamming": _hamming,
    "haversine": _haversine,
}
