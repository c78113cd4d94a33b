"""Two nets for the rows of a table. Both take raw columns, and scale them themselves."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lookalike.nn.columns import ColumnEmbedding
from lookalike.nn.inputs import as_rows, as_tensor, check_count, is_traced

MOST_RAMPS = 48  # a column
RAMPS_A_ROW = 2048  # a wide row shares this many among its columns
TILE_ROWS = 16


class RowNet(nn.Module, ABC):
    """An embedding of the columns, a body, and the scale of the outputs.

    `train` fits the scales on all training rows. In any other loop they are fitted on the first
    batch that is learned from, unless `fit_scales` has been called. The state dict holds them.
    """

    takes_raw_columns = True
    default_learning_rate = 1e-2
    default_weight_decay = 0.1

    def __init__(
        self,
        in_features: int,
        out_features: int,
        categories: Mapping[int, int] | None,
        ramps: int | None,
        sizes: dict[str, int],
    ) -> None:
        super().__init__()
        ramps = min(max(RAMPS_A_ROW // in_features, 2), MOST_RAMPS) if ramps is None else ramps
        self.sizes = {**sizes, "ramps": ramps}  # the keywords that build this net again
        for name, size in {"out_features": out_features, **self.sizes}.items():
            check_count(name, size)
        self.in_features, self.out_features = in_features, out_features
        self.members, self.channels = sizes.get("members", 1), sizes["channels"]
        size = self.members * self.channels
        self.columns = ColumnEmbedding(in_features, size, ramps, categories or {})
        self.register_buffer("is_regressor", torch.tensor(False))
        self.register_buffer("output_centre", torch.zeros(out_features, dtype=torch.float64))
        self.register_buffer("output_scale", torch.ones(out_features, dtype=torch.float64))

    def forward(self, rows: Tensor) -> Tensor:
        """Logits or values, (rows, out_features). Float64 rows give float64."""
        return self._padded(lambda batch: self.forward_members(batch).mean(0), rows)

    def forward_members(self, rows: Tensor) -> Tensor:
        """Each member's outputs, (members, rows, out_features). `train` makes each fit alone."""
        outputs = self._head(self._body(self._embed_columns(rows)))
        dtype = torch.promote_types(rows.dtype, outputs.dtype)
        return outputs.to(dtype) * self.output_scale.to(dtype) + self.output_centre.to(dtype)

    def embed(self, rows: Tensor) -> Tensor:
        """The last hidden layer, (rows, width). Rows that the net treats alike lie close in it."""
        return self._padded(lambda batch: self._reach(self._body(self._embed_columns(batch))), rows)

    @torch.no_grad()
    def fit_scales(self, rows: Any, targets: Any = None) -> None:
        """Fit the scales, each once: to rows, and to their class numbers or float values."""
        if not self.columns.settled:
            rows = as_rows(rows, "rows")
            self._check(rows)
            self.columns.fit(rows)
            self.columns.fitted.fill_(True)
        has_output_scale = self.is_regressor or self.output_centre.any()
        if targets is None or has_output_scale or self.columns.has_learned:
            return
        targets = as_tensor(targets, "targets")
        if targets.is_floating_point():
            self.is_regressor.fill_(True)
            self.output_centre.copy_(targets.mean(0))
            self.output_scale.copy_(targets.std(0, correction=0))
            return
        targets, classes = targets.flatten().long(), max(self.out_features, 2)
        if targets.min() < 0 or targets.max() >= classes:
            raise ValueError(f"targets must be classes 0 to {classes - 1}, or floats to predict")
        # Start from each class's share: small steps take long to learn how rare one is.
        prior = (targets.bincount(minlength=classes) + 1).log()
        self.output_centre.copy_((prior - prior[0])[-self.out_features :])

    def _padded(self, function: Callable[[Tensor], Tensor], rows: Tensor) -> Tensor:
        """Matrix libraries round a ragged last tile differently, so a prediction gets none."""
        if self.training or is_traced() or not len(rows) % TILE_ROWS:
            return function(rows)
        self._check(rows)
        return function(F.pad(rows, (0, 0, 0, -len(rows) % TILE_ROWS)))[: len(rows)]

    def _embed_columns(self, rows: Tensor) -> Tensor:
        if not is_traced():
            self._check(rows)
            if self.training and len(rows) > 1 and not self.columns.settled:
                self.columns.fit(rows)
        return self.columns(rows)

    def _check(self, rows: Tensor) -> None:
        if not isinstance(rows, Tensor):
            raise TypeError(f"a net takes tensors. For a {type(rows).__name__}, use `predict`")
        if rows.ndim != 2 or rows.shape[1] != self.in_features:
            raise ValueError(
                f"this net takes (rows, {self.in_features}), and was given {tuple(rows.shape)}"
            )

    @abstractmethod
    def _body(self, columns: Tensor) -> Tensor:
        """From the columns' embeddings to the last hidden layer."""

    @abstractmethod
    def _head(self, hidden: Tensor) -> Tensor:
        """From there to each member's unscaled outputs."""

    @abstractmethod
    def _reach(self, hidden: Tensor) -> Tensor:
        """Each unit times how much it moves the outputs: ReLU leaves its own scale arbitrary."""


