"""The back ends "net" and "seqone": a neural net's scores, and past cases in its embedding."""

# The extra is checked before torch is imported.
# ruff: noqa: E402

import copy
import math
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from lookalike import extras

extras.require("torch", "A net")

import torch

from lookalike.models import net_fitting as fitting
from lookalike.models.backend import Backend, Training
from lookalike.models.cases import Cases
from lookalike.models.last_days import find_jumps
from lookalike.models.net_inputs import NetInputs
from lookalike.nn import SeqOne, TableNet, load_weights, predict, predict_proba, weights
from lookalike.nn.nets import RowNet
from lookalike.progress import Progress
from lookalike.storage import Record
from lookalike.tables import Schema, Target
from lookalike.tables.codes import checked

SMALL_TABLE = 2500  # rows; with batches this small, eight members cost little more than four
CASE_WIDTH = 32  # a past case is stored as this many principal components of its embedding
PROJECTED_ROWS = 2000


@dataclass(frozen=True, eq=False)
class NetBackend(Backend):
    """`net(inputs(features))` gives the classes' logits or, for a regression, the quantity."""

    inputs: NetInputs
    net: RowNet
    epochs: int  # that it has learned for
    projection: torch.Tensor  # from the net's embedding to the coordinates of the cases
    cases: Cases

    net_class: ClassVar[type[Any]] = TableNet

    @classmethod
    def fit(
        cls,
        training: Training,
        *,
        seed: int,
        progress: Progress,
        epochs: int | None = None,
        balanced: bool = False,
        device: str | None = None,
    ) -> Self:
        """Train for at most `epochs`, and keep the best one. The options are `nn.train`'s."""
        sample, log_shares = fitting.thinned(training, seed)
        inputs = NetInputs.fit(sample.features).after(find_jumps(training))
        rows = inputs(sample.features)
        net = cls._new_net(inputs, rows, training, seed)
        epochs = fitting.planned_epochs(len(sample)) if epochs is None else epochs
        options = {"balanced": balanced, "device": device, "seed": seed, "progress": progress}
        with fitting.thinned_odds(net, log_shares):
            history = fitting.train_until_best(net, rows, sample, epochs=epochs, **options)
        return cls._with_cases(inputs, net, history.best_epoch, training, rows, seed)

    def refit(self, training: Training, **options: Any) -> Self:
        """Learn from every row, for as long as the first fit showed to be useful.

        A net that peaked early is trained afresh: going on would only overfit it. One that kept
        improving goes on more gently, which costs far less than starting again.
        """
        seed = options["seed"]
        sample, log_shares = fitting.thinned(training, seed)
        planned = options.pop("epochs", None) or fitting.planned_epochs(len(sample))
        afresh = self.epochs <= planned / 2
        inputs = NetInputs.fit(sample.features) if afresh else self.inputs
        inputs = inputs.after(find_jumps(training))
        rows = inputs(sample.features)
        if afresh:
            net = self._new_net(inputs, rows, training, seed)
            epochs = total = math.ceil(self.epochs * 1.3)  # an ensemble peaks after its members
        else:
            net, epochs = copy.deepcopy(self.net), math.ceil(self.epochs * 0.3)
            total, options["learning_rate"] = self.epochs + epochs, net.default_learning_rate / 2
        with fitting.thinned_odds(net, log_shares):
            fitting.train_on_all(net, rows, sample, epochs=epochs, **options)
        return self._with_cases(inputs, net, total, training, rows, seed)

    def scores(self, features: pl.DataFrame) -> np.ndarray:
        if self.cases.target.is_regression:
            return predict(self.net, self.inputs(features))[:, 0]
        return predict_proba(self.net, self.inputs(features))

    def explain(self, features: pl.DataFrame, k: int) -> pl.DataFrame:
        coordinates = _coordinates(self.inputs, self.net, self.projection, features)
        return self.cases.explain(features, coordinates, k)

    def describe(self) -> str:
        count = sum(weight.numel() for weight in self.net.parameters())
        return f"{type(self.net).__name__} of {count:,} weights, trained for {self.epochs} epochs"

    def to_record(self) -> Record:
        parts = {
            "inputs": self.inputs.to_record(),
            "weights": weights.to_record(weights.tensors_of(self.net)),
            "cases": self.cases.to_record(),
        }
        meta = {"sizes": self.net.sizes, "epochs": self.epochs}
        return Record("net", meta, {"projection": self.projection.numpy()}, parts)

    @classmethod
    def from_record(cls, record: Record, schema: Schema, target: Target) -> Self:
        inputs = NetInputs.from_record(record.parts["inputs"], schema)
        sizes, stored = record.meta["sizes"], record.parts["weights"]
        lengths = [max(checked(a, *a.shape).shape, default=0) for a in stored.arrays.values()]
        if max(sizes.values()) > max(lengths):  # before any memory is taken for them
            raise ValueError("the net's sizes are not those of its weights")
        net = cls._build(inputs, target, 0, sizes)
        load_weights(net, weights.from_record(stored))
        net.columns.check()
        cases = Cases.from_record(record.parts["cases"], schema, target)
        width = net.embed(torch.zeros(1, net.in_features)).shape[1]
        projection = torch.tensor(checked(record.arrays["projection"], width, cases.index.width))
        return cls(inputs, net, int(record.meta["epochs"]), projection.float(), cases)

    @classmethod
    def _shape(cls, rows: int, target: Target) -> dict[str, Any]:
        if rows > SMALL_TABLE:
            return {}
        # Hiding more columns helps with few rows, but blurs a quantity that needs them all.
        return {"members": 8} if target.is_regression else {"members": 8, "dropout": 0.15}

    @classmethod
    def _new_net(cls, inputs: NetInputs, rows: np.ndarray, training: Training, seed: int) -> RowNet:
        """An untrained net, with the scales of `rows` and the odds of all of `training`."""
        net = cls._build(inputs, training.target, seed, cls._shape(len(rows), training.target))
        y = torch.tensor(training.y)
        net.fit_scales(torch.from_numpy(rows), y[:, None] if y.is_floating_point() else y)
        return net

    @classmethod
    def _build(cls, inputs: NetInputs, target: Target, seed: int, shape: dict[str, Any]) -> RowNet:
        outputs = len(target.classes) or 1
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed)
            return cls.net_class(len(inputs.parts), outputs, inputs.categories, **shape).eval()

    @classmethod
    def _with_cases(
        cls,
        inputs: NetInputs,
        net: RowNet,
        epochs: int,
        training: Training,
        rows: np.ndarray,
        seed: int,
    ) -> Self:
        hidden = predict(_Embedding(net), torch.from_numpy(rows[:PROJECTED_ROWS]))
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed)
            projection = torch.pca_lowrank(hidden, min(CASE_WIDTH, *hidden.shape))[2].contiguous()
        cases = Cases.build(training, partial(_coordinates, inputs, net, projection), seed=seed)
        return cls(inputs, net, epochs, projection, cases)


class SeqOneBackend(NetBackend):
    net_class = SeqOne

    @classmethod
    def _shape(cls, rows: int, target: Target) -> dict[str, Any]:
        return {}


class _Embedding(torch.nn.Module):
    """A net's embedding as a module, so that `predict` can batch it."""

    takes_raw_columns = True

    def __init__(self, net: RowNet, projection: torch.Tensor | None = None) -> None:
        super().__init__()
        self.net, self.projection = net, projection

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        hidden = self.net.embed(rows)
        return hidden if self.projection is None else hidden @ self.projection


def _coordinates(
    inputs: NetInputs, net: RowNet, projection: torch.Tensor, features: pl.DataFrame
) -> np.ndarray:
    return predict(_Embedding(net, projection), inputs(features))
