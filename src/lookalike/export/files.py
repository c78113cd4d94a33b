"""From a draft to a checked file. The large constants of a large graph go in a second file."""

import glob
import json
import os
import secrets
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
from onnx import ModelProto, TensorProto, ValueInfoProto, helper, numpy_helper

from lookalike import __version__, storage
from lookalike.export.checking import Draft, check
from lookalike.export.graph import TEXT, dtype_of, shape_of

MOST_INLINE_BYTES = 2**31 - 2**27  # protobuf holds 2 GiB, nodes and all
LEAST_EXTERNAL_BYTES = 1024
ALIGNMENT = 2**16  # at which every system can map a tensor
TOKEN_BYTES = 4


@dataclass(frozen=True)
class Exported:
    """What `to_onnx` wrote. Inputs and outputs map each name to its type, as "float64 (batch,)"."""

    path: Path
    data: Path | None  # the external data, which must stay beside `path`
    opset: int
    inputs: dict[str, str]
    outputs: dict[str, str]

    def __str__(self) -> str:
        beside = f", with its data in {self.data.name}" if self.data else ""
        lines = [f"{self.path}: opset {self.opset}{beside}"]
        for title, ports in {"inputs": self.inputs, "outputs": self.outputs}.items():
            lines += [title, *(f"  {name}: {kind}" for name, kind in ports.items())]
        return "\n".join(lines)


def write(draft: Draft, kind: str, path: storage.StrPath) -> Exported:
    """An earlier export stays whole until the new one has passed its trials.

    Each data file has a name of its own, so replacing the graph is the one step that counts.
    """
    graph, target = draft.graph, Path(path).resolve()
    model, data, earlier = _model(draft, kind), None, _data_of(target)
    try:
        with storage.atomic_path(path) as file:
            if sum(array.nbytes for array in graph.constants.values()) > MOST_INLINE_BYTES:
                data = target.with_name(f"{target.name}.{secrets.token_hex(TOKEN_BYTES)}.data")
                with data.open("xb") as stream:
                    shutil.copymode(file, data)  # the rows are as private as the graph
                    _add_constants(model, graph.constants, stream)
                    stream.flush()
                    os.fsync(stream.fileno())
            else:
                _add_constants(model, graph.constants, None)
            file.write_bytes(model.SerializeToString())
            del model
            check(file, draft.trials)
    except BaseException:
        if data:
            data.unlink(missing_ok=True)
        raise
    for replaced in earlier:
        replaced.unlink(missing_ok=True)
    ports = ({port.name: _type_of(port) for port in side} for side in (graph.inputs, graph.outputs))
    return Exported(Path(path), data, graph.opset, *ports)


def _data_of(graph: Path) -> list[Path]:
    """The data that a graph names. Other such files may belong to graphs since renamed."""
    pattern = f"{glob.escape(graph.name)}.{'[0-9a-f]' * 2 * TOKEN_BYTES}.data"
    beside = graph.parent.glob(pattern) if graph.is_file() else ()
    return [data for data in beside if data.name.encode() in graph.read_bytes()]


def _model(draft: Draft, kind: str) -> ModelProto:
    graph = draft.graph
    opsets = [helper.make_opsetid(*pair) for pair in graph.domains.items()]
    model = helper.make_model(
        helper.make_graph(graph.nodes, kind, graph.inputs, graph.outputs),
        opset_imports=opsets,
        ir_version=helper.find_min_ir_version_for(opsets),
        producer_name="lookalike",
        producer_version=__version__,
    )
    metadata = {key: json.dumps(value, ensure_ascii=False) for key, value in draft.metadata.items()}
    helper.set_model_props(model, metadata)
    return model


def _add_constants(
    model: ModelProto, constants: dict[str, np.ndarray], external: IO[bytes] | None
) -> None:
    for name, array in constants.items():
        tensor = model.graph.initializer.add()
        if external is None or array.nbytes < LEAST_EXTERNAL_BYTES or array.dtype == TEXT:
            tensor.CopyFrom(numpy_helper.from_array(array, name))
            continue
        external.write(bytes(-external.tell() % ALIGNMENT))
        place = {"location": Path(external.name).name, "offset": external.tell()}
        for key, value in {**place, "length": array.nbytes}.items():
            tensor.external_data.add(key=key, value=str(value))
        tensor.name, tensor.data_location = name, TensorProto.EXTERNAL
        tensor.data_type = helper.np_dtype_to_tensor_dtype(array.dtype)
        tensor.dims.extend(array.shape)
        external.write(np.ascontiguousarray(array, array.dtype.newbyteorder("<")).data)


def _type_of(port: ValueInfoProto) -> str:
    dtype, shape = dtype_of(port), str(tuple(shape_of(port))).replace("'", "")
    return f"{'string' if dtype == TEXT else dtype} {shape}"
