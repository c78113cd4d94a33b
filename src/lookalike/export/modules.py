"""Torch modules. Torch traces them, and the trace runs on a bounded number of rows at a time."""

import copy
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import torch
from torch.utils._pytree import tree_leaves

from lookalike.export.checking import FLOAT32_SLACK, Draft, Trial, near_ties
from lookalike.export.columns import Batch
from lookalike.export.graph import DOUBLE, SINGLE, Graph, Value, joined, shape_of, softmax, where
from lookalike.export.outputs import BATCH, add_outputs
from lookalike.export.tables import Scorer
from lookalike.export.vectors import float_type
from lookalike.nn import MaxSimilarity, NearestToFirst, TopSim, predict
from lookalike.nn.inputs import input_dtype
from lookalike.nn.nets import RowNet
from lookalike.progress import Progress
from lookalike.search import Index
from lookalike.search.inputs import as_array, as_batch
from lookalike.tables.codes import Lookup

NEWEST_TORCHSCRIPT_OPSET = 17  # torch's newer exporter, which takes seconds, starts after it
NETS_FROM = 13
NET_CELLS = 2**12  # rows × columns at a time: each cell becomes about a hundred numbers
SIMILARITY_CELLS, FEWEST_QUERIES = 2**22, 64
PROBES = 100
PROBED_SHAPES = [(3, 5), (1, 4), (PROBES, 37)]  # of queries; the first is traced


def module_draft(
    module: torch.nn.Module, opset: int, progress: Progress, example: Any = None, dtype: Any = None
) -> Draft:
    module = copy.deepcopy(module).cpu().eval()
    if example is not None:
        given = example if isinstance(example, tuple) else (example,)
        example = [as_array(x, "example") for x in given]
    if not isinstance(module, RowNet | TopSim | MaxSimilarity | NearestToFirst):
        if example is None or dtype is not None:
            raise ValueError(f"a {type(module).__name__} needs an `example`, which sets the dtypes")
        return _other_draft(module, opset, [_as_taken(module, x) for x in given])
    usual = DOUBLE if isinstance(module, RowNet) else SINGLE
    given_type = example[0].dtype if example and example[0].dtype in (SINGLE, DOUBLE) else usual
    dtype = given_type if dtype is None else float_type(dtype)
    example = example and [x.astype(dtype) for x in example]
    if isinstance(module, RowNet):
        return _net_draft(module, opset, example, dtype)
    make = _first_draft if isinstance(module, NearestToFirst) else _pair_draft
    return make(module, opset, example, dtype)


def net_scorer(backend: Any, opset: int, progress: Progress) -> Scorer:
    net, parts = backend.net, backend.inputs.parts
    landmarks = _landmarks(net)

    def column(batch: Batch, part: Any, seen: np.ndarray) -> Value:
        if isinstance(part, Lookup):
            return batch.looked_up(part)
        jump = part.jump
        values = batch.quantity(part.column, part.period, [*seen, *(jump or ())])
        return (where(values > jump.last, jump.calm, values) if jump else values).with_axis(1)

    def nodes(batch: Batch) -> list[Value]:
        matrix = [column(batch, *pair) for pair in zip(parts, landmarks, strict=True)]
        outputs = _through(net, joined(matrix, 1))
        return [outputs.reshape(-1) if backend.cases.target.is_regression else softmax(outputs)]

    return Scorer(nodes, _net_rows(net), slack=FLOAT32_SLACK)


def _net_draft(net: RowNet, opset: int, example: list | None, dtype: np.dtype) -> Draft:
    graph, rng = Graph(opset, ["X"]), np.random.default_rng(0)
    rows = graph.input("X", dtype, [BATCH, net.in_features])
    tails = {"output": [net.out_features]}
    add_outputs(lambda batch: [_through(net, batch)], [rows], _net_rows(net), tails)
    probes = np.array([rng.choice(values, PROBES) for values in _landmarks(net)]).T
    probes[rng.random(probes.shape) < 0.05] = np.nan
    given = [as_batch(x, "example", net.in_features, "the net") for x in example or ()]
    probes = np.vstack([*given, probes.astype(dtype)])
    trial = Trial({"X": probes}, [predict(net, probes)], slack=FLOAT32_SLACK)
    return Draft(graph, trial.at_two_sizes())


def _through(net: RowNet, rows: Value) -> Value:
    rows.graph.require(NETS_FROM, type(net).__name__)
    example = np.zeros((3, net.in_features), rows.dtype)
    return rows.graph.inline(_traced(net, [example], rows.graph.opset), [rows])[0]


