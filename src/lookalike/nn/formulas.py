"""The metrics in plain torch operations: what gradients flow through, and what an export records.

All is float64 and taken from differences, as in the search engine, and no step depends on a number
of rows. The operations are those that onnxruntime runs in float64 from opset 11 on, which is why
`where` stands in for `clamp`, and a sine for a cosine.
"""

import math

import torch
from torch import Tensor

from lookalike.nn.inputs import is_traced


def unit(rows: Tensor, eps: float = 0.0) -> Tensor:
    """Each row over max(its length, eps). A zero row stays zero, and gets no gradient."""
    scaled, largest = _over_largest(rows)
    length = _root(_total(scaled.square())[..., None], 2)
    direction = scaled / _or_one(length) * (length > 0).double()
    if not eps:
        return direction
    floor = _constant(eps, rows)
    return torch.where(length * largest < floor, rows / floor, direction)


def bounded(cosines: Tensor) -> Tensor:
    one = _constant(1, cosines)
    return torch.where(cosines > one, one, torch.where(cosines < -one, -one, cosines))


def distance(a: Tensor, b: Tensor, metric: str, p: float | None) -> Tensor:
    """Row against row, with broadcasting, under any metric but cosine."""
    if metric == "dot":
        return -_total(a * b)
    if metric == "hamming":
        return (a - b).abs().sign().mean(-1)
    if metric == "haversine":
        return _haversine(a, b)
    gaps = (a - b).abs()
    if metric == "sqeuclidean":
        return _total(gaps.square())
    order = {"euclidean": 2.0, "manhattan": 1.0, "chebyshev": math.inf}.get(metric, p)
    assert order is not None, metric
    if order == 1:
        return _total(gaps)
    if order == math.inf:
        return gaps.max(-1).values
    # One scale for all rows keeps the ties that exact sums have, such as (3, 4) with (5, 0). Past
    # the range where that is safe, each row is scaled by its own largest gap.
    power = _constant(order, gaps)
    total = _total(_power(gaps, power))
    scaled, largest = _over_largest(gaps)
    rescaled = _root(_total(_power(scaled, power)), order) * largest[..., 0]
    safe = (total > _constant(1e-290, gaps)) & (total < _constant(1e290, gaps))
    return torch.where(safe, _root(total, order), rescaled)


def best(scores: Tensor, count: int | Tensor, largest: bool) -> tuple[Tensor, Tensor]:
    """The best scores of each row and their places. Equal scores go by place."""
    if torch.onnx.is_in_onnx_export():  # ONNX's TopK promises that order, and torch's does not
        return scores.topk(count, -1, largest)
    values, places = scores.sort(dim=-1, descending=largest, stable=True)
    return values[..., :count], places[..., :count]


def _haversine(a: Tensor, b: Tensor) -> Tensor:
    right_angle = _constant(math.pi / 2, a)
    halves = ((a - b) / 2).sin().square()
    cosines = (right_angle - a[..., 0]).sin() * (right_angle - b[..., 0]).sin()
    squared = halves[..., 0] + cosines * halves[..., 1]
    # onnxruntime's arcsine is float32. Below 45° one Newton step makes it float64.
    near = squared < 0.5
    sine = _root(torch.where(near, squared, 1 - squared), 2)
    angle = sine.float().asin().double()
    angle = angle - (angle.sin() - sine) / (right_angle - angle).sin()
    return 2 * torch.where(near, angle, right_angle - angle)


def _total(values: Tensor) -> Tensor:
    """Each row's sum. onnxruntime's own adds in an order that depends on the row's address, which
    would part equal rows; a running sum has one order.
    """
    return values.cumsum(values.ndim - 1)[..., -1] if is_traced() else values.sum(-1)


def _over_largest(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Rows scaled so that their powers neither overflow nor vanish, and the scales."""
    largest = _or_one(rows.detach().abs().max(-1, keepdim=True).values)
    return rows / largest, largest


def _root(values: Tensor, order: float) -> Tensor:
    if order == 2:
        return _or_one(values).sqrt() * (values > 0).double()
    return _power(values, _constant(1 / order, values))


def _power(values: Tensor, power: Tensor) -> Tensor:
    """Of values that are 0 or more. At 0 the gradient is 0, where torch's could be infinite."""
    return _or_one(values) ** power * (values > 0).double()


def _or_one(values: Tensor) -> Tensor:
    return torch.where(values > 0, values, _constant(1, values))


def _constant(value: float, like: Tensor) -> Tensor:
    """A float64 tensor, made in the way that the exporter at work neither rounds nor warns of."""
    if torch.jit.is_tracing():
        return like.new_full((), value)
    return like.new_tensor(value)
