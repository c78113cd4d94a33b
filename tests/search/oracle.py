"""An independent statement of the promise, in NumPy's widest floats."""

import numpy as np

METRICS = [
    ("euclidean", None),
    ("sqeuclidean", None),
    ("manhattan", None),
    ("chebyshev", None),
    ("cosine", None),
    ("dot", None),
    ("hamming", None),
    ("minkowski", 3),
    ("minkowski", 2.7),
    ("minkowski", 0.5),
    ("minkowski", 100),
]
TOLERANCE = 1e-12


def wide(rows):
    return np.asarray(rows).astype(np.float64).astype(np.longdouble)


@np.errstate(all="ignore")
def distances(queries, rows, metric="euclidean", p=None, eps=0.0):
    """All distances, and the error that the promise allows in each."""
    q, x = wide(queries)[:, None], wide(rows)[None]
    lengths = [np.sqrt((side * side).sum(-1)) for side in (q, x)]
    allowed = None
    if metric == "cosine":
        scale = np.maximum(lengths[0], eps) * np.maximum(lengths[1], eps)
        found, allowed = 1 - np.where(scale > 0, (q * x).sum(-1) / scale, 0), 1
    elif metric == "dot":
        found, allowed = -(q * x).sum(-1), lengths[0] * lengths[1]
    elif metric == "hamming":
        found = (q != x).mean(-1)
    elif metric == "haversine":
        halves = np.sin((q - x) / 2) ** 2
        circles = np.cos(q[..., 0]) * np.cos(x[..., 0])
        found = 2 * np.arcsin(np.sqrt(halves[..., 0] + circles * halves[..., 1]))
    else:
        found = _norms(abs(q - x), metric, p)
    allowed = TOLERANCE * (found if allowed is None else allowed) + np.zeros(found.shape) + 1e-320
    return found.astype(np.float64), allowed.astype(np.float64)


def _norms(gaps, metric, p):
    if metric == "chebyshev":
        return gaps.max(-1)
    if metric == "manhattan":
        return gaps.sum(-1)
    if metric == "minkowski":
        largest = gaps.max(-1)
        ratios = (gaps / np.where(largest > 0, largest, 1)[..., None]).astype(np.float64)
        return largest * (ratios**p).sum(-1).astype(np.longdouble) ** (1 / np.longdouble(p))
    squares = (gaps * gaps).sum(-1)
    return squares if metric == "sqeuclidean" else np.sqrt(squares)


@np.errstate(all="ignore")
def assert_close(found, expected, allowed):
    assert ((found == expected) | (abs(found - expected) <= allowed)).all()


@np.errstate(all="ignore")
def assert_nearest(result, queries, rows, metric="euclidean", p=None, eps=0.0, usable=True):
    """`usable` says which (query, row) pairs may be found."""
    found, numbers = result
    exact, allowed = distances(queries, rows, metric, p, eps)
    usable = np.broadcast_to(usable, exact.shape)
    assert (found.dtype, numbers.dtype) == (np.float64, np.int64)
    assert numbers.min(initial=0) >= 0
    chosen = np.arange(len(exact))[:, None], numbers
    assert usable[chosen].all()
    assert_close(found, exact[chosen], allowed[chosen])
    tied = found[:, 1:] == found[:, :-1]
    assert ((found[:, 1:] > found[:, :-1]) | (tied & (numbers[:, 1:] > numbers[:, :-1]))).all()
    left_out = usable.copy()
    left_out[chosen] = False
    assert not (left_out & (exact + allowed < found[:, -1:] - allowed[chosen][:, -1:])).any()
    rows = np.asarray(rows)
    for query, last in enumerate(numbers[:, -1]):
        assert not (left_out[query, :last] & (rows[:last] == rows[last]).all(1)).any()
