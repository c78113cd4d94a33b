"""Exact distances between sparse rows that have been checked. Nothing is made dense."""

import numpy as np

from lookalike.kernels import isa
from lookalike.kernels.jit import frozen
from lookalike.kernels.pairs import DOUBLE, scorer
from lookalike.kernels.sparse import Csr, Scorer, score_pairs
from lookalike.progress import Advance
from lookalike.search import inputs, threads
from lookalike.search.inputs import Rows
from lookalike.search.metrics import Metric

_BY_PRODUCTS = ("cosine", "dot", "euclidean", "sqeuclidean")
_CANCELLATION = 1 / 16  # below this share of ‖q‖² + ‖x‖², a squared distance is scored again


def as_csr(rows: Rows, values: type = np.float64, places: type = np.int64) -> Csr:
    kinds = (rows.indptr, np.int64), (rows.indices, places), (rows.data, values)
    return Csr(*(frozen(np.ascontiguousarray(array, kind)) for array, kind in kinds))


def longest_row(rows: Rows) -> int:
    return int(np.diff(rows.indptr).max(initial=0))


def new_scorer(metric: Metric, width: int, entries: int) -> Scorer:
    """For one thread, and pairs with at most this many entries between them."""
    address = scorer(isa.current(), metric.formula, DOUBLE).address
    return Scorer(
        address, metric.parameter, width * (metric.name == "hamming"), np.zeros((3, entries + 2))
    )


def row_sums(rows: Rows, values: np.ndarray) -> np.ndarray:
    """Each row's sum of `values`, which stand in for its own."""
    owners = np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))
    return np.bincount(owners, values, rows.shape[0]).astype(np.float64)


def is_moderate(rows: Rows) -> bool:
    """Whether the values' squares and products stay far inside float64."""
    sizes = abs(rows.data[rows.data != 0])
    return bool(sizes.min(initial=1) >= 1e-100 and sizes.max(initial=1) <= 1e100)


class _Pairs:
    def __init__(self, metric: Metric, a: Rows, b: Rows) -> None:
        self.a, self.b = as_csr(a), as_csr(b)
        self.scorer = metric, a.shape[1], longest_row(a) + longest_row(b)
        entries = a.nnz / max(a.shape[0], 1) + b.nnz / max(b.shape[0], 1)
        self.seconds_each = (20 + entries * (2 + 0.1 * metric.score_cost)) * 1e-9

    def __call__(self, a_rows: np.ndarray, b_rows: np.ndarray, out: np.ndarray) -> np.ndarray:
        a_rows, b_rows = (frozen(np.ascontiguousarray(x, np.int64)) for x in (a_rows, b_rows))
        score_pairs(new_scorer(*self.scorer), self.a, a_rows, self.b, b_rows, out)
        return out


def sparse_pairs(metric: Metric, a: Rows, b: Rows, shape: tuple[int, ...]) -> np.ndarray:
    """Matching rows, where either side may be a single row."""
    if len(shape) > 1:
        raise ValueError("a sparse matrix pairs up with 1-D or 2-D input only")
    a, b, out = inputs.as_sparse(a, "a"), inputs.as_sparse(b, "b"), np.empty(shape)
    score = _Pairs(metric, a, b)

    def work(start: int, stop: int) -> None:
        pairs = np.arange(start, stop)
        score(pairs % a.shape[0], pairs % b.shape[0], out[start:stop])

    threads.in_pieces(len(out), score.seconds_each, work)
    return out


def sparse_matrix(metric: Metric, a: Rows, b: Rows, advance: Advance) -> np.ndarray:
    a, b = inputs.as_sparse(a, "a"), inputs.as_sparse(b, "b")
    out, score, count = np.empty((a.shape[0], b.shape[0])), _Pairs(metric, a, b), b.shape[0]

    def one_by_one(start: int, stop: int) -> None:
        score(*np.divmod(np.arange(start, stop), count), out.reshape(-1)[start:stop])

    narrow = a.shape[1] <= 2**24  # a transpose takes memory for each column
    if not (metric.name in _BY_PRODUCTS and narrow and is_moderate(a) and is_moderate(b)):
        threads.in_pieces(out.size, score.seconds_each, one_by_one, advance=advance)
        return out

    a_squares, b_squares, transposed = row_sums(a, a.data**2), row_sums(b, b.data**2), b.T.tocsr()

    def by_products(start: int, stop: int) -> None:
        block = (a[start:stop] @ transposed).toarray(out=out[start:stop])
        if metric.name == "cosine":
            for squares in (a_squares[start:stop, None], b_squares):
                block /= np.maximum(np.sqrt(squares), max(metric.parameter, 1e-150))
            np.subtract(1, block.clip(-1, 1, out=block), out=block)
        elif metric.is_dot:
            np.subtract(0, block, out=block)
        else:
            both = a_squares[start:stop, None] + b_squares
            np.maximum(both - 2 * block, 0, out=block)
            q, x = np.nonzero(block < both * _CANCELLATION)
            if metric.name == "euclidean":
                np.sqrt(block, out=block)
            block[q, x] = score(q + start, x, np.empty(len(q)))

    threads.in_pieces(
        len(out), count * 10e-9, by_products, advance=lambda rows: advance(rows * count)
    )
    return out
