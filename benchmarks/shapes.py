"""Every other shape of search, beside the fastest exact peer on each.

python -m benchmarks.shapes [narrow metrics single large_k joins matrices sparse one_off upkeep]
"""

import sys
import tempfile
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import NearestNeighbors
from sparse_dot_topn import sp_matmul_topn

import lookalike as la
from benchmarks import data, race
from benchmarks.peers import PEERS, faiss
from benchmarks.race import Time, seconds
from benchmarks.search import QUERIES, REAL, normal


def report(title: str, ours: float, *peers: Time) -> None:
    race.line(title, *race.versus(ours, min(peers, key=lambda peer: peer.seconds)))


def shape(rows) -> str:
    return f"{rows.shape[0]:,} × {rows.shape[1]:,}"


def searched(name: str, queries, rows, k=10, metric="euclidean", p=None) -> None:
    peer = race.fastest_peers(queries, rows, k, metric, p).search
    index = race.checked_index(queries, rows, k, metric, p).prepare(k=k)
    report(f"{name}, {shape(rows)}", seconds(partial(index.search, queries, k)), peer)


def one_call(queries, rows) -> tuple[float, Time]:
    """The seconds of `nearest`, and of the fastest peer's build and search."""
    race.check(la.nearest(queries, rows)[1], queries, rows)
    peer = race.fastest_peers(queries, rows, 10, only=set(PEERS) - {"Panorama"}).whole
    return seconds(partial(la.nearest, queries, rows)), peer


def built_and_searched(name: str, queries, rows) -> None:
    report(f"{name}, {shape(rows)}", *one_call(queries, rows))


def narrow() -> None:
    """Narrow rows: build, and 5,000 queries"""
    random = np.random.default_rng(0)
    for name in ("shuttle", "credit", "letter"):
        built_and_searched(name, *np.split(random.permutation(data.standardised(name)[0]), [5000]))
    for rows, width in ((1_000_000, 2), (1_000_000, 3), (1_000_000, 8), (100_000, 30)):
        values = random.random((rows + 5000, width), np.float32)
        built_and_searched("uniform", *np.split(values, [5000]))


def metrics() -> None:
    """Other metrics"""
    words = REAL["word2vec"]()
    searched(
        "Manhattan, 300 queries, Fashion-MNIST",
        *np.split(data.fashion()[0], [300]),
        10,
        "manhattan",
    )
    queries, rows = np.split(normal(100_000, 64), [QUERIES])
    searched("Manhattan, 300 queries far outside", queries[:300] + 5, rows, 10, "manhattan")
    searched("Chebyshev, 200 queries, word2vec", *np.split(words, [200]), 10, "chebyshev")
    for p in (3, 2.5):
        searched(f"p = {p}, 48 queries, word2vec", *np.split(words, [48]), 10, "minkowski", p)
    random = np.random.default_rng(0)
    for metric, algorithm, values in (
        ("hamming", "brute", random.integers(4, size=(30_300, 64)).astype(np.float32)),
        ("haversine", "ball_tree", random.uniform([-1.5, -3], [1.5, 3], (200_300, 2))),
    ):
        queries, rows = np.split(values, [300])
        peer = NearestNeighbors(n_neighbors=10, metric=metric, algorithm=algorithm).fit(rows)
        index = la.Index(rows, metric)
        np.testing.assert_allclose(index.search(queries)[0], peer.kneighbors(queries)[0], 1e-6)
        theirs = Time("scikit-learn", seconds(partial(peer.kneighbors, queries)))
        report(
            f"{metric}, 300 queries, {shape(rows)}", seconds(partial(index.search, queries)), theirs
        )


def single() -> None:
    """One query"""
    for rows, width in ((100_000, 128), (500_000, 384), (1_000_000, 64), (1000, 16)):
        values = normal(rows, width)
        searched("normal", values[:1], values[QUERIES:])
    search = PEERS["scikit-learn"](values[QUERIES:], "euclidean", None)
    theirs = Time("scikit-learn", seconds(partial(search, values[:1], 10)))
    report("the same", seconds(partial(la.Index(values[QUERIES:]).search, values[:1])), theirs)


def large_k() -> None:
    """Large k, 2,000 queries"""
    for name, values in (("MiniLM", data.minilm()), ("normal", normal(200_000, 64))):
        for k in (100, 1000):
            searched(f"k = {k:,}, {name}", *np.split(values, [QUERIES]), k)


