"""The nearest past cases under a learned distance vote on each row."""

import operator
from dataclasses import asdict, dataclass, replace
from itertools import product
from typing import Self

import numpy as np
import polars as pl

from lookalike.models.backend import Backend, Training
from lookalike.models.cases import MOST_CASES, Cases
from lookalike.models.last_days import calmed, find_jumps
from lookalike.models.reasons import column_importance
from lookalike.progress import Progress
from lookalike.storage import Record
from lookalike.tables import Schema, Target
from lookalike.tables.codes import checked, softmax
from lookalike.tables.encoding import Encoder
from lookalike.tables.learning import Trend, learn_distance
from lookalike.tables.sampling import balanced_sample

KS = (3, 5, 10, 20, 40, 80, 160)  # the last is too slow for a table so large that it is sampled
BANDWIDTHS = (0.1, 0.2, 0.35, 0.6, 1.0, 2.0)
TREND_SHARES = (0.05, 0.15, 0.3)
TRIED_ROWS = 4000
NEAR_ENOUGH = 1.001  # a smaller k is taken if its loss is within this factor of the best
SEARCH_CELLS = 1 << 20  # rows × k at a time


@dataclass(frozen=True)
class Vote:
    """Each of the k nearest cases counts stands_for · exp(−distance / bandwidth).

    A score is their weighted mean, blended with `trend_share` of the linear trend. The trend
    ranks the rows whose neighbours all agree, which with rare positives are most rows.
    """

    k: int
    bandwidth: float
    trend_share: float


@dataclass(frozen=True, eq=False)
class KnnBackend(Backend):
    quick = True

    encoder: Encoder
    trend: Trend
    cases: Cases
    stands_for: np.ndarray  # how many training rows each case stands for
    vote: Vote

    @classmethod
    def fit(
        cls,
        training: Training,
        *,
        seed: int,
        progress: Progress,
        k: int | None = None,
        max_cases: int = MOST_CASES,
    ) -> Self:
        """`k` fixes the number of voters. Of more than `max_cases` rows, a sample is kept."""
        if (k is not None and operator.index(k) < 1) or max_cases < 1000:
            raise ValueError("k must be at least 1, and max_cases at least 1000")
        target, y, rng = training.target, training.y, np.random.default_rng(seed)
        weigh = len(y) > max_cases and not target.is_regression
        learned = learn_distance(
            training.features, target, y, training.groups, weigh=weigh, seed=seed, progress=progress
        )
        rows, stands_for = (
            learned.sample(max_cases, rng) if weigh else balanced_sample(target, y, max_cases, rng)
        )
        kept, coordinates, encoder = training.take(rows), learned.coordinates(rows), learned.encoder
        used = pl.DataFrame([kept.features[name] for name in encoder.columns])
        cases = Cases.of(kept, coordinates, column_importance(used, encoder.transform))
        ks = (int(k),) if k else KS if len(y) <= max_cases else KS[:-1]
        vote = _choose_vote(cases, stands_for, kept.groups, learned.trend, coordinates, ks)
        jumps = find_jumps(training)
        encoder = replace(encoder, codes=tuple(calmed(code, jumps) for code in encoder.codes))
        return cls(encoder, learned.trend, cases, stands_for, vote)

    def scores(self, features: pl.DataFrame) -> np.ndarray:
        coordinates, classes = self.encoder.transform(features), len(self.cases.target.classes)
        share, step = self.vote.trend_share, max(SEARCH_CELLS // self.vote.k, 1)
        scores = share * self.trend(coordinates)
        for start in range(0, len(scores), step):
            _, found, weights = self._voters(coordinates[start : start + step], self.vote.k)
            labels = self.cases.y[found]
            if classes:
                cells = labels + classes * np.arange(len(found))[:, None]
                voted = np.bincount(cells.ravel(), weights.ravel(), classes * len(found))
            else:
                voted = (weights * labels).sum(1)
            part = scores[start : start + step]
            part += (1 - share) * voted.reshape(part.shape)
        return scores

    def explain(self, features: pl.DataFrame, k: int) -> pl.DataFrame:
        """A case's weight is its share of the vote."""
        voters = self._voters(self.encoder.transform(features), max(k, self.vote.k))
        return self.cases.describe(features, *(array[:, :k] for array in voters))

    def describe(self) -> str:
        return f"the {self.vote.k} nearest of {len(self.cases):,} cases vote, by a learned distance"

    def to_record(self) -> Record:
        arrays = {"stands_for": self.stands_for, **self.trend._asdict()}
        parts = {"encoder": self.encoder.to_record(), "cases": self.cases.to_record()}
        return Record("knn", asdict(self.vote), arrays, parts)

    @classmethod
    def from_record(cls, record: Record, schema: Schema, target: Target) -> Self:
        encoder = Encoder.from_record(record.parts["encoder"], schema)
        cases = Cases.from_record(record.parts["cases"], schema, target)
        intercepts = checked(record.arrays["intercepts"], len(target.classes) or 1)
        trend = Trend(checked(record.arrays["slopes"], encoder.width, len(intercepts)), intercepts)
        stands_for, vote = checked(record.arrays["stands_for"], len(cases)), Vote(**record.meta)
        sound = operator.index(vote.k) > 0 and vote.bandwidth > 0 and 0 <= vote.trend_share <= 1
        if not sound or stands_for.min() <= 0 or cases.index.width != encoder.width:
            raise ValueError("the vote does not fit the cases")
        return cls(encoder, trend, cases, stands_for, vote)

    def _voters(self, coordinates: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The `k` nearest cases' distances, positions and weights. Only the vote's own k count."""
        distances, found = self.cases.index.search(coordinates, min(k, len(self.cases)))
        logs = np.log(self.stands_for[found]) - distances / self.vote.bandwidth
        logs[:, self.vote.k :] = -np.inf
        return distances, found, softmax(logs)


def _choose_vote(
    cases: Cases,
    stands_for: np.ndarray,
    groups: np.ndarray | None,
    trend: Trend,
    coordinates: np.ndarray,
    ks: tuple[int, ...],
) -> Vote:
    """The vote that best predicts cases from the others, tried for every k from one search."""
    tried = np.arange(min(len(cases), TRIED_ROWS))
    distances, found = cases.index.search(coordinates[tried], min(max(ks) + 1, len(cases)))
    groups = np.arange(len(cases)) if groups is None else groups
    allowed = stands_for[found] * (groups[found] != groups[tried, None])
    y, trends, says = cases.y[tried], trend(coordinates[tried]), cases.y[found]
    if not cases.target.is_regression:
        trends, says = trends[tried, y], says == y[:, None]
    ends = np.unique(np.minimum(ks, found.shape[1] - 1))
    losses = {}
    for bandwidth in BANDWIDTHS:
        weights = allowed * np.exp(-np.minimum(distances / bandwidth, 600))
        sums, totals = (terms.cumsum(1)[:, ends] for terms in (weights * says, weights))
        voted = np.where(totals > 0, sums / (totals + 1e-300), trends[:, None])
        for (column, k), share in product(enumerate(ends), TREND_SHARES):
            scores = (1 - share) * voted[:, column] + share * trends
            errors = (scores - y) ** 2 if cases.target.is_regression else -np.log(scores + 1e-9)
            losses[Vote(max(int(k), 1), bandwidth, share)] = np.abs(errors) @ stands_for[tried]
    enough = min(losses.values()) * NEAR_ENOUGH
    return min((vote for vote in losses if losses[vote] <= enough), key=lambda v: (v.k, losses[v]))