def _net_rows(net: RowNet) -> int:
    return max(NET_CELLS // net.in_features, 16)


def _landmarks(net: RowNet) -> np.ndarray:
    """Each column's knots in its own units or, for a category, some codes."""
    columns = net.columns
    values = (columns.centre + columns.scale * columns.knots[:, :, 0]).numpy(force=True)
    if not columns.has_categories:
        return values
    levels = columns.levels.numpy(force=True)
    return np.where(levels > 0, np.arange(values.shape[1]) % (levels + 1), values)


def _pair_draft(module: Any, opset: int, example: list | None, dtype: np.dtype) -> Draft:
    """`TopSim` or `MaxSimilarity`."""
    names, n = ["x1", "x2"], getattr(module, "n", 1)
    graph, width = Graph(opset, names), _width(example, names)
    x1 = graph.input("x1", dtype, [BATCH, width or "width"])
    x2 = graph.input("x2", dtype, ["rows", width or "width"])
    cases = [_tied_rows(count, n, width or other, dtype) for count, other in PROBED_SHAPES]
    model = _traced(module, cases[0], opset, any_width=width is None)
    tails: dict[str, list[int]] = {"similarities": []}
    if isinstance(module, TopSim):
        tails = {"similarities": [n], "indices": [n]}
    most = (SIMILARITY_CELLS / x2.length.at_least(1)).at_least(FEWEST_QUERIES)
    add_outputs(lambda some: graph.inline(model, [some, x2]), [x1], most, tails)
    trials = [
        _trial(module, names, [a, b], near_ties(Index(b, "cosine", eps=module.eps), a, n))
        for a, b in cases + ([example] if example else [])
    ]
    return Draft(graph, trials)


def _first_draft(module: Any, opset: int, example: list | None, dtype: np.dtype) -> Draft:
    """`NearestToFirst`."""
    width = 2 if module.metric == "haversine" else _width(example, ["X"])
    graph = Graph(opset, ["X"])
    rows = graph.input("X", dtype, ["rows", width or "width"])
    pairs = (_tied_rows(count, 1, width or other, dtype) for count, other in PROBED_SHAPES)
    cases = [np.vstack([queries[:1], others]) for queries, others in pairs]
    value, index = graph.inline(_traced(module, cases[:1], opset, any_width=width is None), [rows])
    graph.output("similarity" if module.metric == "cosine" else "distance", value, [])
    graph.output("index", index, [])
    trials = [
        _trial(module, ["X"], [X], near_ties(Index(X[1:], module.metric, module.p), X[:1], 1))
        for X in cases + (example or [])
    ]
    return Draft(graph, trials)


def _width(example: list | None, names: list[str]) -> int | None:
    """An example fixes the width. Without one, any width goes."""
    if example and (len(example) != len(names) or any(x.ndim != 2 for x in example)):
        raise ValueError(f"the example must be one matrix for each of {', '.join(names)}")
    return example[0].shape[1] if example else None


def _tied_rows(count: int, n: int, width: int, dtype: np.dtype) -> list[np.ndarray]:
    """Queries, and more than n rows that each come twice."""
    values = np.random.default_rng(0).random((2 * count + n, width)).astype(dtype)
    return [values[:count], np.tile(values[count:], (2, 1))]


def _as_taken(module: torch.nn.Module, given: Any) -> np.ndarray:
    """A tensor's dtype is meant. Other floats become the module's own, as they do in `train`."""
    array = as_array(given, "example")
    if torch.is_tensor(given) or array.dtype.kind != "f":
        return array
    values = torch.tensor(array)
    return values.to(input_dtype(module, values)).numpy()


def _other_draft(module: torch.nn.Module, opset: int, example: list[np.ndarray]) -> Draft:
    """A module of the user's own. Nothing says that its rows are independent, so it runs whole."""
    model = _traced(module, example, opset)
    names = [port.name for port in model.graph.input]
    if len(names) != len(example):
        raise ValueError(f"the module uses {len(names)} of the example's {len(example)} inputs")
    graph = Graph(opset, names)
    ports = zip(model.graph.input, example, strict=True)
    inputs = [graph.input(port.name, x.dtype, shape_of(port)) for port, x in ports]
    outputs = zip(model.graph.output, graph.inline(model, inputs), strict=True)
    for number, (port, value) in enumerate(outputs):
        graph.output(f"output_{number}", value, shape_of(port))
    doubled = [np.concatenate([x, x[::-1]]) if x.ndim else x for x in example]
    return Draft(graph, [_trial(module, names, arrays) for arrays in (example, doubled)])


def _trial(
    module: torch.nn.Module, names: list[str], arrays: list, unsure: np.ndarray | None = None
) -> Trial:
    with torch.no_grad():
        results = module(*map(torch.tensor, arrays))
    answers = [x.numpy() for x in tree_leaves(results) if torch.is_tensor(x)]
    return Trial(dict(zip(names, arrays, strict=True)), answers, unsure, FLOAT32_SLACK)


def _traced(
    module: torch.nn.Module, example: Sequence[np.ndarray], opset: int, any_width: bool = False
) -> onnx.ModelProto:
    """The module's graph, with the first axis of each input dynamic."""
    names = [f"input_{number}" for number in range(len(example))]
    axes = {
        name: dict(enumerate([f"{name}_rows", "width"][: min(1 + any_width, x.ndim)]))
        for name, x in zip(names, example, strict=True)
    }
    arguments = module, tuple(map(torch.tensor, example))
    options: dict[str, Any] = {"input_names": names, "opset_version": opset, "verbose": False}
    try:
        if opset > NEWEST_TORCHSCRIPT_OPSET:
            shapes = [dict.fromkeys(own, torch.export.Dim.DYNAMIC) for own in axes.values()]
            program = torch.onnx.export(*arguments, dynamo=True, dynamic_shapes=shapes, **options)
            return program.model_proto
        file = io.BytesIO()
        torch.onnx.export(*arguments, file, dynamo=False, dynamic_axes=axes, **options)
        return onnx.load_from_string(file.getvalue())
    except RuntimeError as error:
        raise ValueError(
            f"torch cannot export this {type(module).__name__} in opset {opset}: {error}"
        ) from error
