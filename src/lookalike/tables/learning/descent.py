"""Choosing inputs and rows, and descending the losses."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from lookalike.progress import Progress, track
from lookalike.tables.codes import Code, Lookup, interpolate, row_products, softmax
from lookalike.tables.encoding import Encoder
from lookalike.tables.learning.inputs import Input, Labelled, evidence, inputs_of
from lookalike.tables.learning.losses import Batch
from lookalike.tables.learning.network import OWN, Network, Places
from lookalike.tables.sampling import balanced_sample, random_folds, weighted_sample
from lookalike.tables.target import Target

SAMPLE_ROWS = 200_000  # the steps draw on this many rows
SAMPLE_CELLS = 20_000_000
MOST_INPUTS = 512
LEAST_RELEVANCE = 0.15  # of an input that alone says nothing; it may still matter with others
RATE, GAIN_PACE, MATRIX_PACE = 0.035, 1.5, 0.4
# A regression's priors grow over this share of the steps. Its loss steepens as its errors shrink,
# so a nearly exact fit, once found, withstands them.
PRIOR_RAMP = 0.6
MATRICES = ("direct", "inner", "outer")
# Batches grow from the first step to the last. Small ones are cheap; large ones are as dense as
# the table, and so show the fine detail that the final search can use.
BATCH_SHARES, FEWEST_DRAWN, MOST_DRAWN, GROWTH = np.array([1 / 8, 1 / 3]), 384, (640, 4096), 3
FEWEST_QUERIES, QUERY_SHARE = 128, 0.4
RARE_DRAWS = 0.1  # the rare classes get this share of a batch at least
RARE_MASS = 0.02  # and this share of the loss
NEGLIGIBLE_DISTANCE = 0.2  # in learning, a vote falls by e over a distance of 1
PLAIN_INTEREST = 0.2  # keeps some of the rows that are in no doubt
SCORING_ROWS, STEPS_A_SCORING = 20_000, 15  # scoring that many rows takes as long as these steps


Draw = Callable[[float], tuple[Places, Batch]]  # from the share of the steps that is done


class Trend(NamedTuple):
    """A linear model on the coordinates: of the classes' logits, or of the quantity."""

    slopes: np.ndarray
    intercepts: np.ndarray

    def __call__(self, coordinates: np.ndarray) -> np.ndarray:
        outputs = row_products(coordinates, self.slopes) + self.intercepts
        return outputs[:, 0] if len(self.intercepts) == 1 else softmax(outputs)


