"""The exact searches that lookalike is compared with, each at its best.

A peer is a function of (rows, metric, p) that builds whatever it keeps and returns a search, a
function of (queries, k) that gives row numbers. It returns None for a job that it cannot do.
"""

from importlib.util import find_spec

import faiss
import numpy as np
import torch
from pykdtree.kdtree import KDTree
from scipy.spatial import cKDTree
from sklearn.neighbors import NearestNeighbors

_POWERS = {"euclidean": 2, "manhattan": 1, "chebyshev": np.inf}
_BY_PRODUCTS = ("euclidean", "cosine", "dot")


def _seen(values, metric):
    """Cosine is the inner product of unit rows, or as good as their Euclidean distance."""
    return values / np.linalg.norm(values, axis=1, keepdims=True) if metric == "cosine" else values


def faiss_flat(rows, metric, p):
    kinds = {"euclidean": "L2", "manhattan": "L1", "chebyshev": "Linf", "minkowski": "Lp"}
    index = faiss.IndexFlat(
        rows.shape[1], getattr(faiss, f"METRIC_{kinds.get(metric, 'INNER_PRODUCT')}")
    )
    index.metric_arg = p or 0
    index.add(_seen(rows, metric))
    return lambda queries, k: index.search(_seen(queries, metric), k)[1]


def faiss_panorama(rows, metric, p):
    width = rows.shape[1]
    if metric not in ("euclidean", "cosine") or width < 32:
        return None
    levels = faiss.IndexFlatL2Panorama(width, max(2, min(width // 32, 16)), 1024)
    index = faiss.IndexPreTransform(faiss.PCAMatrix(width, width), levels)
    index.train(_seen(rows[:: max(1, len(rows) // 10_000)], metric))
    index.add(_seen(rows, metric))
    return lambda queries, k: index.search(_seen(queries, metric), k)[1]


def _estimator(kind, algorithm):
    def build(rows, metric, p):
        if metric == "dot" or (algorithm == "kd_tree" and rows.shape[1] > 30):
            return None
        power = _POWERS.get(metric, p or 2)
        named = {"metric": "chebyshev"} if power == np.inf else {"p": power}
        jobs = -1 if algorithm == "kd_tree" else None  # brute force has threads of its own
        fitted = kind(algorithm=algorithm, n_jobs=jobs, **named).fit(_seen(rows, metric))
        return lambda queries, k: fitted.kneighbors(_seen(queries, metric), k)[1]

    return build


def _by_matrix(convert, top, block_values):
    def build(rows, metric, p):
        if metric not in _BY_PRODUCTS:
            return None
        kept = convert(_seen(rows, metric))
        halves = (kept * kept).sum(1) / 2 if metric == "euclidean" else None

        def search(queries, k):
            queries, block, found = convert(_seen(queries, metric)), block_values // len(rows), []
            for start in range(0, len(queries), block + 1):
                scores = queries[start : start + block + 1] @ kept.T
                if halves is not None:
                    scores -= halves
                found.append(top(scores, k))
            return np.concatenate(found)

        return search

    return build


def _numpy_top(scores, k):
    best = np.argpartition(scores, -k)[:, -k:]
    return np.take_along_axis(best, np.argsort(-np.take_along_axis(scores, best, 1)), 1)


def scipy_tree(rows, metric, p):
    if metric in ("cosine", "dot") or rows.shape[1] > 30:
        return None
    tree = cKDTree(rows, balanced_tree=False, compact_nodes=False)
    return lambda queries, k: tree.query(queries, k, p=_POWERS.get(metric, p), workers=-1)[1]


def pykdtree(rows, metric, p):
    if metric != "euclidean" or rows.shape[1] > 30:
        return None
    tree = KDTree(rows)
    return lambda queries, k: tree.query(queries, k)[1]


PEERS = {
    "FAISS": faiss_flat,
    "Panorama": faiss_panorama,
    "scikit-learn": _estimator(NearestNeighbors, "brute"),
    "scikit-learn k-d": _estimator(NearestNeighbors, "kd_tree"),
    "torch": _by_matrix(torch.from_numpy, lambda scores, k: scores.topk(k)[1].numpy(), 2**24),
    "NumPy": _by_matrix(np.asarray, _numpy_top, 2**24),
    "cKDTree": scipy_tree,
    "pykdtree": pykdtree,
}
if find_spec("sklearnex"):
    from sklearnex.neighbors import NearestNeighbors as IntelNeighbors

    PEERS["intelex"] = _estimator(IntelNeighbors, "brute")
    PEERS["intelex k-d"] = _estimator(IntelNeighbors, "kd_tree")
