"""How long to train a table's net, and on which rows.

The amount of work follows from the table's shape and never from the clock, so that a seed gives
one model.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lookalike.models.backend import Training
from lookalike.nn import History, train
from lookalike.nn.nets import RowNet
from lookalike.nn.training import default_batch_size
from lookalike.search import get_threads
from lookalike.tables.sampling import balanced_sample

STEPS = 1600  # of a first fit, within these bounds on the epochs
FEWEST_EPOCHS = 4
MOST_EPOCHS = 60
DECAY_ROWS = 1000
FEWEST_FOLDS = 8
HELD_OUT_ROWS = 4000  # enough to tell epochs apart
MOST_ROWS = 300_000  # a larger table is thinned, its commonest classes first
MOST_ODDS = 20  # past COMMON_ROWS, no more rows are kept than this many for each rare one
COMMON_ROWS = 50_000
WORK_A_THREAD = 12_000_000  # rows × weights in a step


def planned_epochs(rows: int) -> int:
    steps = math.ceil(rows / default_batch_size(rows))
    return min(max(round(STEPS / steps), FEWEST_EPOCHS), MOST_EPOCHS)


def train_on_all(net: RowNet, rows: np.ndarray, training: Training, **options: Any) -> History:
    with _threads(net, len(rows)):
        return train(net, rows, training.y, **_settings(net, training) | options)


def train_until_best(net: RowNet, rows: np.ndarray, training: Training, **options: Any) -> History:
    """Train for as long as it helps. Each member is judged on rows that only the others learn."""
    groups = np.arange(len(rows)) if training.groups is None else training.groups
    _, groups = np.unique(groups, return_inverse=True)
    count = max(FEWEST_FOLDS, net.members, net.members * len(rows) // HELD_OUT_ROWS)
    folds = np.random.default_rng(options["seed"]).permutation(groups.max() + 1)[groups] % count
    marked, held, y = np.c_[rows, folds], folds < net.members, training.y
    patience = max(3, options["epochs"] // 5)
    options |= {"patience": patience, **_settings(net, training)}
    with _threads(net, len(rows)):
        return train(_Folded(net), marked, y, marked[held], y[held], **options)


def _settings(net: RowNet, training: Training) -> dict[str, Any]:
    return {
        "task": "regression" if training.target.is_regression else "classification",
        "learning_rate": net.default_learning_rate,
        # A prior on the weights counts for more against fewer rows.
        "weight_decay": min(max(DECAY_ROWS / len(training), net.default_weight_decay), 1),
    }


@contextmanager
def _threads(net: RowNet, rows: int) -> Iterator[None]:
    """As many of the library's threads as a step can keep busy. Idle ones spin, and slow it."""
    work = default_batch_size(rows) * sum(weight.numel() for weight in net.parameters())
    before = torch.get_num_threads()
    torch.set_num_threads(min(max(work // WORK_A_THREAD, 1), get_threads(), before))
    try:
        yield
    finally:
        torch.set_num_threads(before)


class _Folded(nn.Module):
    """A net on rows that end in a fold number. Member m learns nothing from fold m."""

    takes_raw_columns = True

    def __init__(self, net: RowNet) -> None:
        super().__init__()
        self.net = net

    def forward(self, rows: Tensor) -> Tensor:
        """The outputs of the member that holds each row out."""
        outputs, held = self._outputs(rows)
        return (outputs * held).sum(0)

    def forward_members(self, rows: Tensor) -> Tensor:
        outputs, held = self._outputs(rows)
        return torch.where(held, outputs.detach(), outputs)

    def _outputs(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        members = torch.arange(self.net.members, device=rows.device)
        return self.net.forward_members(rows[:, :-1]), rows[:, -1:] == members[:, None, None]


def thinned(training: Training, seed: int) -> tuple[Training, np.ndarray]:
    """The rows to learn from, and the log of the share of each class that they keep."""
    target, y = training.target, training.y
    size, log_shares = MOST_ROWS, np.zeros(len(target.classes) or 1)
    if not target.is_regression:
        size = min(size, max(COMMON_ROWS, MOST_ODDS * (len(y) - np.bincount(y).max())))
    kept, stands_for = balanced_sample(target, y, size, np.random.default_rng(seed))
    if not target.is_regression:
        log_shares[y[kept]] = -np.log(stands_for)
    return training.take(kept), log_shares


@contextmanager
def thinned_odds(net: RowNet, log_shares: np.ndarray) -> Iterator[None]:
    """While a net learns from thinned rows it gives their odds, and afterwards the table's."""
    net.output_centre += torch.from_numpy(log_shares)
    yield
    net.output_centre -= torch.from_numpy(log_shares)
