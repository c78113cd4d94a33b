"""Rules as comparisons and look-ups of raw columns."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
import polars as pl

from lookalike.export.checking import Draft, Trial
from lookalike.export.columns import Batch, Columns, as_inputs
from lookalike.export.graph import BOOL, INT, Value, where
from lookalike.export.outputs import looked_up
from lookalike.progress import Progress
from lookalike.rules import RuleSet
from lookalike.rules.conditions import COMPARISONS, Condition, Rule
from lookalike.tables import Table
from lookalike.tables.codes import Lookup

BATCH_ROWS = 8192


def rules_draft(
    rules: RuleSet, opset: int, progress: Progress, example: Table | None = None
) -> Draft:
    if not rules.schema.features:
        raise ValueError("these rules test no column, so a graph of them would have no input")
    columns = Columns(rules.schema, opset)

    def match(batch: Batch) -> list[Value]:
        first = first_fired(rules.rules, batch)
        matches = first < len(rules)
        return [matches, where(matches, first, -1)]

    columns.answer(match, BATCH_ROWS, {"matches": [], "rule": []})
    probes = columns.probes(None if example is None else rules._frame(example))
    trial = Trial(as_inputs(probes), [rules.matches(probes), rules.first_match(probes)])
    metadata = {"columns": columns.kinds, "classes": rules.target.classes, "rules": listed(rules)}
    return Draft(columns.graph, trial.at_two_sizes(), metadata)


def listed(rules: RuleSet) -> list[dict]:
    return [{"conditions": str(rule), "class": rule.label} for rule in rules]


def first_fired(rules: Sequence[Rule], batch: Batch) -> Value:
    """The place of the first rule that each row passes, or else the number of rules."""
    conditions = dict.fromkeys(condition for rule in rules for condition in rule.conditions)
    passes = {condition: _passes(condition, batch) for condition in conditions}
    rows = next(iter(batch.values.values())).shape
    first = batch.graph.constant(len(rules), INT).apply("Expand", rows)
    for place, rule in reversed(list(enumerate(rules))):
        tests = [passes[condition] for condition in rule.conditions]
        fires = reduce(Value.__and__, tests or [batch.graph.constant(True, BOOL)])
        first = where(fires, place, first)
    return first


def _passes(condition: Condition, batch: Batch) -> Value:
    column, op, value = condition.column, condition.op, condition.value
    if condition.kind == "category":
        # The library answers for each level, for any other text, and for a gap.
        levels = pl.Series(value or (), dtype=pl.String).unique(maintain_order=True)
        cases = pl.Series([*levels, "".join(levels) + "?", None])
        code = Lookup(column, levels, condition.test(cases).to_numpy())
        return looked_up(code.table, batch.rows(code))
    sides = [] if value is None else [value, *np.nextafter(value, [-np.inf, np.inf])]
    values = batch.quantity(column, landmarks=sides)
    is_known = values.equals(values)
    if op not in COMPARISONS:
        return is_known if op == "present" else ~is_known
    passes = COMPARISONS[op](values, value)
    return passes | ~is_known if condition.or_missing else passes
