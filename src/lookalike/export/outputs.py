"""A graph's outputs, computed for a bounded number of rows at a time."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from lookalike.export.graph import BOOL, DOUBLE, INT, TEXT, Value

BATCH = "batch"


def add_outputs(
    function: Callable[..., Sequence[Value]],
    inputs: Sequence[Value],
    most: Value | int,
    tails: Mapping[str, Sequence[int]],
    faults: Mapping[str, Value] | None = None,
) -> None:
    """`function` gives the outputs that `tails` names, with those shapes after the batch axis."""
    graph = inputs[0].graph
    total = graph.refusing(faults or {}, inputs[0].length)
    results = graph.batched(function, inputs, most, list(tails.values()), total)
    for (name, tail), result in zip(tails.items(), results, strict=True):
        graph.output(name, result, [BATCH, *tail])


def looked_up(values: np.ndarray, places: Value) -> Value:
    """`values[places]`."""
    if values.dtype.kind == "i" and np.array_equal(values, np.arange(len(values))):
        return places
    return places.graph.constant(values).take(places)


def label_array(labels: Any) -> np.ndarray:
    """Labels as a type that every runtime has: int64, float64, bool or string."""
    array = np.array(list(labels))
    if array.dtype.kind not in "biufU" or (array.dtype.kind == "u" and array.max() >= 2**63):
        raise ValueError(f"labels of type {array.dtype} cannot be exported: use text or numbers")
    return array.astype({"b": BOOL, "f": DOUBLE, "U": TEXT}.get(array.dtype.kind, INT))
