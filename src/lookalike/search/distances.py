"""Distances and similarities, row against row or all against all."""

import math
from typing import Any

import numpy as np

from lookalike.progress import Progress, track
from lookalike.search import inputs
from lookalike.search.dense_distances import distance_matrix, pair_distances
from lookalike.search.metrics import Metric, resolve


def distance(a: Any, b: Any, metric: str = "euclidean", p: float | None = None) -> Any:
    """The distance from each row of `a` to the matching row of `b`, with NumPy's broadcasting.

    Rows lie along the last axis. Two vectors give one number.

    >>> float(distance([1, 2, 3], [4, 5, 6], "manhattan"))
    9.0
    """
    return inputs.returning(a, b)(_paired(a, b, resolve(metric, p)))


def similarity(a: Any, b: Any, eps: float = 0.0) -> Any:
    """The cosine similarity of matching rows, in [−1, 1], with NumPy's broadcasting.

    A zero vector has similarity 0 to everything. With `eps`, the result is
    x·y / (max(‖x‖, eps) · max(‖y‖, eps)), as in torch.
    """
    return inputs.returning(a, b)(1 - _paired(a, b, resolve("cosine", eps=eps)))


def pairwise_distances(
    a: Any,
    b: Any = None,
    metric: str = "euclidean",
    p: float | None = None,
    *,
    progress: Progress = False,
) -> Any:
    """The float64 matrix of distances from every row of `a` to every row of `b` (or of `a`)."""
    return inputs.returning(a, b)(_matrix(a, b, resolve(metric, p), progress))


def similarity_matrix(
    a: Any, b: Any = None, eps: float = 0.0, *, progress: Progress = False
) -> Any:
    """The float64 matrix of cosine similarities of every row of `a` to every row of `b`."""
    distances = _matrix(a, b, resolve("cosine", eps=eps), progress)
    return inputs.returning(a, b)(np.subtract(1, distances, out=distances))


def _matrix(a: Any, b: Any, metric: Metric, progress: Progress) -> np.ndarray:
    left = inputs.as_batch(a, "a")
    if b is None:
        right = left
    else:
        right = inputs.as_batch(inputs.in_order_of(b, inputs.column_names(a)), "b")
        if not left.shape[0] or not right.shape[0]:
            return np.empty((left.shape[0], right.shape[0]))
        inputs.as_batch(right, "b", left.shape[1], "a")
        inputs.check_finite(right, "b")
    inputs.check_finite(left, "a")
    sparse = inputs.is_sparse(left) or inputs.is_sparse(right)
    metric.check(left.shape[1], sparse)
    inputs.check_result_size(left.shape[0] * right.shape[0], 8)
    with track(progress, "Measuring", left.shape[0] * right.shape[0]) as advance:
        if sparse:
            from lookalike.search.sparse import sparse_matrix

            return sparse_matrix(metric, left, right, advance)
        return distance_matrix(metric, inputs.contiguous(left), inputs.contiguous(right), advance)


def _paired(a: Any, b: Any, metric: Metric) -> Any:
    left = inputs.as_array(a, "a")
    right = inputs.as_array(inputs.in_order_of(b, inputs.column_names(a)), "b")
    left, right = (x if x.ndim else x.reshape(1) for x in (left, right))
    width, sparse = left.shape[-1], inputs.is_sparse(left) or inputs.is_sparse(right)
    inputs.check_width(left, "a")
    if right.shape[-1] != width:
        raise ValueError(f"widths differ: {width} columns in a, {right.shape[-1]} in b")
    metric.check(width, sparse)
    try:
        shape = np.broadcast_shapes(left.shape[:-1], right.shape[:-1])
    except ValueError:
        raise ValueError(
            f"a has shape {left.shape} and b {right.shape}, so their rows do not pair up. "
            "For every row against every row, use pairwise_distances or similarity_matrix."
        ) from None
    inputs.check_result_size(math.prod(shape), 8)

    def check() -> None:
        inputs.check_finite(left if left.ndim == 2 else left.reshape(-1, width), "a")
        inputs.check_finite(right if right.ndim == 2 else right.reshape(-1, width), "b")

    if sparse:
        from lookalike.search.sparse import sparse_pairs

        check()
        return sparse_pairs(metric, left, right, shape)
    distances = _broadcast(metric, left, right, shape)
    if not metric.spreads_nan or not np.isfinite(distances).all():
        check()
    return distances[()]


def _broadcast(metric: Metric, a: np.ndarray, b: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Pair rows up without copying the repeated ones: one run along the longest axis at a time."""
    width = a.shape[-1]
    a, b = (x if x.strides[-1] == x.itemsize else np.ascontiguousarray(x) for x in (a, b))
    if a.shape == b.shape:
        return pair_distances(metric, a.reshape(-1, width), b.reshape(-1, width)).reshape(shape)
    out, longest = np.empty(shape), int(np.argmax(shape))
    lines = np.moveaxis(out, longest, -1)
    a, b = (np.moveaxis(np.broadcast_to(x, (*shape, width)), longest, -2) for x in (a, b))
    for run in np.ndindex(lines.shape[:-1]):
        lines[run] = pair_distances(metric, a[run], b[run])
    return out