class TableNet(RowNet):
    """Embeddings of numbers and categories under an ensemble of small MLPs that run as one.

    As in TabM, the members share their matrix products and are each trained on their own loss;
    as in RealMLP, each has a fast-learning gain on every column. They share no weights.

    Args:
        in_features: The number of columns.
        out_features: The number of classes, or of values to predict.
        categories: {column: number of levels}, for the columns that hold codes from 0.
        members, width, depth: How many MLPs, and their hidden layers' size and number.
        channels: The size of each column's vector: by default up to 8, and less in a wide row.
        dropout: The chance that training hides a column of a row.
        ramps: The most pieces in the learned function of a number.
    """

    GAIN_SPEED = 3.0  # how much faster than the other weights a column's gain learns

    def __init__(
        self,
        in_features: int,
        out_features: int = 2,
        categories: Mapping[int, int] | None = None,
        *,
        members: int = 4,
        width: int = 128,
        depth: int = 2,
        channels: int | None = None,
        dropout: float = 0.05,
        ramps: int | None = None,
    ) -> None:
        check_count("in_features", in_features)
        channels = min(max(128 // in_features, 1), 8) if channels is None else channels
        sizes = {"members": members, "width": width, "depth": depth, "channels": channels}
        super().__init__(in_features, out_features, categories, ramps, sizes)
        self.dropout = dropout
        self.gain = nn.Parameter(torch.zeros(members, in_features, 1, 1))
        widths = [in_features * channels] + [width] * depth
        self.layers = nn.ModuleList(_Linears(members, *pair) for pair in pairwise(widths))
        self.output = _Linears(members, width, out_features)

    def _body(self, columns: Tensor) -> Tensor:
        columns = columns.reshape(self.in_features, self.members, self.channels, -1).transpose(0, 1)
        gain = 1 + self.GAIN_SPEED * self.gain
        if self.training:  # whole columns are dropped: it beats dropping units, at a tenth the cost
            gain = gain * F.dropout(torch.ones_like(columns[0, :, :1]), self.dropout)
        hidden = (gain * columns).reshape(self.members, self.in_features * self.channels, -1)
        for layer in self.layers:
            hidden = _relu_(layer(hidden))
        return hidden

    def _head(self, hidden: Tensor) -> Tensor:
        return self.output(hidden).transpose(1, 2)

    def _reach(self, hidden: Tensor) -> Tensor:
        return (hidden * self.output.weight.norm(dim=1)[:, :, None]).flatten(0, 1).t().contiguous()


def _relu_(hidden: Tensor) -> Tensor:
    """ReLU in place. On a CPU, the backward pass of torch's own takes five times as long."""
    return F.leaky_relu_(hidden, 0.0)


class _Linears(nn.Module):
    """A linear layer for each member, on (members, features, rows)."""

    def __init__(self, members: int, inputs: int, outputs: int) -> None:
        super().__init__()
        bound = 1 / math.sqrt(inputs)
        self.weight = nn.Parameter(torch.empty(members, outputs, inputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(members, outputs, 1).uniform_(-bound, bound))

    def forward(self, hidden: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, self.weight, hidden)


class SeqOne(RowNet):
    """Reads a row as a sequence, to find relations among its features.

    Convolutions of widths 2, 3 and 4 relate neighbouring features, attention relates any two, and
    a small MLP reads the result. In a row of more than `tokens` features, neighbours are pooled
    before attention, so that time and memory grow with the width and not with its square.

    Args:
        seq_len: The number of columns.
        out_features, categories, ramps: As for `TableNet`.
        channels: The size of each feature's vector.
        tokens: The most positions that attend to each other.
    """

    WINDOWS = (2, 3, 4)
    HIDDEN = 64
    default_learning_rate = 5e-3

    def __init__(
        self,
        seq_len: int,
        out_features: int = 2,
        categories: Mapping[int, int] | None = None,
        *,
        channels: int = 16,
        tokens: int = 32,
        ramps: int | None = None,
    ) -> None:
        check_count("seq_len", seq_len)
        sizes = {"channels": channels, "tokens": tokens}
        super().__init__(seq_len, out_features, categories, ramps, sizes)
        self.group = math.ceil(seq_len / tokens)
        self.tokens = math.ceil(seq_len / self.group)
        self.convolutions = nn.ModuleList(nn.Conv1d(channels, channels, w) for w in self.WINDOWS)
        self.position = nn.Parameter(torch.randn(self.tokens, channels) / 2)
        self.attention = nn.Linear(channels, 3 * channels)
        self.hidden = nn.Linear(self.tokens * channels, self.HIDDEN)
        self.output = nn.Linear(self.HIDDEN, out_features)

    def _body(self, columns: Tensor) -> Tensor:
        features = columns.permute(2, 1, 0).contiguous()  # (rows, channels, features)
        related = features
        for width, convolution in zip(self.WINDOWS, self.convolutions, strict=True):
            related = related + _relu_(convolution(F.pad(features, ((width - 1) // 2, width // 2))))
        if self.group > 1:
            padded = F.pad(related, (0, self.tokens * self.group - self.in_features))
            related = F.avg_pool1d(padded, self.group)
        tokens = related.transpose(1, 2) + self.position
        queries, keys, values = self.attention(F.layer_norm(tokens, [self.channels])).chunk(3, 2)
        weights = (queries @ keys.transpose(1, 2) / math.sqrt(self.channels)).softmax(2)
        return self.hidden((tokens + weights @ values).flatten(1)).relu()

    def _head(self, hidden: Tensor) -> Tensor:
        return self.output(hidden)[None]

    def _reach(self, hidden: Tensor) -> Tensor:
        return hidden * self.output.weight.norm(dim=0)
