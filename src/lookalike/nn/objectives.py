"""What a module is to learn: the task that its labels mean, the loss, and the rows of an epoch."""

from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from lookalike.nn.inputs import as_tensor, first_non_finite

TASKS = ("auto", "classification", "regression")


class Regression:
    """Squared error."""

    name = "mean squared error"
    classes = None

    def __init__(self, y: Any, outputs: int) -> None:
        self.outputs = outputs
        self.targets = self.encode(y, "y")
        # Dividing by this keeps the gradients near 1, whatever the targets' unit.
        self.unit = float(self.targets.var(0, correction=0).mean()) or 1.0

    def encode(self, y: Any, name: str) -> Tensor:
        targets = as_tensor(y, name).detach().cpu().double()
        targets = targets.reshape(len(targets), -1)
        if targets.shape[1] != self.outputs:
            raise ValueError(
                f"{name} has {targets.shape[1]} columns, and the module {self.outputs} outputs"
            )
        if where := first_non_finite(targets, name):
            raise ValueError(where)
        return targets

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return (outputs - targets.to(outputs.dtype)).square().mean()

    training_loss = loss

    def epoch(self) -> Tensor:
        return torch.randperm(len(self.targets))


class Classification:
    """Log loss. A module with one output scores class 1 of two."""

    name = "log loss"
    unit = 1.0

    def __init__(self, y: Any, outputs: int, balanced: bool) -> None:
        self.classes = _classes(_labels(y, "y"), max(outputs, 2))
        self.targets = self.encode(y, "y")
        counts = self.targets.bincount(minlength=len(self.classes))
        self.members = self.targets.argsort(stable=True).split(counts.tolist()) if balanced else ()
        # Drawing the classes equally often adds -log(count) to each one's ideal logit. With that
        # added inside the loss, the module's own logits learn the true odds.
        shift = -counts.clamp(min=1).log()
        self.shift = shift[1] - shift[0] if outputs == 1 else shift

    def encode(self, y: Any, name: str) -> Tensor:
        labels = _labels(y, name)
        if not (known := np.isin(labels, self.classes)).all():
            row = int(known.argmin())
            raise ValueError(
                f"{name} holds {labels[row].item()!r} at row {row}, which is not a class of y"
            )
        return torch.from_numpy(np.searchsorted(self.classes, labels))

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        """The mean over rows and, if `logits` has a leading axis of members, over those."""
        if logits.ndim == 3:
            logits, targets = logits.flatten(0, 1), targets.repeat(len(logits))
        if logits.shape[1] == 1:
            return F.binary_cross_entropy_with_logits(logits[:, 0], targets.to(logits.dtype))
        return F.cross_entropy(logits, targets)

    def training_loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        return self.loss(logits + self.shift.to(logits) if self.members else logits, targets)

    def epoch(self) -> Tensor:
        """As many row numbers as there are rows: each once, or each class equally often."""
        order = torch.randperm(len(self.targets))
        if not self.members:
            return order
        present = [rows for rows in self.members if len(rows)]
        share = torch.arange(-(-len(order) // len(present)))
        drawn = [rows[torch.randperm(len(rows))[share % len(rows)]] for rows in present]
        return torch.stack(drawn, 1).flatten()[order]


Objective = Regression | Classification


def choose_objective(y: Any, outputs: int, task: str, balanced: bool) -> Objective:
    """One label a row is a class, unless the module has one output and they are not 0 and 1."""
    if task not in TASKS:
        raise ValueError(f"task must be one of {', '.join(TASKS)}, not {task!r}")
    if task == "auto":
        labels = _one_hot_decoded(_array(y))
        binary = labels.dtype.kind not in "iuf" or np.isin(labels, (0, 1)).all()
        one_a_row = labels.size == len(labels)
        task = "classification" if one_a_row and (outputs > 1 or binary) else "regression"
    if task == "classification":
        return Classification(y, outputs, balanced)
    if balanced:
        raise ValueError("balanced sampling needs classes, and this is a regression")
    return Regression(y, outputs)


def _array(y: Any) -> np.ndarray:
    if isinstance(y, Tensor):
        return (y.double() if y.is_floating_point() else y).numpy(force=True)
    return np.asarray(y)


def _one_hot_decoded(labels: np.ndarray) -> np.ndarray:
    is_matrix = labels.ndim == 2 and labels.shape[1] > 1 and labels.dtype.kind in "biuf"
    is_one_hot = is_matrix and np.isin(labels, (0, 1)).all() and (labels.sum(1) == 1).all()
    return labels.argmax(1) if is_one_hot else labels


def _labels(y: Any, name: str) -> np.ndarray:
    labels = _one_hot_decoded(_array(y))
    if labels.size != len(labels):
        raise ValueError(f"{name} must hold one label a row, and its shape is {labels.shape}")
    labels = labels.reshape(-1)
    if labels.dtype == object:  # text, with None or pandas's NA for a gap
        values = [v if isinstance(v, str | Real) and v == v else None for v in labels]
        if None in values:
            raise ValueError(f"{name} has no label at row {values.index(None)}")
        return np.array(values)
    if labels.dtype.kind == "f" and np.isnan(labels).any():
        raise ValueError(f"{name} has no label at row {np.isnan(labels).argmax()}")
    return labels


def _classes(labels: np.ndarray, count: int) -> np.ndarray:
    """The label of each output: its number if the labels are such, or else the sorted labels."""
    distinct = np.unique(labels)
    if labels.dtype.kind in "biuf" and np.isin(distinct, np.arange(count)).all():
        return np.arange(count)
    if len(distinct) != count:
        raise ValueError(
            f"y holds {len(distinct)} different labels, from {distinct[0].item()!r} to "
            f"{distinct[-1].item()!r}, and the module tells {count} classes apart. "
            "To predict a number, give the module one output."
        )
    return distinct
