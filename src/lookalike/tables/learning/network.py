"""The map from inputs to coordinates while it is being learned, with its gradients.

Each input becomes a few numbers, times a gain. A coordinate is one input's first number, or a
shared one, plus a damped linear and a damped one-layer mix of all the numbers. So learning starts
from a plain weighted distance, and leaves it only as far as the rows justify.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from lookalike.tables.codes import Mixing
from lookalike.tables.learning.inputs import STRAIGHT_SIZE, Input
from lookalike.tables.learning.losses import Batch, trend_gradient, vote_gradient

# Chosen on validation rows of some twenty tables of 200 to 40,000 rows.
NUMBERS = ((20, 4), (64, 3))  # for each of at most that many inputs; for more inputs, 1
OWN = 64  # coordinates that each start as one input
SHARED = 12  # further coordinates
HIDDEN = 64
DIRECT_DAMPING, INNER_DAMPING, OUTER_DAMPING, TREND_DAMPING = 0.36, 0.64, 0.32, 0.5
TREND_PULL = 0.6  # of the trend's loss on the coordinates, beside the vote's
DECAY = 2.5  # the penalties are priors: each is divided by the number of rows
GAIN_COST = 3.0

Arrays = dict[str, np.ndarray]


class Places(NamedTuple):
    """For each row and input, two points of the joint table and their shares."""

    points: np.ndarray  # (rows, inputs, 2) int32
    shares: np.ndarray  # (rows, inputs, 2) float32


class Network:
    """`relevance`, from 0 to 1, sets each input's first gain and divides the cost of its gain."""

    def __init__(
        self, inputs: Sequence[Input], relevance: np.ndarray, outputs: int, rng: np.random.Generator
    ) -> None:
        self.inputs, self.relevance = inputs, relevance.astype(np.float32)
        count = len(inputs)
        self.numbers = next((numbers for most, numbers in NUMBERS if count <= most), 1)
        self.starts = np.cumsum([0, *(len(source.basis) for source in inputs)], dtype=np.int32)
        bases = [sparse.csr_array(source.basis) for source in inputs]
        self.basis = sparse.block_diag(bases, "csr", np.float32)
        own = np.argsort(-relevance, kind="stable")[:OWN]
        self.own = own * self.numbers, np.arange(len(own))
        self.direct_damping = np.float32(DIRECT_DAMPING * 4 / np.sqrt(count))
        joint, width = count * self.numbers, len(own) + SHARED * (1 if count <= OWN else 3)
        shapes, decays = zip(*(self._first_shapes(source, rng) for source in inputs), strict=True)
        start = {
            "shapes": np.vstack(shapes),
            "log_gains": np.log(2 * relevance / np.linalg.norm(relevance)),
            "own": np.ones(len(own)),
            "direct": rng.normal(0, 0.2, (joint, width)) * (np.arange(width) >= len(own)),
            "inner": rng.normal(0, 0.7, (joint, HIDDEN)),
            "bias": rng.normal(0, 0.5, HIDDEN),
            "outer": rng.normal(0, 0.1, (HIDDEN, width)),
            "slopes": np.zeros((width, outputs)),
            "intercepts": np.zeros(outputs),
        }
        self.weights = {name: array.astype(np.float32) for name, array in start.items()}
        self.decays: dict[str, Any] = dict.fromkeys(("direct", "inner", "outer", "slopes"), 1.0)
        self.decays |= {"own": 0.1, "shapes": np.concatenate(decays, dtype=np.float32)[:, None]}

    def places(self, rows: np.ndarray) -> Places:
        points = np.empty((len(rows), len(self.inputs), 2), np.int32)
        shares = np.empty(points.shape, np.float32)
        for number, source in enumerate(self.inputs):
            points[:, number, 0], shares[:, number, 1] = source.place(rows)
        points[:, :, 0] += self.starts[:-1]
        points[:, :, 1] = np.minimum(points[:, :, 0] + 1, self.starts[1:] - 1)
        shares[:, :, 0] = 1 - shares[:, :, 1]
        return Places(points, shares)

    def tables(self) -> list[np.ndarray]:
        """Each input's numbers at its points."""
        return np.split(self._table()[0].astype(np.float64), self.starts[1:-1])

    def mixing(self) -> Mixing:
        return Mixing(*(array.astype(np.float64) for array in self._matrices()))

    def trend(self) -> tuple[np.ndarray, np.ndarray]:
        """The slopes and intercepts of the linear model on the coordinates."""
        return self.weights["slopes"] * TREND_DAMPING, self.weights["intercepts"]

    def gradients(self, places: Places, batch: Batch, rows: float) -> Arrays:
        """Of the losses on a batch, and of the priors for a table of this many rows."""
        table, gains = self._table()
        pairs = np.arange(0, places.points.size + 1, 2, dtype=np.int32)
        spread = sparse.csr_array(
            (places.shares.ravel(), places.points.ravel(), pairs), (len(pairs) - 1, len(table))
        )
        z = (spread @ table).reshape(len(batch.y), -1)
        direct, inner, bias, outer = self._matrices()
        hidden = np.maximum(z @ inner + bias, 0)
        points = z @ direct + hidden @ outer
        slopes, intercepts = self.trend()

        by_outputs = trend_gradient(points @ slopes + intercepts, batch)
        by_points = vote_gradient(points, batch) + by_outputs @ (TREND_PULL * slopes.T)
        by_hidden = (by_points @ outer.T) * (hidden > 0)
        by_z = by_points @ direct.T + by_hidden @ inner.T
        by_table = spread.T @ by_z.reshape(-1, self.numbers)
        by_direct = z.T @ by_points
        found = {
            "shapes": self.basis.T @ (by_table * gains),
            "log_gains": np.add.reduceat((by_table * table).sum(1), self.starts[:-1]),
            "own": by_direct[self.own],
            "direct": by_direct * self.direct_damping,
            "inner": z.T @ by_hidden * INNER_DAMPING,
            "bias": by_hidden.sum(0),
            "outer": hidden.T @ by_points * OUTER_DAMPING,
            "slopes": points.T @ by_outputs * TREND_DAMPING,
            "intercepts": by_outputs.sum(0),
        }
        found["log_gains"] += GAIN_COST / rows * np.exp(self.weights["log_gains"]) / self.relevance
        for name, decay in self.decays.items():
            found[name] += DECAY / rows * decay * self.weights[name]
        return found

    def _first_shapes(self, source: Input, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        """An ordered input starts as its rank, and straight functions decay less than bends."""
        functions = source.basis.shape[1]
        shapes = rng.normal(0, 0.1 if source.ordered else 0.5, (functions, self.numbers))
        decays = np.ones(functions)
        if source.ordered:
            shapes[:2], decays[:2] = 0, 0.1
            shapes[0, 0] = 1 / STRAIGHT_SIZE
        return shapes, decays

    def _table(self) -> tuple[np.ndarray, np.ndarray]:
        gains = np.repeat(np.exp(self.weights["log_gains"]), np.diff(self.starts))[:, None]
        return (self.basis @ self.weights["shapes"]) * gains, gains

    def _matrices(self) -> tuple[np.ndarray, ...]:
        weights = self.weights
        direct = weights["direct"] * self.direct_damping
        direct[self.own] += weights["own"]
        inner, outer = weights["inner"] * INNER_DAMPING, weights["outer"] * OUTER_DAMPING
        return direct, inner, weights["bias"], outer
