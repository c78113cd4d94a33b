"""A module's weights to and from files. No file is ever allowed to run code."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lookalike import storage

State = dict[str, Tensor]
Weights = storage.StrPath | Mapping[str, Tensor]

CHECKPOINT = "checkpoint"  # the kind of record that `train` writes


def tensors_of(model: nn.Module) -> State:
    """A module's parameters and buffers by name. Writing to them changes the module."""
    return {name: value for name, value in model.state_dict().items() if isinstance(value, Tensor)}


def cloned(state: State) -> State:
    return {name: tensor.clone() for name, tensor in state.items()}


def to_record(state: State) -> storage.Record:
    """A copy of the tensors. NumPy has no bfloat16, and float32 holds each such value exactly."""
    arrays = {
        name: (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)
        for name, tensor in cloned(state).items()
    }
    return storage.Record("weights", arrays=arrays)


def from_record(record: storage.Record) -> State:
    return {name: torch.from_numpy(np.array(array)) for name, array in record.arrays.items()}


@torch.no_grad()
def assign(state: State, values: Mapping[str, Tensor]) -> None:
    """Copy values into tensors: all of them or, if one does not fit, none."""
    _check_fit(state, values)
    for name, tensor in state.items():
        tensor.copy_(values[name])


def load_weights(model: nn.Module, weights: Weights) -> None:
    """Give a module the best weights of a checkpoint, or those of a state dict, saved or not."""
    values = weights if isinstance(weights, Mapping) else _read(weights)
    _check_fit(model.state_dict(), values)
    model.load_state_dict(values)


def _check_fit(state: Mapping[str, Any], values: Mapping[str, Any]) -> None:
    def shape(tensors: Mapping[str, Any], name: str) -> Any:
        if name not in tensors:
            return "absent"
        if nn.parameter.is_lazy(state.get(name)):  # it takes whatever shape it is given
            return "any"
        return tuple(getattr(tensors[name], "shape", ()))

    for name in [*state, *values]:
        if shape(state, name) != shape(values, name):
            raise ValueError(
                f"these weights are of another model: {name!r} is {shape(values, name)} in them "
                f"and {shape(state, name)} in this one"
            )


def read_checkpoint(path: storage.StrPath) -> storage.Record:
    record = storage.load(path)
    if record.kind != CHECKPOINT:
        raise ValueError(f"{path} holds a {record.kind!r}, not a training checkpoint")
    return record


def _read(path: storage.StrPath) -> Mapping[str, Tensor]:
    if storage.is_stored(path):
        record = read_checkpoint(path)
        with storage.reading(path):
            return from_record(record.parts["best"])
    problem = (
        f"{path} is neither a checkpoint nor a state dict. A whole pickled module is refused, "
        "because opening it would run code: save it with torch.save(model.state_dict(), path)."
    )
    with Path(path).open("rb") as file:  # given a name, torch would go by its extension
        try:
            state = torch.load(file, map_location="cpu", weights_only=True)
        except Exception as error:  # a foreign file can set off any error in the unpickler
            raise ValueError(problem) from error
    if not isinstance(state, Mapping):
        raise ValueError(problem)
    return state
