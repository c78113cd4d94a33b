"""Exports in onnxruntime: their speed beside skl2onnx's, their memory, and their answers.

python -m benchmarks.onnx_export [speed] [vectors] [memory] [metrics] [models] [large]
"""

import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
from sklearn import neighbors as theirs

import lookalike as la
from benchmarks import data, tabular
from benchmarks.race import duration, heading, line, seconds
from lookalike.export import onnx_inputs
from lookalike.neighbors import KNeighborsClassifier, KNeighborsRegressor

LARGE_BATCH, SINGLE_ROWS = 10_000, 20
# Each metric's p, and how many rows are fitted.
METRICS = dict.fromkeys(["euclidean", "sqeuclidean", "cosine", "dot"], (2, 10_000))
METRICS |= dict.fromkeys(["manhattan", "chebyshev", "hamming", "minkowski"], (3, 1000))

# In a process of its own: the growth of its peak memory, in MB, while it runs a batch.
PEAK = """
import sys, numpy as np, onnxruntime
def peak():
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1024
session = onnxruntime.InferenceSession(sys.argv[1])
batch = np.resize(np.load(sys.argv[2]), (int(sys.argv[3]), 16))
before = peak()
outputs = session.run(None, {"X": batch})
size = sum(output.nbytes for output in outputs) / 2**20
print(f"{peak() - before:,.0f} MB, for outputs of {size:,.0f} MB")
"""