@dataclass(frozen=True, eq=False)
class Learned:
    """A learned distance, and the training rows under it."""

    encoder: Encoder
    trend: Trend
    inputs: Sequence[Input]
    tables: Sequence[np.ndarray]
    interest: np.ndarray | None = None  # of each training row to a `weighted_sample`

    def coordinates(self, rows: np.ndarray) -> np.ndarray:
        """Of training rows. Unlike in `encoder`, a level's mean leaves out the row's own label."""
        assert self.encoder.mixing
        parts = []
        for chunk in np.split(rows, range(SCORING_ROWS, len(rows), SCORING_ROWS)):
            pairs = zip(self.inputs, self.tables, strict=True)
            z = np.hstack([interpolate(table, *source.place(chunk)) for source, table in pairs])
            parts.append(self.encoder.mixing(z))
        return np.concatenate(parts)

    def narrowed(self, rows: np.ndarray) -> "Learned":
        """Turned to the principal axes of these rows, without the axes that move none of them far.

        The priors leave most axes nearly empty, and a search is several times faster without them.
        """
        mixing, points = self.encoder.mixing, self.coordinates(rows).astype(np.float64)
        assert mixing
        centre = points.mean(0)
        points -= centre
        axes = np.linalg.eigh(points.T @ points).eigenvectors  # the least first
        idle = np.sum(((points @ axes) ** 2).cumsum(1).max(0) < NEGLIGIBLE_DISTANCE**2)
        axes = np.ascontiguousarray(axes[:, ::-1][:, : max(len(axes) - idle, 1)])
        mixing = replace(mixing, direct=mixing.direct @ axes, outer=mixing.outer @ axes)
        slopes, intercepts = self.trend
        trend = Trend(axes.T @ slopes, intercepts + (centre - axes @ (centre @ axes)) @ slopes)
        return replace(self, encoder=replace(self.encoder, mixing=mixing), trend=trend)

    def weighed(self, y: np.ndarray, advance: Callable[[int], None]) -> "Learned":
        """With `interest`: the same for each class, and within a class more for doubtful rows."""
        doubt = np.empty(len(y))
        for start in range(0, len(y), SCORING_ROWS):
            rows = np.arange(start, min(start + SCORING_ROWS, len(y)))
            doubt[rows] = 1 - self.trend(self.coordinates(rows))[rows - start, y[rows]]
            advance(STEPS_A_SCORING)
        doubt = np.sqrt(doubt + 1e-9)
        interest = doubt / np.bincount(y, doubt)[y] + PLAIN_INTEREST / np.bincount(y)[y]
        return replace(self, interest=interest)

    def sample(self, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """A `weighted_sample` of the training rows, once they are weighed."""
        assert self.interest is not None
        return weighted_sample(self.interest, size, rng)


def learn_distance(
    features: pl.DataFrame,
    target: Target,
    y: np.ndarray,
    groups: np.ndarray | None = None,
    *,
    weigh: bool = False,
    seed: int = 0,
    progress: Progress = False,
) -> Learned:
    """Learn from parsed features and the target's codes. Rows of one group never vote together.

    With `weigh`, the result also has the `interest` of each row of a classification.
    """
    rng, classes = np.random.default_rng(seed), len(target.classes)
    size = min(SAMPLE_ROWS, max(SAMPLE_CELLS // features.width, 5000))
    sample, stands_for = balanced_sample(target, y, size, rng)
    centre, scale = (0.0, 1.0) if classes else (y.mean(), y.std() or 1.0)
    labels = y if classes else ((y - centre) / scale).astype(np.float32)
    labelled = Labelled(labels, classes, random_folds(len(y), groups, rng), sample)
    network = Network(*_relevant_inputs(features, labelled), classes or 1, rng)
    shares = (np.bincount(y, minlength=classes) + 0.5) / len(y) if classes else np.ones(1)
    emphasis = _raised(shares, RARE_MASS) / shares
    network.weights["intercepts"] += np.log(shares * emphasis, dtype=np.float32)

    def learned() -> Learned:
        tables, (slopes, intercepts) = network.tables(), network.trend()
        trend = Trend(slopes * np.float64(scale), (intercepts - np.log(emphasis)) * scale + centre)
        codes = [source.code(table) for source, table in zip(network.inputs, tables, strict=True)]
        wide = Learned(Encoder(_merged(codes), network.mixing()), trend, network.inputs, tables)
        return wide.narrowed(sample[:SCORING_ROWS])

    # Of a large table, a second round draws mostly the rows that the first left in doubt.
    rounds, steps = (2 if classes and len(y) > size else 1), _steps(len(y))
    scorings = (rounds - 1 + weigh) * -(-len(y) // SCORING_ROWS)
    work = rounds * steps + scorings * STEPS_A_SCORING
    with track(progress, "Learning", work) as advance, threadpool_limits(1, "blas"):
        for second in range(rounds):
            if second:
                sample, stands_for = learned().weighed(y, advance).sample(size, rng)
            mass = stands_for * (emphasis[y[sample]] if classes else 1)
            draw = _drawing(labelled._replace(sample=sample), mass, groups, network, rng)
            _descend(network, draw, steps, len(y) / emphasis.max(), advance)
        return learned().weighed(y, advance) if weigh else learned()


def _relevant_inputs(features: pl.DataFrame, labelled: Labelled) -> tuple[list[Input], np.ndarray]:
    """The inputs worth learning from, and the relevance of each.

    Relevance follows the chance that an input's evidence is no accident. The share of such
    inputs is estimated from the table, so that it takes more to stand out among many idle ones.
    """
    inputs = [source for column in features for source in inputs_of(column, labelled)]
    strengths = np.array([evidence(source, labelled) for source in inputs])
    against, share = np.exp(-np.minimum((strengths - 3) / 2, 30)), 0.5
    for _ in range(30):
        chances = share / (share + (1 - share) * against)
        share = (chances.sum() + 8) / (len(inputs) + 10)
    count = np.clip(np.sum(chances > 0.5), OWN, np.clip(len(labelled.y) // 10, OWN, MOST_INPUTS))
    kept = np.sort(np.argsort(-strengths, kind="stable")[:count])
    return [inputs[n] for n in kept], LEAST_RELEVANCE + (1 - LEAST_RELEVANCE) * chances[kept]


def _steps(rows: int) -> int:
    return int(min(140 + rows / 32, max(400, 2 * rows**0.5), 1400))


def _raised(shares: np.ndarray, least: float) -> np.ndarray:
    """Classes' shares, with the rare ones raised to an equal part of `least`."""
    raised = np.maximum(shares, least / max(len(shares) - 1, 1))
    return raised / raised.sum()


def _drawing(
    labelled: Labelled,
    mass: np.ndarray,
    groups: np.ndarray | None,
    network: Network,
    rng: np.random.Generator,
) -> Draw:
    """A function that draws a batch from the sample, weighted so that each row has its `mass`."""
    sample = labelled.sample
    places, y, chances = network.places(sample), labelled.y[sample], np.ones(len(sample))
    if labelled.classes:
        shares = np.bincount(y) / len(y)
        y, chances = y.astype(np.int16), _raised(shares, RARE_DRAWS)[y] / shares[y]
    weights = (mass / chances * (chances.sum() / mass.sum())).astype(np.float32)
    groups = (sample if groups is None else groups[sample]).astype(np.int32)
    totals = chances.cumsum()
    first, last = np.minimum(np.clip(len(y) * BATCH_SHARES, FEWEST_DRAWN, MOST_DRAWN), len(y))
    queries = int(min(max(first * QUERY_SHARE, FEWEST_QUERIES), first))

    def draw(done: float) -> tuple[Places, Batch]:
        size = int(first + (last - first) * done**GROWTH)
        # One row from each equal stretch of the chances: few repeats, and all rows of a tiny table.
        marks = (np.arange(size) + rng.random(size)) * (totals[-1] / size)
        rows = rng.permutation(np.searchsorted(totals[:-1], marks))
        drawn = Places(*(array.take(rows, 0) for array in places))
        return drawn, Batch(y[rows], weights[rows], groups[rows], queries)

    return draw


def _descend(
    network: Network,
    draw: Draw,
    steps: int,
    rows: float,
    advance: Callable[[int], None],
) -> None:
    """Adam, and Muon for the matrices, with a short warm-up and a rate that falls to nothing."""
    # Freeing one large block makes glibc keep the steps' smaller ones, where it would otherwise
    # return them to the system and fault them in again: a third of the time. See mallopt(3).
    np.empty(31 << 20, np.uint8)
    keep_mean, keep_square = 0.9, 0.98
    means = {name: np.zeros_like(array) for name, array in network.weights.items()}
    squares = {name: np.zeros_like(array) for name, array in network.weights.items()}
    for step in range(1, steps + 1):
        rate = RATE * min(1, step / 10) * (1 - (step - 1) / steps)
        places, batch = draw(step / steps)
        prior = min(1, step / steps / PRIOR_RAMP) if batch.regression else 1
        for name, gradient in network.gradients(places, batch, rows / prior).items():
            means[name] += (1 - keep_mean) * (gradient - means[name])
            if name in MATRICES:
                direction = MATRIX_PACE * _orthogonalised(means[name])
            else:
                squares[name] += (1 - keep_square) * (gradient**2 - squares[name])
                direction = means[name] / (np.sqrt(squares[name]) + 1e-8)
                direction *= (1 - keep_square**step) ** 0.5 / (1 - keep_mean**step)
            network.weights[name] -= rate * (GAIN_PACE if name == "log_gains" else 1) * direction
        advance(1)


def _orthogonalised(matrix: np.ndarray) -> np.ndarray:
    """The matrix with its singular values made about equal, and entries of about 1.

    This is the step of the Muon optimiser, with its published Newton-Schulz coefficients.
    """
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    wide = matrix / (np.linalg.norm(matrix) + 1e-12)
    for _ in range(4):
        gram = wide @ wide.T
        wide = 3.4445 * wide + (2.0315 * gram @ gram - 4.775 * gram) @ wide
    return wide * wide.shape[1] ** 0.5


def _merged(codes: list[Code]) -> tuple[Code, ...]:
    """Join a category's lookups, so that its levels are stored and searched once."""
    merged: list[Code] = []
    for _, run in groupby(codes, lambda code: code.column):
        parts = list(run)
        if isinstance(parts[0], Lookup):
            parts = [replace(parts[0], table=np.hstack([part.table for part in parts]))]
        merged += parts
    return tuple(merged)
