"""The estimators against scikit-learn's: fit + predict, choosing k, and the cost of voting.

python -m benchmarks.neighbors [small] [tables] [vectors] [manhattan] [auto] [voting] [graphs]
"""

import sys
import time
from functools import partial

import numpy as np
from sklearn import datasets
from sklearn import neighbors as theirs
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_limits

from benchmarks import data
from lookalike import neighbors as ours

MANHATTAN_QUERIES = 2000  # scikit-learn takes minutes for them all


def best_time(work):
    """The least seconds of five runs or a second of them, stopping at 10 s; and the result."""
    times = []
    while sum(times) < (10 if len(times) < 5 else 1):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def compiled_time(work):
    work()
    return best_time(work)


def labelled(name):
    if name == "fashion":
        return data.fashion()
    if name == "minilm":
        # The sentences have no labels, so each gets the nearest of 20 of them as its class.
        vectors = data.minilm()
        return vectors, (vectors @ vectors[:20].T).argmax(1)
    if name in data.TABLES:
        return data.standardised(name)
    return getattr(datasets, f"load_{name}")(return_X_y=True)


def split(name, most_queries=None):
    rows, y = labelled(name)
    test = np.arange(len(rows)) % 5 == 4
    return rows[~test], y[~test], rows[test][:most_queries]


def fit_and_predict(name, algorithms, most_queries=None, p=2):
    """scikit-learn gets its defaults, every core with each of `algorithms`, and one thread."""
    rows, y, queries = split(name, most_queries)

    def run(library, **options):
        return library.KNeighborsClassifier(p=p, **options).fit(rows, y).predict(queries)

    seconds, found = compiled_time(partial(run, ours))
    default, expected = best_time(partial(run, theirs))
    tuned = [best_time(partial(run, theirs, algorithm=a, n_jobs=-1))[0] for a in algorithms]
    if algorithms:
        with threadpool_limits(1):
            tuned.append(best_time(partial(run, theirs, algorithm="brute"))[0])
    # Where the answers differ, the last neighbour must be tied with the next.
    differ = queries[found != expected]
    if len(differ):
        distances, _ = ours.NearestNeighbors(n_neighbors=6, p=p).fit(rows).kneighbors(differ)
        assert np.allclose(distances[:, 4], distances[:, 5], rtol=1e-5)
    print(
        f"{name:14} p={p} {len(rows):6,} × {rows.shape[1]:3}, {len(queries):6,} queries: "
        f"{seconds * 1e3:8.2f} ms, {default / seconds:5.1f}× scikit-learn's defaults, "
        f"{min([default, *tuned]) / seconds:5.1f}× its best; {len(differ)} differ, by ties"
    )


def small():
    for name in ("iris", "wine", "breast_cancer", "digits"):
        fit_and_predict(name, ["brute"])


def tables():
    for name in ("letter", "shuttle", "credit"):
        fit_and_predict(name, ["brute", "kd_tree"])


def vectors():
    for name in ("fashion", "minilm"):
        fit_and_predict(name, [])  # at this width the defaults are brute force on every core


def manhattan():
    for name in ("fashion", "minilm"):
        fit_and_predict(name, [], MANHATTAN_QUERIES, p=1)


def auto():
    def search(rows, y, ks):
        return GridSearchCV(theirs.KNeighborsClassifier(), {"n_neighbors": ks}, n_jobs=-1).fit(
            rows, y
        )

    search(*labelled("iris"), range(1, 40))  # starts the workers
    for name in ("breast_cancer", "digits", "letter"):
        rows, y, _ = split(name)
        seconds, model = compiled_time(partial(ours.KNeighborsClassifier("auto").fit, rows, y))
        other, grid = best_time(partial(search, rows, y, range(1, 101)))
        print(
            f"{name:14} {len(rows):6,} rows: k = {model.n_neighbors_} in {seconds * 1e3:.1f} ms, "
            f"{other / seconds:.0f}× a grid search, which takes k = {grid.best_index_ + 1}"
        )


def voting():
    """Random labels make the most work, and two columns the quickest search."""
    rng = np.random.default_rng(0)
    sets = {"2 columns": rng.random((100_000, 2)), "letter": labelled("letter")[0]}
    for name, rows in sets.items():
        y, queries = rng.integers(0, 1000, len(rows)), rows[:10_000] + np.float32(0.001)
        for k in (5, 100):
            model = ours.KNeighborsClassifier(k, weights="distance").fit(rows, y)
            search, predict, proba = (
                compiled_time(partial(method, queries))[0] * 1e3
                for method in (model.kneighbors, model.predict, model.predict_proba)
            )
            print(
                f"{name:9} k = {k:3}, 1,000 classes: search {search:.1f} ms, "
                f"predict {predict:.1f} ms, predict_proba {proba:.1f} ms"
            )


def graphs():
    rows, y, queries = split("letter")
    jobs = {
        "KNeighborsTransformer": lambda kind: kind(n_neighbors=15).fit_transform(rows).sum(),
        "RadiusNeighborsTransformer": lambda kind: kind(radius=2).fit_transform(rows).sum(),
        "RadiusNeighborsClassifier": lambda kind: (
            kind(2, outlier_label="most_frequent").fit(rows, y).predict(queries)
        ),
        "NearestNeighbors": lambda kind: sum(
            map(len, kind(radius=2).fit(rows).radius_neighbors(queries)[1])
        ),
    }
    for name, job in jobs.items():
        seconds, found = compiled_time(partial(job, getattr(ours, name)))
        other, expected = best_time(partial(job, getattr(theirs, name)))
        assert np.allclose(found, expected, rtol=1e-5)
        print(f"{name:27} letter: {seconds * 1e3:6.1f} ms, {other / seconds:.1f}× scikit-learn")


if __name__ == "__main__":
    parts = (small, tables, vectors, manhattan, auto, voting, graphs)
    for part in parts:
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
