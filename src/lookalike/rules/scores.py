"""How rules fare on labelled rows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

Z_95 = 1.959964


def wilson(hits: float, rows: float) -> tuple[float, float]:
    """Wilson's 95% interval of a share."""
    z2 = Z_95**2
    spread = Z_95 * (hits * (rows - hits) / max(rows, 1) + z2 / 4) ** 0.5
    low, high = ((hits + z2 / 2 + sign * spread) / (rows + z2) for sign in (-1, 1))
    return low if hits else 0.0, high if hits < rows else 1.0


def _share(part: float, whole: float) -> float:
    return part / whole if whole else float("nan")


class Score(NamedTuple):
    """The figures of one rule, or of a set. A share of no rows is NaN."""

    rows: int
    hits: int  # rows that are of the class named
    precision: float
    precision_low: float
    precision_high: float
    recall: float
    lift: float
    f1: float
    added_rows: int  # that no earlier rule covers
    added_hits: int


@dataclass(frozen=True, eq=False)
class Tally:
    """Rows by class: in all, under each rule, and under each rule as the first to fire."""

    totals: np.ndarray
    covered: np.ndarray
    first: np.ndarray
    held_out: bool  # whether the rules were chosen without these rows

    @classmethod
    def count(
        cls, passing: Iterable[np.ndarray], codes: np.ndarray, classes: int, held_out: bool
    ) -> Self:
        free = np.ones(len(codes), bool)
        counts = []
        for passes in passing:
            counts += [np.bincount(codes[m], minlength=classes) for m in (passes, passes & free)]
            free &= ~passes
        covered, first = np.array(counts, np.int64).reshape(-1, 2, classes).swapaxes(0, 1)
        return cls(np.bincount(codes, minlength=classes), covered, first, held_out)

    def of_rule(self, number: int, code: int) -> Score:
        covered, first = self.covered[number], self.first[number]
        by_chance = covered.sum() * self._shares[code]
        return self._score(
            covered.sum(), covered[code], by_chance, [code], first.sum(), first[code]
        )

    def of_set(self, codes: Sequence[int], sought: Iterable[int]) -> Score:
        """Where rules disagree, the first to fire decides."""
        rows = self.first.sum()
        hits = sum(first[code] for first, code in zip(self.first, codes, strict=True))
        by_chance = self.first.sum(1) @ self._shares[list(codes)]
        return self._score(rows, hits, by_chance, list(sought), rows, hits)

    @property
    def _shares(self) -> np.ndarray:
        return self.totals / max(1, self.totals.sum())

    def _score(
        self, rows: int, hits: int, by_chance: float, codes: list[int], *added: int
    ) -> Score:
        rows, hits, sought = int(rows), int(hits), int(self.totals[codes].sum())
        precision = _share(hits, rows), *wilson(hits, rows)
        recall, lift = _share(hits, sought), _share(hits, float(by_chance))
        f1 = _share(2 * hits, rows + sought)
        return Score(rows, hits, *precision, recall, lift, f1, int(added[0]), int(added[1]))

    def to_json(self) -> dict[str, Any]:
        counts = {name: getattr(self, name).tolist() for name in ("totals", "covered", "first")}
        return {"held_out": self.held_out, **counts}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any], rules: int, classes: int) -> Self:
        totals = np.array(stored["totals"], np.int64).reshape(classes)
        covered, first = (
            np.array(stored[name], np.int64).reshape(rules, classes)
            for name in ("covered", "first")
        )
        if not ((first >= 0) & (first <= covered) & (covered <= totals)).all():
            raise ValueError("the rules' counts contradict each other")
        return cls(totals, covered, first, bool(stored["held_out"]))
