"""Rules straight from a table."""

import logging
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl

from lookalike.progress import Progress, track
from lookalike.rules.binning import Binning
from lookalike.rules.conditions import COMPARISONS, Condition, Rule, condition_kinds
from lookalike.rules.goals import BestF1, Goal, RecallAtPrecision
from lookalike.rules.ruleset import RuleSet, passing
from lookalike.rules.search import Rows, Search, in_order, size
from lookalike.rules.sources import find_sources
from lookalike.rules.tidying import Tidier
from lookalike.tables import Schema, Table, Target
from lookalike.tables.copies import copy_groups
from lookalike.tables.event_times import event_times
from lookalike.tables.labelled import LabelledTable
from lookalike.tables.names import listed
from lookalike.tables.target import Label

MAX_RULES, MAX_CONDITIONS = 50, 10
MOST_CLASSES = 200
HOLDOUT = 0.2
FEWEST_HELD_OUT = 5  # rows of the class sought; fewer would say nothing

# Cells (rows × columns) of each of the two classes: those searched, and those polished on.
SEARCH_CELLS, POLISH_CELLS = 400_000, 12_000_000
FEWEST_ROWS = 2_000  # however wide the table
SHAKES = 48
FEWEST_SHAKES = 3

# A condition has to win this many rows, and this many times the root of the set's errors, which
# is how much chance wins. Chosen on validation rows of the tables in benchmarks/rules.py.
PRICE_ROWS, PRICE_NOISE = 0.7, 0.1
PRICE_RANGE = 0.0005, 0.03  # of F1: always a visible gain, and never out of a tiny table's reach

log = logging.getLogger(__name__)


def mine_rules(
    table: Table,
    target: str,
    positive: Label | None = None,
    max_rules: int = 5,
    max_conditions: int = 3,
    *,
    min_precision: float | None = None,
    every_class: bool = False,
    fixed_dates: bool = False,
    ignore: str | Iterable[str] = (),
    kinds: Mapping[str, str] | None = None,
    holdout: float = HOLDOUT,
    seed: int = 0,
    progress: Progress = False,
    **reading: Any,
) -> RuleSet:
    """Find a few short rules that together pick out one class, by default the rarest.

    The set aims at the best F1 or, given `min_precision`, at the most recall at that precision.
    `every_class` finds up to `max_rules` rules for each class. The share `holdout` of the rows
    is kept out of the search, and the scores come from it, unless it would hold under five
    rows of the class. The date on which a row happened is used only with `fixed_dates`, since
    such a rule fires for all later rows or for none. `reading` are the options of `read_table`.
    """
    miner = Miner(max_rules, max_conditions, min_precision, seed, fixed_dates)
    if every_class and positive is not None:
        raise ValueError("give either a positive class or every_class, not both")
    labelled = read_classes(table, target, positive, ignore, kinds, progress=progress, **reading)
    described = labelled.target
    if every_class:
        described = replace(described, positive=None)
    elif described.positive is None:
        rarest = described.classes[np.bincount(labelled.y).argmin()]
        described = replace(described, positive=rarest)
    return miner.mine(labelled._replace(target=described), holdout, progress)


def read_classes(
    table: Table, target: str, positive: Label | None, *columns: Any, **reading: Any
) -> LabelledTable:
    """`LabelledTable.read`, for a target that rules can pick out."""
    labelled = LabelledTable.read(table, target, "auto", positive, *columns, **reading)
    require_classes(labelled.target)
    return labelled


def require_classes(target: Target) -> None:
    if target.is_regression:
        raise ValueError(
            f"rules pick out a class, and the target {target.name!r} is a quantity. Name one of "
            "its values as the positive class, or add a column that says which values count."
        )
    if len(target.classes) > MOST_CLASSES:
        raise ValueError(
            f"the target {target.name!r} has {len(target.classes):,} classes, and rules take up "
            f"to {MOST_CLASSES}"
        )


