"""What an export must answer, and the run in onnxruntime that shows whether it does."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

from lookalike.export.graph import Graph
from lookalike.search import Index, get_threads

RELATIVE = 1e-5
# Beside that, a number near zero may be off by this share of the usual one in its output.
FLOAT64_SLACK, FLOAT32_SLACK = 1e-9, 2e-5
TIE = 1e-11  # distances this close may come in either order
TIED_ROWS = 8  # how far past the k-th neighbour ties are followed


@dataclass(frozen=True)
class Trial:
    """Inputs by name, and the library's answers in the order of the graph's outputs.

    In rows that are `unsure`, the last bit may decide the answer. Only their distances count.
    """

    inputs: Mapping[str, np.ndarray]
    answers: Sequence[np.ndarray]
    unsure: np.ndarray | None = None
    slack: float = FLOAT64_SLACK

    def at_two_sizes(self) -> list["Trial"]:
        """This batch, and its first row alone."""
        inputs = {name: values[:1] for name, values in self.inputs.items()}
        unsure = None if self.unsure is None else self.unsure[:1]
        return [self, Trial(inputs, [values[:1] for values in self.answers], unsure, self.slack)]


@dataclass(frozen=True)
class Draft:
    """A finished graph, its metadata as JSON values, and the trials that it must pass."""

    graph: Graph
    trials: Sequence[Trial]
    metadata: dict[str, Any] = field(default_factory=dict)


def check(path: Path, trials: Sequence[Trial]) -> None:
    """Raise a `ValueError` unless the file is valid ONNX, and passes the trials."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = get_threads(), 4
    try:
        onnx.checker.check_model(path)
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        results = [session.run(None, dict(trial.inputs)) for trial in trials]
    except Exception as error:  # neither library's errors have a narrower base
        raise ValueError(
            f"the export does not run in onnxruntime {onnxruntime.__version__}, "
            f"so no file was written: {error}"
        ) from error
    names = [output.name for output in session.get_outputs()]
    for trial, outputs in zip(trials, results, strict=True):
        for name, found, expected in zip(names, outputs, trial.answers, strict=True):
            if fault := _mismatch(name, found, np.asarray(expected), trial):
                raise ValueError(
                    f"the export's output {name!r} differs from the library's, "
                    f"so no file was written: {fault}"
                )


def near_ties(
    index: Index, queries: np.ndarray, k: int, wanted: np.ndarray | None = None
) -> np.ndarray:
    """Whether different rows are all but tied among each query's k nearest, or with them."""
    if index.metric in ("hamming", "chebyshev"):  # which round no sum
        return np.zeros(len(queries), bool)
    available = len(index) if wanted is None else int(wanted.sum())
    distances, rows = index.search(queries, min(k + TIED_ROWS, available), wanted)
    sizes = np.abs(distances).max(1, keepdims=True) if index.metric == "dot" else distances
    margins = np.broadcast_to(TIE * (1 if index.metric == "cosine" else sizes), rows.shape)
    matter = distances - margins <= distances[:, k - 1 : k]
    tied = matter[:, 1:] & (np.diff(distances) <= margins[:, 1:])
    unsure = matter[:, -1] & (rows.shape[1] < available)
    for query in np.flatnonzero(tied.any(1) & ~unsure):
        first, second = rows[query, :-1][tied[query]], rows[query, 1:][tied[query]]
        unsure[query] = (index.take(first) != index.take(second)).any()
    return unsure


def _mismatch(name: str, found: np.ndarray, expected: np.ndarray, trial: Trial) -> str | None:
    if found.shape != expected.shape:
        return f"its shape is {found.shape}, not {expected.shape}"
    found, expected = np.atleast_1d(found, expected)
    if expected.dtype.kind == "f":
        sizes = np.abs(np.nan_to_num(expected, posinf=0, neginf=0)).reshape(len(expected), -1)
        usual = np.maximum(sizes.max(1, initial=0), np.median(sizes) if sizes.size else 0)
        margins = trial.slack * usual.reshape(-1, *[1] * (expected.ndim - 1)) + 1e-12
        wrong: Any = ~np.isclose(found, expected, RELATIVE, margins, equal_nan=True)
    else:
        wrong = found != expected
    if trial.unsure is not None and not name.startswith(("distance", "similarit")):
        wrong[trial.unsure] = False
    if not wrong.any():
        return None
    place = tuple(np.argwhere(wrong)[0].tolist())
    return f"{wrong.sum():,} of {wrong.size:,} values, such as {found[place]} for {expected[place]}"