def opened(path: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = la.get_threads()
    return onnxruntime.InferenceSession(path, options)


def letter(folder: Path, scaled: bool = False) -> tuple[dict[str, Path], np.ndarray, list]:
    """Our export and skl2onnx's two, 1,000 queries, and the two fitted classifiers."""
    from skl2onnx import to_onnx

    frame, target = data.table("letter")
    rows = data.standardised("letter")[0] if scaled else frame.drop(target).to_numpy()
    rows, labels, test = rows.astype(np.float32), frame[target].to_numpy(), slice(4, None, 5)
    X, y = np.delete(rows, test, 0), np.delete(labels, test)
    models = [kind(5).fit(X, y) for kind in (KNeighborsClassifier, theirs.KNeighborsClassifier)]
    paths = {"lookalike": la.to_onnx(models[0], folder / "ours.onnx").path}
    for name, more in {"skl2onnx": {}, "skl2onnx with CDist": {"optim": "cdist"}}.items():
        graph = to_onnx(models[1], X[:1], options={"zipmap": False, **more}, target_opset=17)
        paths[name] = folder / f"{name}.onnx"
        paths[name].write_bytes(graph.SerializeToString())
    return paths, rows[test][:1000], models


def speed(folder: Path) -> None:
    columns = ["graph", "rows/s", "ours is", "one query", "labels unlike its library's"]
    for scaled in (False, True):
        heading(f"KNN on letter, {'standardised' if scaled else 'as it is'}", *columns)
        (paths, queries, models), times = letter(folder, scaled), []
        for name, path in paths.items():
            run = partial(opened(path).run, None)
            unlike = run({"X": queries})[0] != models[name != "lookalike"].predict(queries)
            times.append(seconds(partial(run, {"X": queries})))
            single = duration(seconds(partial(run, {"X": queries[:1]})))
            rate, ratio = len(queries) / times[-1], times[-1] / times[0]
            line(name, f"{rate:,.0f}", f"{ratio:.1f}×", single, str(unlike.sum()))


def vectors(folder: Path) -> None:
    heading("1,000 queries, k = 10", "rows", "metric", "file", "rows/s", "library", "one query")
    for name, metric in [("word2vec", "cosine"), ("minilm", "cosine"), ("minilm", "dot")]:
        rows = getattr(data, name)()
        index, queries = la.Index(rows[1000:], metric), rows[:1000]
        path = la.to_onnx(index, folder / "index.onnx").path
        run = partial(opened(path).run, None)
        np.testing.assert_allclose(run({"queries": queries})[0], index.search(queries)[0], 0, 1e-12)
        works = partial(run, {"queries": queries}), partial(index.search, queries)
        rates = [f"{len(queries) / seconds(work):,.0f}" for work in works]
        single = duration(seconds(partial(run, {"queries": queries[:1]})))
        size = f"{path.stat().st_size / index.rows.nbytes:.2f}× the rows"
        line(f"{name} {len(index):,} × {index.width}", metric, size, *rates, single)


def memory(folder: Path) -> None:
    heading("Peak memory of a run on letter", "graph", "batch", "growth")
    paths, queries, _ = letter(folder)
    np.save(folder / "queries.npy", queries)
    for name, path in paths.items():
        for count in (1000, 10_000, 200_000)[: 3 if name == "lookalike" else 1]:
            command = [sys.executable, "-c", PEAK, path, folder / "queries.npy", str(count)]
            line(name, f"{count:,}", subprocess.check_output(command, text=True).strip())


def differences(session, inputs: dict, expected: list) -> tuple[int, int, float]:
    """Unlike labels, queries with unlike neighbours, and the largest relative error.

    Over the whole batch, and its first rows one at a time.
    """
    rows = [slice(None), *(slice(row, row + 1) for row in range(SINGLE_ROWS))]
    runs = [session.run(None, {name: x[some] for name, x in inputs.items()}) for some in rows]
    labels, swaps, error = 0, 0, 0.0
    for place, (port, wanted) in enumerate(zip(session.get_outputs(), expected, strict=False)):
        found = np.concatenate([outputs[place] for outputs in runs])
        wanted = np.concatenate([wanted[some] for some in rows])
        if port.name == "indices":
            swaps = int((found != wanted).any(1).sum())
        elif wanted.dtype.kind != "f":
            labels += int((found != wanted).sum())
        else:
            error = max(error, (abs(found - wanted) / np.maximum(abs(wanted), 1e-9)).max())
    return labels, swaps, error


def metrics(folder: Path) -> None:
    """Numbers standardised and categories one-hot. Weightings alternate from table to table."""
    heading("Estimators", "table", "metric", "weights", "unlike labels", "neighbours", "error")
    for turn, name in enumerate(tabular.MAIN):
        rows, y = data.standardised(name) if name != "ibm-aml" else _without_banks()
        order = np.random.default_rng(0).permutation(len(rows))
        queries = rows[order[-LARGE_BATCH:]]
        kind = KNeighborsRegressor if name == "housing" else KNeighborsClassifier
        for step, (metric, (p, fitted)) in enumerate(METRICS.items()):
            weights = "distance" if (turn + step) % 2 and metric != "dot" else "uniform"
            model = kind(5, weights=weights, metric=metric, p=p)
            model.fit(rows[order[:fitted]], y[order[:fitted]])
            shares = [] if name == "housing" else [model.predict_proba(queries)]
            expected = [model.predict(queries), *shares, *model.kneighbors(queries)]
            session = opened(la.to_onnx(model, folder / "knn.onnx").path)
            labels, swaps, error = differences(session, {"X": queries}, expected)
            line(name, metric, weights, str(labels), str(swaps), f"{error:.0e}")


def _without_banks() -> tuple[np.ndarray, np.ndarray]:
    """ibm-aml's two amounts as they are, up to 10¹², beside its three small categories."""
    frame, target = data.table("ibm-aml")
    names = ["Receiving Currency", "Payment Currency", "Payment Format"]
    features = frame.drop(target, "From Bank", "To Bank").to_dummies(names)
    return features.to_numpy().astype(np.float64), frame[target].to_numpy()


def models(folder: Path) -> None:
    """A twentieth of each category's values are made unseen, and of each column's gaps."""
    heading("Table models", "table", "model", "unlike labels", "neighbours", "error", "rows/s")
    for name in tabular.MAIN:
        case, rng = tabular.problem(name), np.random.default_rng(0)
        table = case.test[np.arange(LARGE_BATCH) % len(case.test)].drop(case.target)
        for column in table:
            gaps, new = rng.integers(LARGE_BATCH, size=(2, LARGE_BATCH // 20))
            column = column.scatter(new, "new") if not column.dtype.is_numeric() else column
            table = table.with_columns(column.scatter(gaps, None))
        for method in ["knn", "net", "seqone", "rules"][: 3 + (case.task != "regression")]:
            options = {"epochs": 3} if method in ("net", "seqone") else {}
            train = case.train if method == "knn" else case.train.sample(4000, seed=0)
            model = la.fit(train, case.target, method, task=case.task, **options)
            expected = [model.predict(table)]
            expected += [] if case.task == "regression" else [model.predict_proba(table)]
            if method == "knn":
                cases = model.explain(table)
                expected += [
                    cases[c].to_numpy().reshape(len(table), -1) for c in ("distance", "row")
                ]
            session = opened(la.to_onnx(model, folder / "model.onnx").path)
            inputs = onnx_inputs(model, table)
            labels, swaps, error = differences(session, inputs, expected)
            rate = len(table) / seconds(partial(session.run, None, inputs), 1)
            line(name, method, str(labels), str(swaps), f"{error:.0e}", f"{rate:,.0f}")


def large(folder: Path) -> None:
    rows = np.random.default_rng(0).random((1_500_000, 384), np.float32) - np.float32(0.5)
    index = la.Index(rows)
    written = la.to_onnx(index, folder / "large.onnx")
    found = opened(written.path).run(None, {"queries": rows[-3:]})[1]
    np.testing.assert_array_equal(found, index.search(rows[-3:])[1])
    print(written, f"{written.data.stat().st_size / 1e9:.2f} GB of data", sep="\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)  # of leaks, and of rare classes
    for part in sys.argv[1:] or ["speed", "vectors", "memory", "metrics", "models"]:
        with tempfile.TemporaryDirectory() as scratch:
            globals()[part](Path(scratch))
