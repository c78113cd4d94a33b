"""A graph's outputs, computed for a bounded number of rows at a time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lookalike.export.graph import BOOL, DOUBLE, INT, TEXT, Value

BATCH = "batch"


@dataclass(frozen=True, eq=False)
class _Text(Value):
    """`table[places]`, which remembers them both."""

    table: np.ndarray
    places: Value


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
    texts: dict[int, np.ndarray] = {}

    def numbers(*batch: Value) -> list[Value]:
        """Text is looked up after the loop: until 1.26, onnxruntime crashes on stacking it."""
        results = list(function(*batch))
        texts.update({at: x.table for at, x in enumerate(results) if isinstance(x, _Text)})
        return [x.places if isinstance(x, _Text) else x for x in results]

    results = graph.batched(numbers, inputs, most, list(tails.values()), total)
    for at, ((name, tail), result) in enumerate(zip(tails.items(), results, strict=True)):
        shown = graph.constant(texts[at]).take(result) if at in texts else result
        graph.output(name, shown, [BATCH, *tail])


def looked_up(values: np.ndarray, places: Value) -> Value:
    """`values[places]`."""
    if values.dtype.kind == "i" and np.array_equal(values, np.arange(len(values))):
        return places
    found = places.graph.constant(values).take(places)
    return _Text(found.graph, found.name, TEXT, values, places) if found.dtype == TEXT else found


def label_array(labels: Any) -> np.ndarray:
    """Labels as a type that every runtime has: int64, float64, bool or string."""
    array = np.array(list(labels))
    if array.dtype.kind not in "biufU" or (array.dtype.kind == "u" and array.max() >= 2**63):
        raise ValueError(f"labels of type {array.dtype} cannot be exported: use text or numbers")
    return array.astype({"b": BOOL, "f": DOUBLE, "U": TEXT}.get(array.dtype.kind, INT))
