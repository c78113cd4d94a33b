"""A table model that is a list of rules: the first to fire gives the class and the reason."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from lookalike.models.backend import Backend, Training
from lookalike.progress import Progress
from lookalike.rules.mining import Miner, require_classes
from lookalike.rules.ruleset import RuleSet, first_passed
from lookalike.storage import Record
from lookalike.tables import Schema, Target
from lookalike.tables.codes import checked

NO_RULE = "no rule fires"


@dataclass(frozen=True, eq=False)
class RulesBackend(Backend):
    """`shares` and `codes` have a line for each rule, and a last one for rows that fire none."""

    decides = True
    cases = None

    rules: RuleSet
    shares: np.ndarray
    codes: np.ndarray
    mined_rows: np.ndarray | tuple[()] = ()  # known until the model is finished

    @classmethod
    def fit(
        cls,
        training: Training,
        *,
        seed: int,
        progress: Progress,
        max_rules: int = 5,
        max_conditions: int = 3,
        min_precision: float | None = None,
    ) -> Self:
        """Of two classes the positive one gets up to `max_rules` rules; of many, each does."""
        target = training.target
        require_classes(target)
        if target.task == "multiclass":
            target = replace(target, positive=None)
        miner = Miner(max_rules, max_conditions, min_precision, seed)
        mined = training.features, training.y
        found = miner.rules(*mined, training.schema, target, progress)
        rules = RuleSet.measure(found, training.schema, target, *mined, held_out=False)
        return cls(rules, *_outcomes(rules), training.rows)

    def refit(self, training: Training, **options: Any) -> Self:
        """The same rules, so that each has honest scores, with probabilities from all rows."""
        unseen = training.take(np.flatnonzero(~np.isin(training.rows, self.mined_rows)))
        on_all = self.rules.rescored(training.features, training.y, held_out=False)
        scored = self.rules.rescored(unseen.features, unseen.y, held_out=True)
        return type(self)(scored, *_outcomes(on_all))

    def scores(self, features: pl.DataFrame) -> np.ndarray:
        return self.shares[self._fired(features)]

    def decide(self, features: pl.DataFrame) -> np.ndarray:
        return self.codes[self._fired(features)]

    def explain(self, features: pl.DataFrame, k: int) -> pl.DataFrame:
        """The number and the text of the rule that fired."""
        reasons = {
            "rule": pl.Series([*range(1, len(self.rules) + 1), None], dtype=pl.Int64),
            "conditions": [*map(str, self.rules), NO_RULE],
        }
        fired = pl.DataFrame(reasons)[self._fired(features)]
        return fired.insert_column(0, pl.Series("query", np.arange(len(features))))

    def describe(self) -> str:
        return str(self.rules)

    def to_record(self) -> Record:
        arrays = {"shares": self.shares, "codes": self.codes}
        return Record("rules-model", arrays=arrays, parts={"rules": self.rules.to_record()})

    @classmethod
    def from_record(cls, record: Record, schema: Schema, target: Target) -> Self:
        rules = RuleSet.from_record(record.parts["rules"])
        shares = checked(record.arrays["shares"], len(rules) + 1, len(target.classes))
        codes = checked(record.arrays["codes"], len(rules) + 1).astype(np.int64)
        known = rules.schema.kinds.items() <= schema.kinds.items()
        if not known or not np.isin(codes, range(len(target.classes))).all():
            raise ValueError("the rules do not fit the model's columns and classes")
        return cls(rules, shares, codes)

    def _fired(self, features: pl.DataFrame) -> np.ndarray:
        return first_passed(self.rules.rules, features, len(features)) % len(self.codes)


def _outcomes(rules: RuleSet) -> tuple[np.ndarray, np.ndarray]:
    """The classes' shares under each rule, drawn by one row towards the table's; and its class."""
    tally, positive = rules.tally, rules.target.positive_code
    counts = np.vstack([tally.first, tally.totals - tally.first.sum(0)])
    smoothed = counts + (tally.totals + 1) / (tally.totals + 1).sum()
    otherwise = smoothed[-1].argmax() if positive is None else 1 - positive
    return smoothed / smoothed.sum(1, keepdims=True), np.array([*rules.codes, otherwise])