def _stratified(codes: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    chosen = np.zeros(len(codes), bool)
    for code in range(codes.max() + 1):
        rows = np.flatnonzero(codes == code)
        chosen[rng.choice(rows, int(len(rows) * share), replace=False, shuffle=False)] = True
    return chosen


@dataclass(frozen=True)
class Miner:
    """The settings of a search."""

    max_rules: int = 5
    max_conditions: int = 3
    min_precision: float | None = None
    seed: int = 0
    fixed_dates: bool = False

    def __post_init__(self) -> None:
        for name, most in (("max_rules", MAX_RULES), ("max_conditions", MAX_CONDITIONS)):
            value = getattr(self, name)
            if not isinstance(value, Integral) or not 1 <= int(value) <= most:
                raise ValueError(f"{name} is a whole number from 1 to {most}, not {value!r}")
        if self.min_precision is not None and not 0 < self.min_precision <= 1:
            raise ValueError(f"min_precision is above 0 and at most 1, not {self.min_precision}")

    def mine(
        self, table: LabelledTable, holdout: float = HOLDOUT, progress: Progress = False
    ) -> RuleSet:
        """`rules` from most of the rows, with their scores on the rest."""
        if not 0 <= holdout < 1:
            raise ValueError(f"holdout is a share of the rows from 0 to below 1, not {holdout}")
        frame, schema, target, parsed, codes, _ = table
        groups = copy_groups(parsed, target, codes) if parsed.width else None
        originals = codes if groups is None else codes[np.unique(groups, return_index=True)[1]]
        counts = np.bincount(originals, minlength=len(target.classes))
        sought = counts.max() if target.positive is None else counts[target.positive_code]
        held_out = bool(sought * holdout >= FEWEST_HELD_OUT)
        mined = scored = parsed, codes
        if held_out and parsed.width:
            apart = _stratified(originals, holdout, np.random.default_rng(self.seed))
            apart = apart if groups is None else apart[groups]
            mined, scored = ((parsed.filter(rows), codes[rows]) for rows in (~apart, apart))
        rules = self.rules(*mined, schema, target, progress)
        found = RuleSet.measure(rules, schema, target, *scored, held_out)
        return replace(found, sources=find_sources(frame, schema, rules))

    def rules(
        self,
        parsed: pl.DataFrame,
        codes: np.ndarray,
        schema: Schema,
        target: Target,
        progress: Progress = False,
    ) -> list[Rule]:
        """Rules for the positive class or, without one, for each class. The surest come first."""
        if not parsed.width:
            raise ValueError("the table has no column to make rules of, besides identifiers")
        if not self.fixed_dates:
            parsed = _timeless(parsed)
        sought = (
            np.unique(codes).tolist() if target.positive_code is None else [target.positive_code]
        )
        shakes = max(FEWEST_SHAKES, SHAKES // len(sought))
        found = []
        with track(progress, "Mining rules", shakes * len(sought)) as advance:
            for code in sought:
                for sureness, rule in self._mine(parsed, codes == code, schema, shakes, advance):
                    found.append((sureness, Rule(rule, target.classes[code])))
        rules = [rule for _, rule in sorted(found, key=lambda pair: -pair[0])]
        if len(sought) > 1:
            rules = list(_deciding(rules, parsed, codes, target))
        if not self.fixed_dates:
            _warn_of_dates(rules)
        return rules

    def _mine(
        self,
        parsed: pl.DataFrame,
        positive: np.ndarray,
        schema: Schema,
        shakes: int,
        advance: Callable[[int], None],
    ) -> list[tuple[float, tuple[Condition, ...]]]:
        rng = np.random.default_rng(self.seed)
        positives = int(positive.sum())
        if positives in (0, len(positive)):  # a tiny class may have been held out whole
            advance(shakes)
            return []
        sample, labels, weights = _sample(parsed, positive, SEARCH_CELLS, rng)
        binning = Binning(sample, condition_kinds(schema), labels)
        rows = Rows(binning.codes(sample), labels, weights)

        # The price depends on how well rules can do here, which one quick try tells.
        goal: Goal = BestF1(positives, _price(labels.sum(), 0.9))
        search = Search(rows, binning.counter, goal, self.max_rules, self.max_conditions)
        f1 = goal.worth(*rows.counts(search.run(1, rng, lambda _: None)), 0)
        price = _price(labels.sum(), f1)
        goal = BestF1(positives, price)
        if self.min_precision is not None:
            goal = RecallAtPrecision(positives, price, self.min_precision, 1 - f1)
        search = replace(search, goal=goal)
        cover = search.run(shakes, rng, advance)
        if len(sample) < len(parsed):
            sample, labels, weights = _sample(parsed, positive, POLISH_CELLS, rng)
            search = replace(search, rows=Rows(binning.codes(sample), labels, weights))
            cover = search.polish(cover)
        if search.worth(cover) <= max(0, goal.worth(positives, len(positive) - positives, 0)):
            return []  # flagging every row does as well
        rules = [
            [binning.columns[cut.column].condition(cut.bins) for cut in rule]
            for rule in in_order(cover)
        ]
        return Tidier(sample, labels, weights, goal, size(cover)).tidy(rules)


def _deciding(
    rules: list[Rule], parsed: pl.DataFrame, codes: np.ndarray, target: Target
) -> Iterator[Rule]:
    """Those of several classes' rules whose class leads among the rows left for them."""
    free = np.ones(len(codes), bool)
    for rule, passes in zip(rules, passing(rules, parsed, len(codes)), strict=True):
        left = np.bincount(codes[free & passes], minlength=len(target.classes))
        if left[target.classes.index(rule.label)] == left.max() > 0:
            free &= ~passes
            yield rule


def _timeless(parsed: pl.DataFrame) -> pl.DataFrame:
    """Without the dates on which the rows happened, unless there is nothing else."""
    names = event_times(parsed)
    if len(names) in (0, parsed.width):
        return parsed
    log.info("The rules do not compare %s with a fixed date: new rows lie past it.", listed(names))
    return pl.DataFrame([column for column in parsed if column.name not in names])


def _warn_of_dates(rules: list[Rule]) -> None:
    compared = [c for rule in rules for c in rule.conditions if c.op in COMPARISONS]
    if names := sorted({condition.column for condition in compared if condition.kind == "date"}):
        warnings.warn(
            f"the rules compare {listed(names)} with a fixed date, which in time all new rows will "
            "lie past. If the rules are meant for later rows, ignore that column.",
            stacklevel=2,
        )


def _price(positives: int, f1: float) -> float:
    """What a condition has to add to the score, where rules reach about this F1."""
    rows = PRICE_ROWS + PRICE_NOISE * np.sqrt(positives * (1 - f1))
    return float(np.clip(rows / positives, *PRICE_RANGE))


def _sample(
    parsed: pl.DataFrame, positive: np.ndarray, cells: int, rng: np.random.Generator
) -> tuple[pl.DataFrame, np.ndarray, np.ndarray]:
    """At most so many cells of each class, their labels, and the rows that each stands for."""
    most = max(FEWEST_ROWS, cells // parsed.width)
    classes = [np.flatnonzero(~positive), np.flatnonzero(positive)]
    weights = np.array([max(1.0, len(rows) / most) for rows in classes])
    if weights.max() == 1:
        return parsed, positive, weights
    kept = [rng.choice(rows, min(most, len(rows)), replace=False) for rows in classes]
    rows = np.sort(np.concatenate(kept))
    return parsed[rows], positive[rows], weights
