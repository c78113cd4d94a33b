"""From rules on bins to rules on the rows' own values: round thresholds, and no idle part."""

from dataclasses import replace

import numpy as np
import polars as pl

from lookalike.rules.conditions import COMPARISONS, Condition
from lookalike.rules.goals import Goal
from lookalike.rules.scores import wilson
from lookalike.rules.simplifying import Conjunction, simplified
from lookalike.rules.thresholds import ordered_values, split_between

ROUNDING_PRICE = 0.25  # the part of a condition's price that a rounder threshold may cost


class Tidier:
    """Works on parsed rows, each of which stands for `weights[label]` rows of the table."""

    def __init__(
        self,
        parsed: pl.DataFrame,
        positive: np.ndarray,
        weights: np.ndarray,
        goal: Goal,
        size: float,
    ) -> None:
        self._parsed, self._goal, self._size = parsed, goal, size
        self._hits = np.where(positive, weights[1], 0)
        self._misses = np.where(positive, 0, weights[0])

    def tidy(self, rules: list[list[Condition]]) -> list[tuple[float, Conjunction]]:
        """The rules with exact, round thresholds, each after the lower bound of its precision."""
        passing = [self._all(rule) for rule in rules]
        for number, rule in enumerate(rules):
            others = np.sum(passing, axis=0, dtype=np.uint8) > passing[number]
            for slot, condition in enumerate(rule):
                if condition.op in COMPARISONS:
                    open_rows = self._all(rule[:slot] + rule[slot + 1 :]) & ~others
                    rule[slot] = self._rounded(condition, open_rows, others)
            passing[number] = self._all(rule)
        sureness = [wilson(hits, hits + misses)[0] for hits, misses in map(self._counts, passing)]
        tidied = [simplified(sorted(rule, key=self._weakness)) for rule in rules]
        return list(zip(sureness, tidied, strict=True))

    def _rounded(
        self, condition: Condition, open_rows: np.ndarray, covered: np.ndarray
    ) -> Condition:
        """The shortest threshold in the run of nearly best ones around the very best."""
        values = ordered_values(self._parsed[condition.column])
        gaps = np.isnan(values)
        fixed = self._counts(covered | (open_rows & gaps & condition.or_missing))
        rows = np.flatnonzero(open_rows & ~gaps)
        distinct, places = np.unique(values[rows], return_inverse=True)
        if len(distinct) < 2:
            return condition
        below = np.array(
            [np.bincount(places, w[rows]).cumsum() for w in (self._hits, self._misses)]
        )
        upper_bound = condition.op in ("<", "<=")
        hits, misses = (below if upper_bound else below[:, -1:] - below)[:, :-1]
        scores = self._goal.worth(fixed[0] + hits, fixed[1] + misses, self._size)
        best = scores.argmax()
        worse = np.flatnonzero(scores < scores[best] - self._goal.price * ROUNDING_PRICE)
        first = worse[worse < best].max(initial=-1) + 1
        end = worse[worse > best].min(initial=len(scores))
        split = split_between(condition.column, condition.kind, distinct[first], distinct[end])
        return replace(split if upper_bound else split.opposite(), or_missing=condition.or_missing)

    def _weakness(self, condition: Condition) -> float:
        """Conditions are read in the order of how well each finds the positives by itself."""
        hits, misses = self._counts(self._all([condition]))
        return misses / self._misses.sum() - hits / self._hits.sum()

    def _all(self, conditions: list[Condition]) -> np.ndarray:
        passing = np.ones(len(self._parsed), bool)
        for condition in conditions:
            passing &= condition.test(self._parsed[condition.column]).to_numpy()
        return passing

    def _counts(self, rows: np.ndarray) -> tuple[float, float]:
        return self._hits.sum(where=rows), self._misses.sum(where=rows)
