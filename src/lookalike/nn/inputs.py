"""From what users hold (arrays, tensors, frames) to what a module reads."""

import warnings
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lookalike.search.inputs import is_sparse

CHECKED_ROWS = 4096  # rows looked through at a time for a value that is not finite


def as_tensor(values: Any, name: str) -> Tensor:
    """Numbers as a tensor that shares their memory where it can. It must not be written to."""
    if isinstance(values, Tensor):
        return values
    if is_sparse(values):
        raise TypeError(f"{name} must be dense; use {name}.toarray()")
    array = _frame_values(values, name) if hasattr(values, "columns") else np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, and it holds {array.dtype}")
    if array.dtype.char not in "?bBhilqefd" or not array.dtype.isnative:
        array = array.astype(np.float64)
    elif any(stride < 0 or stride % array.itemsize for stride in array.strides):
        array = array.copy()
    with warnings.catch_warnings(action="ignore"):  # torch warns of every read-only array
        return torch.from_numpy(array)


def as_rows(values: Any, name: str) -> Tensor:
    """A tensor whose first axis is the rows."""
    rows = as_tensor(values, name).detach()
    if rows.ndim < 2:
        raise ValueError(f"{name} must be (rows, columns), and its shape is {tuple(rows.shape)}")
    return rows


def _frame_values(table: Any, name: str) -> np.ndarray:
    from lookalike.tables import as_frame

    frame = as_frame(table)
    for column in frame:
        if not (column.dtype.is_numeric() or column.dtype == bool):
            raise TypeError(
                f"column {column.name!r} of {name} holds {column.dtype}, not numbers. "
                'lookalike.fit(table, target, model="net") takes text and dates as they are.'
            )
    values = frame.to_numpy(order="c")
    return values.astype(np.float64) if values.dtype == object else values  # decimals, gaps


def first_non_finite(rows: Tensor, name: str) -> str | None:
    """Where the first NaN or infinity stands, in words."""
    for start in range(0, len(rows), CHECKED_ROWS):
        block = rows[start : start + CHECKED_ROWS]
        block = block.reshape(len(block), -1)
        if len(bad := (~block.isfinite()).nonzero()):
            row, column = bad[0].tolist()
            return f"{name} holds {block[row, column].item()} at row {start + row}, column {column}"
    return None


def device_of(model: nn.Module) -> torch.device:
    tensors = chain(model.parameters(), model.buffers())
    return next((tensor.device for tensor in tensors), torch.device("cpu"))


def input_dtype(model: nn.Module, rows: Tensor) -> torch.dtype:
    """The dtype in which a module is to be given these rows."""
    holders = (module for module in model.modules() if list(module.parameters(recurse=False)))
    first = next(holders, None)
    if isinstance(first, nn.Embedding | nn.EmbeddingBag) and not rows.is_floating_point():
        return torch.int64
    if first is None or getattr(model, "takes_raw_columns", False):
        # A net that scales its own columns needs all their digits: 1.7e9 + 1 is no float32.
        return rows.dtype if rows.is_floating_point() else torch.float64
    return next(first.parameters()).dtype


def check_count(name: str, value: Any, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")


def is_traced() -> bool:
    """Whether the running code is being recorded as a graph, for ONNX or `torch.export`."""
    return torch.jit.is_tracing() or torch.compiler.is_exporting()
