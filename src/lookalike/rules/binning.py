"""Columns cut into at most 64 bins, and the way from bins back to conditions."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from lookalike.rules.conditions import Condition
from lookalike.rules.cuts import GAP, OTHER, CutCounter
from lookalike.rules.thresholds import ordered_values, split_between

CHANCE_HITS = 2  # among thousands of levels, this many positives in one say nothing


@dataclass(frozen=True, eq=False)
class OrderedBins:
    """Bin k holds the values above `edges[k - 1]`, up to and including `edges[k]`."""

    name: str
    kind: str
    edges: np.ndarray
    following: np.ndarray  # the next value after each edge

    @classmethod
    def fit(cls, column: pl.Series, kind: str, weights: np.ndarray) -> "OrderedBins":
        values = ordered_values(column)
        present = ~np.isnan(values)
        distinct, places = np.unique(values[present], return_inverse=True)
        last = np.arange(len(distinct) - 1)
        if len(distinct) > GAP:
            mass = np.bincount(places, weights[present])
            for _ in range(3):  # so that a common value, such as 0, takes one bin and not many
                mass = np.minimum(mass, mass.sum() / GAP)
            reached = np.cumsum(mass)
            quantiles = np.searchsorted(reached, reached[-1] * np.arange(1, GAP) / GAP)
            last = np.intersect1d(last, quantiles)
        return cls(column.name, kind, distinct[last], distinct[last + 1])

    def codes(self, column: pl.Series) -> np.ndarray:
        values = ordered_values(column)
        return np.where(np.isnan(values), GAP, np.searchsorted(self.edges, values))

    def condition(self, bins: frozenset[int]) -> Condition:
        if 0 not in bins:
            return self.condition(frozenset(range(GAP + 1)) - bins).opposite()
        last = max(bins - {GAP})
        if last >= len(self.edges):
            return Condition(self.name, self.kind, "present")
        low, high = self.edges[last], self.following[last]
        return split_between(self.name, self.kind, low, high, GAP in bins)


@dataclass(frozen=True, eq=False)
class LevelBins:
    """One bin for each of the levels commonest in either class, and one for all the rest."""

    name: str
    levels: list[str]
    complete: bool  # whether there is no rest
    gaps: bool

    @classmethod
    def fit(cls, column: pl.Series, positive: np.ndarray) -> "LevelBins":
        rows = pl.DataFrame({"level": column, "positive": positive}).drop_nulls()
        hits, misses = pl.col("positive").sum().cast(pl.Int64), (~pl.col("positive")).sum()
        share = (hits - CHANCE_HITS).clip(0) / positive.sum() + misses / (~positive).sum()
        shares = rows.group_by("level").agg(share=share)
        levels = shares.sort("share", "level", descending=[True, False])["level"]
        return cls(column.name, levels[:OTHER].to_list(), len(levels) <= OTHER, column.has_nulls())

    def codes(self, column: pl.Series) -> np.ndarray:
        codes = column.cast(pl.Enum(self.levels), strict=False).to_physical().fill_null(OTHER)
        return np.where(column.is_null().to_numpy(), GAP, codes.to_numpy())

    def condition(self, bins: frozenset[int]) -> Condition:
        passing = sorted(level for code, level in enumerate(self.levels) if code in bins)
        failing = sorted(set(self.levels) - set(passing))
        negated = OTHER in bins
        if self.complete and passing and failing:
            negated = len(failing) < len(passing)
        listed = tuple(failing if negated else passing)
        if not listed:
            return Condition(self.name, "category", "present" if negated else "missing")
        op = "not in" if negated else "in"
        return Condition(self.name, "category", op, listed, self.gaps and GAP in bins)


class Binning:
    """The bins of every column, with as many in the positives' range as in the negatives'."""

    def __init__(self, parsed: pl.DataFrame, kinds: dict[str, str], positive: np.ndarray) -> None:
        weights = 1 / np.bincount(positive)[positive.astype(int)]
        ordered = [
            OrderedBins.fit(c, kinds[c.name], weights) for c in parsed if c.dtype != pl.String
        ]
        levels = [LevelBins.fit(c, positive) for c in parsed if c.dtype == pl.String]
        self.columns: list[OrderedBins | LevelBins] = [*ordered, *levels]
        self.counter = CutCounter(
            [len(bins.edges) for bins in ordered], [len(bins.levels) for bins in levels]
        )

    def codes(self, parsed: pl.DataFrame) -> np.ndarray:
        """(columns, rows) of bin numbers."""
        return np.stack([bins.codes(parsed[bins.name]).astype(np.uint8) for bins in self.columns])