def joins() -> None:
    """Self-joins, radii and masks on MiniLM vectors"""
    queries, rows = np.split(data.minilm(), [QUERIES])
    some = rows[:20_000]
    race.check(np.column_stack([range(len(some)), la.nearest(some)[1]]), some, some)
    peer = race.fastest_peers(some, some, 11, only=("FAISS", "intelex", "torch")).whole
    report(f"self-join, {shape(some)}", seconds(partial(la.nearest, some)), peer)

    index, flat = la.Index(rows).prepare(), faiss.IndexFlatL2(rows.shape[1])
    flat.add(rows)
    radius = float(np.median(index.search(queries)[0][:, -1]))
    found = sum(map(len, index.within(queries, radius)[1]))
    assert abs(flat.range_search(queries, radius**2)[0][-1] - found) <= found * 1e-3
    estimator = NearestNeighbors(radius=radius, algorithm="brute").fit(rows)
    report(
        f"radius, {found / QUERIES:.0f} rows a query",
        seconds(partial(index.within, queries, radius)),
        Time("FAISS", seconds(partial(flat.range_search, queries, radius**2), 2)),
        Time("scikit-learn", seconds(partial(estimator.radius_neighbors, queries), 1)),
    )
    for share in (0.5, 0.01):
        # A peer is at its best on a copy of the rows that the mask keeps.
        where = np.random.default_rng(0).random(len(rows)) < share
        found = np.cumsum(where)[index.search(queries, 10, where)[1]] - 1
        race.check(found, queries, rows[where])
        peer = race.fastest_peers(queries, rows[where], 10, only=set(PEERS) - {"Panorama"}).whole
        peer = peer._replace(seconds=peer.seconds + seconds(partial(rows.__getitem__, where)))
        report(
            f"a mask that keeps {share:.0%}",
            seconds(partial(index.search, queries, 10, where)),
            peer,
        )


def matrices() -> None:
    """Full matrices and paired rows, in float64"""
    random = np.random.default_rng(0)
    for metric, width in (
        ("euclidean", 4),
        ("euclidean", 32),
        ("euclidean", 256),
        ("cosine", 256),
        ("cityblock", 64),
    ):
        a, b = random.standard_normal((2, 3000, width))
        np.testing.assert_allclose(
            la.pairwise_distances(a[:99], b, metric), cdist(a[:99], b, metric), 1e-12
        )
        ours, title = (
            seconds(partial(la.pairwise_distances, a, b, metric)),
            f"{metric}, 3,000² × {width}",
        )
        report(title, ours, Time("SciPy", seconds(partial(cdist, a, b, metric), 2)))
        if metric != "cityblock":
            report(
                "the same",
                ours,
                Time("scikit-learn", seconds(partial(pairwise_distances, a, b, metric))),
            )
    a, b = random.standard_normal((2, 200_000, 64))

    def paired() -> np.ndarray:
        gaps = a - b
        return np.sqrt(np.einsum("ij,ij->i", gaps, gaps))

    np.testing.assert_allclose(la.distance(a, b), paired(), 1e-12)
    report(
        f"paired, {shape(a)}", seconds(partial(la.distance, a, b)), Time("NumPy", seconds(paired))
    )


def sparse() -> None:
    """Sparse TF-IDF: cosine top 10 for 5,000 queries"""
    rows = TfidfVectorizer(dtype=np.float32).fit_transform(data.sentences())
    queries = rows[np.random.default_rng(0).choice(rows.shape[0], 5000)]
    index, transposed = la.Index(rows, "cosine"), rows.T.tocsr()
    peer = partial(sp_matmul_topn, queries, transposed, 10, sort=True, n_threads=la.get_threads())
    sums = (1 - index.search(queries)[0]).sum(1)
    np.testing.assert_allclose(sums, np.asarray(peer().sum(1)).ravel(), atol=1e-4)
    report(
        shape(rows), seconds(partial(index.search, queries)), Time("sparse_dot_topn", seconds(peer))
    )


def one_off() -> None:
    """One call of `nearest`, against a peer's build and search: the shapes that lose"""
    ratios = []
    for rows, width, queries in product(
        (100, 1000, 10_000, 100_000), (4, 16, 64, 256, 768), (1, 10, 30, 100, 300, 1000, 10_000)
    ):
        if not 3e7 < rows * (width + 30) * (queries + 10) < 4e9:
            continue
        some, others = np.split(normal(rows + queries, width)[QUERIES:], [queries])
        ours, peer = one_call(some, others)
        if peer.seconds > 1e-3:
            ratios.append(peer.seconds / ours)
            if ours > peer.seconds:
                report(f"{queries:,} queries, {shape(others)}", ours, peer)
    print()
    race.summary(f"{len(ratios)} shapes that take a peer over 1 ms", ratios)


def upkeep() -> None:
    """Keeping an index of a million rows of 224 columns"""
    rows = normal(1_000_000, 224)[QUERIES:]
    index, flat = la.Index(rows), faiss.IndexFlatL2(rows.shape[1])
    flat.add(rows)
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = Path(folder, "rows.lookalike"), str(Path(folder, "rows.faiss"))
        index.save(ours)
        faiss.write_index(flat, theirs)
        race.check(la.load(ours).search(rows[:2])[1], rows[:2], rows)
        mapped = Time(
            "FAISS, mapped", seconds(partial(faiss.read_index, theirs, faiss.IO_FLAG_MMAP_IFC))
        )
        report(f"open {ours.stat().st_size / 1e9:.1f} GB", seconds(partial(la.load, ours)), mapped)
    added = Time("FAISS", seconds(partial(flat.add, rows[:1000]), 1))
    report("add 1,000 rows", seconds(partial(index.add, rows[:1000]), 1), added)


SUITES = [narrow, metrics, single, large_k, joins, matrices, sparse, one_off, upkeep]

if __name__ == "__main__":
    race.introduce()
    for suite in SUITES:
        if suite.__name__ in sys.argv[1:] or not sys.argv[1:]:
            race.heading(suite.__doc__, "Case", "Fastest peer", "lookalike", "Ratio")
            suite()
