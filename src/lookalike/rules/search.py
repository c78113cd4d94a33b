"""The search for a set of rules over binned rows.

Taking the best rule, then the best on what is left, spends the first rule on too many rows.
So the set is scored as a whole, less a price for every condition, and improved by two moves:

- *polish*: replace each condition in turn by the best one given all the others, or drop it;
- *shake*: throw some rules away, grow new ones with a random taste, and polish.

The work depends on the table's shape and the seed alone, never on the clock.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from lookalike.rules.cuts import BINS, Cut, CutCounter
from lookalike.rules.goals import Goal

Conjunction = frozenset[Cut]
Cover = frozenset[Conjunction]

CACHE_BYTES = 1 << 26  # for each of the three caches
IMPROVEMENT = 1e-9  # less than this is rounding
SHAKES_A_START = 12


def _in_order(cuts: Conjunction) -> list[Cut]:
    return sorted(cuts, key=lambda cut: (cut.column, sorted(cut.bins)))


def in_order(cover: Cover) -> list[list[Cut]]:
    """The rules and their cuts in an order that does not depend on hashing."""
    rules = map(_in_order, cover)
    return sorted(rules, key=lambda rule: [(cut.column, sorted(cut.bins)) for cut in rule])


def size(rules: Iterable[Conjunction]) -> float:
    return math.fsum(cut.size for rule in rules for cut in rule)


class Rows:
    """Binned rows with their labels; each stands for `weights[label]` rows of the table."""

    def __init__(self, codes: np.ndarray, positive: np.ndarray, weights: np.ndarray) -> None:
        self._codes, self._positive, self._weights = codes, positive, weights
        self._slots = 2 * len(codes) * BINS
        # One bincount of these counts every column: the key is (label, column, bin).
        key = np.min_scalar_type(self._slots)
        self._keys = codes.T.astype(key, order="C")
        self._keys += (np.arange(len(codes)) * BINS).astype(key)
        self._keys[positive] += self._slots // 2

        masks = max(16, CACHE_BYTES // len(positive))
        self._passing = lru_cache(masks)(self._find_passing)
        self._covered = lru_cache(masks)(self._find_covered)
        self.histogram = lru_cache(CACHE_BYTES // (8 * self._slots))(self._count_bins)

    def counts(self, cover: Cover) -> tuple[float, float]:
        """The positives and the negatives that any of the rules covers."""
        covered = self._covered(cover)
        hits = np.count_nonzero(covered & self._positive)
        return hits * self._weights[1], (np.count_nonzero(covered) - hits) * self._weights[0]

    def _find_passing(self, cut: Cut) -> np.ndarray:
        passes = np.zeros(BINS, bool)
        passes[list(cut.bins)] = True
        return passes.take(self._codes[cut.column])

    def _find_covered(self, cover: Cover) -> np.ndarray:
        covered = np.zeros(len(self._positive), bool)
        for rule in cover:
            covered |= self._all(rule)
        return covered

    def _all(self, cuts: Conjunction) -> np.ndarray:
        passing = np.ones(len(self._positive), bool)
        for cut in cuts:
            passing &= self._passing(cut)
        return passing

    def _count_bins(self, within: Conjunction, outside: Cover) -> np.ndarray:
        rows = np.flatnonzero(self._all(within) & ~self._covered(outside))
        counts = np.bincount(self._keys.take(rows, 0).ravel(), minlength=self._slots)
        return counts.reshape(2, -1, BINS) * self._weights[:, None, None]


@dataclass(frozen=True)
class Search:
    """Looks for the cover with the highest worth."""

    rows: Rows
    counter: CutCounter
    goal: Goal
    max_rules: int
    max_conditions: int

    def worth(self, cover: Cover) -> float:
        return float(self.goal.worth(*self.rows.counts(cover), size(cover)))

    def _break_even(self, cover: Cover) -> float:
        return self.goal.break_even(*self.rows.counts(cover))

    def run(self, shakes: int, rng: np.random.Generator, advance: Callable[[int], None]) -> Cover:
        best: Cover = frozenset()
        current = best
        for shake in range(1, shakes + 1):
            afresh = shake % SHAKES_A_START == 0
            rules = [frozenset(rule) for rule in in_order(current)]
            kept = 0 if afresh else max(0, len(rules) - rng.integers(1, 4))
            cover = frozenset(rules[i] for i in rng.permutation(len(rules))[:kept])
            cover = self.polish(self._fill(cover, self._break_even(best), rng))
            if afresh or self.worth(cover) > self.worth(current):
                current = cover
            if self.worth(current) > self.worth(best) + IMPROVEMENT:
                best = current
            advance(1)
        return best

    def polish(self, cover: Cover) -> Cover:
        """Climb until no one condition can be replaced, added or dropped, nor one rule dropped."""
        for goal in self.goal.stages():
            cover = replace(self, goal=goal)._climb(cover)
        return cover

    def _climb(self, cover: Cover) -> Cover:
        while True:
            before = self.worth(cover)
            for rule in map(frozenset, in_order(cover)):
                others = cover - {rule}
                cover = max(others, others | {self._refit(rule, others)}, key=self.worth)
            if self.worth(cover) <= before + IMPROVEMENT:
                return cover

    def _refit(self, rule: Conjunction, others: Cover) -> Conjunction:
        base_hits, base_misses = self.rows.counts(others)
        break_even = self._break_even(others | {rule})
        for slot in [*_in_order(rule), None]:
            rest = rule - {slot}
            if len(rest) >= self.max_conditions:
                continue
            found = self.counter.candidates(self.rows.histogram(rest, others), break_even)
            sizes = size([*others, rest]) + found.sizes
            worth = self.goal.worth(base_hits + found.hits, base_misses + found.misses, sizes)
            options = [rule, rest | {found.cut(int(worth.argmax()))}]
            rule = max(
                [rest, *options] if rest else options, key=lambda r: self.worth(others | {r})
            )
        return rule

    def _fill(self, cover: Cover, break_even: float, rng: np.random.Generator) -> Cover:
        # A bar above break-even makes narrower rules, which leave work for the others.
        bar = break_even + (1 - break_even) * rng.uniform(0, 0.4)
        for _ in range(self.max_rules - len(cover)):
            rule = self._grow(cover, bar, rng)
            if not rule:
                break
            cover |= {rule}
        return cover

    def _grow(self, others: Cover, bar: float, rng: np.random.Generator) -> Conjunction:
        """A rule on the uncovered rows.

        One condition seldom makes a rare class profitable, so all but the last are judged by
        how much they enrich it, and the last by the positives that it keeps above `bar`.
        """
        rule: Conjunction = frozenset()
        breadth = rng.uniform(0.5, 1.2)
        for left in reversed(range(self.max_conditions)):
            histogram = self.rows.histogram(rule, others)
            negatives, positives = histogram[:, 0].sum(-1)
            if not positives or not negatives:
                break
            rate = positives / (positives + negatives)
            found = self.counter.candidates(histogram, rate if left else bar)
            covered = found.hits + found.misses
            if left:
                enrichment = np.log((found.hits + rate) / (covered + 1) / rate)
                hidden = rng.random(histogram.shape[1]) < 0.25
                merit = found.hits**breadth * enrichment * np.where(hidden, 0.1, 1)[found.columns]
                merit *= 1 - 0.02 * found.sizes
            else:
                merit = np.where(found.hits > 0, found.hits - bar * covered - found.sizes, -np.inf)
            rule |= {found.cut(int(merit.argmax()))}
        return rule
