"""Run a module over any number of rows, in bounded memory."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from lookalike.nn.inputs import as_rows, check_count, device_of, first_non_finite, input_dtype
from lookalike.nn.weights import Weights, cloned, load_weights, tensors_of
from lookalike.progress import Progress, track
from lookalike.search.inputs import as_array

FIRST_BATCH = 16  # rows, which show how much memory a row takes
# What the largest tensor of a batch may take. On a CPU larger ones are slower, not faster: they
# leave the cache, and the allocator gets fresh pages for each.
CPU_BYTES = 4 << 20
GPU_BYTES = 256 << 20
_SQUASHING = ("softmax", "special_softmax", "sigmoid", "sigmoid_", "special_expit")


def predict_proba(
    model: nn.Module,
    X: Any,
    weights: Weights | None = None,
    batch_size: int = 100_000,
    *,
    progress: Progress = False,
) -> Any:
    """Each row's class probabilities, as float64 (rows, classes). A tensor gives a tensor.

    A module with one output is taken to score class 1 of two. `weights` (a checkpoint, or a state
    dict) serve for this call only. A batch has at most `batch_size` rows, and fewer where that
    many would take much memory; 0 means one batch. The module is left as it was found.
    """
    return _predict(model, X, weights, batch_size, progress, _probabilities)


def predict(
    model: nn.Module,
    X: Any,
    weights: Weights | None = None,
    batch_size: int = 100_000,
    *,
    progress: Progress = False,
) -> Any:
    """The module's own outputs, such as a regression's values, batched as by `predict_proba`."""
    return _predict(model, X, weights, batch_size, progress, None)


def _predict(
    model: nn.Module,
    X: Any,
    weights: Weights | None,
    batch_size: int,
    progress: Progress,
    finish: Callable[[Tensor], Tensor] | None,
) -> Any:
    check_count("batch_size", batch_size, least=0)
    rows = as_rows(X, "X")
    with _borrowed(model, weights), evaluating(model):
        if finish and getattr(model, "is_regressor", False):
            raise ValueError("this net was trained to predict numbers, not classes: use `predict`")
        result = Runner(model).run(rows, batch_size, progress, finish)
    if where := first_non_finite(result, "the result"):
        cause = first_non_finite(rows, "X") or "the module's weights or sums are not finite"
        raise ValueError(f"{where}: {cause}")
    return result if isinstance(X, Tensor) else as_array(result, "the result")


class Runner:
    """Calls a module, and learns from the first call what it returns and what memory it takes."""

    def __init__(self, model: nn.Module) -> None:
        self.model = model
        self.device = device_of(model)
        self.roomy_rows = 0  # how many rows fit the memory bound; 0 until the first call
        self.gives_probabilities = False

    def run(
        self,
        rows: Tensor,
        batch_size: int = 100_000,
        progress: Progress = False,
        on_logits: Callable[[Tensor], Tensor] | None = None,
    ) -> Tensor:
        """All rows' outputs or, with `on_logits`, what that makes of their logits."""
        dtype = input_dtype(self.model, rows)
        result, start = None, 0
        with track(progress, "Predicting", len(rows)) as advance:
            while result is None or start < len(rows):
                size = min(batch_size, self.roomy_rows or FIRST_BATCH) or len(rows)
                batch = rows[start : start + size].to(self.device, dtype)
                output = self._call(batch)
                output = on_logits(self.logits(output)) if on_logits else output
                if result is None:
                    result = rows.new_empty((len(rows), *output.shape[1:]), dtype=output.dtype)
                result[start : start + size] = output
                start += size
                advance(len(batch))
        return result

    def logits(self, output: Tensor) -> Tensor:
        """Undo a final softmax or sigmoid, so that none is applied twice."""
        if not self.gives_probabilities:
            return output
        if output.ndim == 1 or output.shape[-1] == 1:
            return output.logit(torch.finfo(output.dtype).eps)
        return output.clamp(min=torch.finfo(output.dtype).tiny).log()

    def _call(self, batch: Tensor) -> Tensor:
        if not len(batch):  # few modules take an empty batch
            return self._call(batch.new_zeros((2, *batch.shape[1:])))[:0]
        if self.roomy_rows:
            output = self.model(batch)
        else:
            with _Watch() as watch:
                output = self.model(batch)
            if not isinstance(output, Tensor):
                raise TypeError(f"the module must return a tensor, not {type(output).__name__}")
            room = CPU_BYTES if self.device.type == "cpu" else GPU_BYTES
            largest = max(watch.largest, batch.nbytes, output.nbytes, 1)
            fitting = max(room * len(batch) // largest, FIRST_BATCH)
            self.roomy_rows = 2 ** (fitting.bit_length() - 1)  # whole tiles of a matrix product
            self.gives_probabilities = watch.ended_in_probabilities(output)
        return output[None] if len(batch) == 1 and output.shape[:1] != (1,) else output  # squeezed


class _Watch(TorchFunctionMode):
    """Sees each tensor that a forward pass makes, whatever the module is built of."""

    def __init__(self) -> None:
        super().__init__()
        self.largest = 0
        self.squashed: Tensor | None = None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        for made in result if isinstance(result, tuple) else [result]:
            if type(made) is Tensor and not made.is_sparse and made._base is None:  # not a view
                self.largest = max(self.largest, made.nbytes)
        if getattr(func, "__name__", "") in _SQUASHING:
            self.squashed = result
        return result

    def ended_in_probabilities(self, output: Tensor) -> bool:
        """A view counts, such as a softmax's last column."""
        return self.squashed is not None and _memory(self.squashed) == _memory(output)


def _memory(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _probabilities(logits: Tensor) -> Tensor:
    if logits.ndim > 2:
        raise ValueError(f"the module must return (rows, classes), not {tuple(logits.shape)}")
    logits = logits.double() if logits.ndim == 2 else logits.double()[:, None]
    if logits.shape[1] == 1:
        return torch.cat([-logits, logits], 1).sigmoid()
    return logits.softmax(1)


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Turn off dropout, batch statistics and gradients for a while."""
    learning = [module for module in model.modules() if module.training]
    try:
        model.eval()
        with torch.no_grad():
            yield
    finally:
        for module in learning:
            module.training = True


@contextmanager
def _borrowed(model: nn.Module, weights: Weights | None) -> Iterator[None]:
    if weights is None:
        yield
        return
    own = cloned(tensors_of(model))
    load_weights(model, weights)
    try:
        yield
    finally:
        model.load_state_dict(own, strict=False)
