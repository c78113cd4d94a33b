"""Rules said in fewer conditions, or fewer rules, that select exactly the same rows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from lookalike.rules.conditions import Condition, Rule
from lookalike.tables.target import Label

Conjunction = tuple[Condition, ...]


def _reach(bound: Condition) -> tuple[float, bool]:
    """Where a bound cuts the line: a value, and whether the value lies below the cut."""
    return bound.value, bound.op in ("<=", ">")


def _takes_gaps(conditions: Iterable[Condition]) -> bool:
    return all(condition.or_missing or condition.op == "missing" for condition in conditions)


def _with_gaps(condition: Condition, or_missing: bool) -> Condition:
    shown = condition.shown
    if shown is not None and shown.value is not None:
        shown = replace(shown, or_missing=shown.or_missing and or_missing)
    return replace(condition, or_missing=or_missing, shown=shown)


def _by_column(conditions: Iterable[Condition]) -> dict[str, list[Condition]]:
    groups: dict[str, list[Condition]] = {}
    for condition in conditions:
        groups.setdefault(condition.column, []).append(condition)
    return groups


def simplified(conditions: Iterable[Condition]) -> Conjunction:
    """At most two bounds or one set a column. Some row must be able to pass them all."""
    return tuple(c for group in _by_column(conditions).values() for c in _of_one_column(group))


def _of_one_column(conditions: list[Condition]) -> list[Condition]:
    def with_op(*ops: str) -> list[Condition]:
        return [condition for condition in conditions if condition.op in ops]

    if missing := with_op("missing"):
        return missing[:1]
    kept = sorted(with_op(">", ">="), key=_reach)[-1:] + sorted(with_op("<", "<="), key=_reach)[:1]
    barred = {level for condition in with_op("not in") for level in condition.value}
    if sets := with_op("in"):
        levels = set.intersection(*(set(condition.value) for condition in sets)) - barred
        if not levels:
            return [Condition(sets[0].column, "category", "missing")]
        kept = [replace(sets[0], value=tuple(sorted(levels)))]
    elif barred:
        kept = [replace(with_op("not in")[0], value=tuple(sorted(barred)))]
    return [_with_gaps(condition, _takes_gaps(conditions)) for condition in kept] or conditions[:1]


def merged(rules: Sequence[Rule]) -> list[Rule]:
    """Join simplified rules on numbers that differ only in two ranges that touch."""
    kept = dict(enumerate(rules))
    while True:
        ends = {edge: number for number, rule in kept.items() for edge in _edges(rule, "<")}
        touching = [
            (ends[edge], number, edge.column)
            for number, rule in kept.items()
            for edge in _edges(rule, ">")
            if edge in ends
        ]
        if not touching:
            return list(kept.values())
        joined: set[int] = set()
        for below, above, column in touching:
            if joined.isdisjoint((below, above)):
                joined |= {below, above}
                union = _union(kept[below].conditions, kept[above].conditions, column)
                kept[min(below, above)] = Rule(union, kept.pop(max(below, above)).label)


class _Edge(NamedTuple):
    """One side of a rule, with all that a neighbour across it has to share."""

    column: str
    reach: tuple[float, bool]
    others: frozenset[Condition]
    label: Label


def _edges(rule: Rule, direction: str) -> Iterator[_Edge]:
    for bound in rule.conditions:
        if bound.op.startswith(direction):
            others = frozenset(c for c in rule.conditions if c.column != bound.column)
            yield _Edge(bound.column, _reach(bound), others, rule.label)


def _union(below: Conjunction, above: Conjunction, column: str) -> Conjunction:
    groups = _by_column(below)
    lower, upper = groups[column], _by_column(above)[column]
    gaps = _takes_gaps(lower) or _takes_gaps(upper)
    shown_gaps = any(_takes_gaps(c.shown or c for c in side) for side in (lower, upper))
    bounds = [c for c in lower if c.op[0] == ">"] + [c for c in upper if c.op[0] == "<"]
    groups[column] = [
        replace(c, or_missing=gaps, shown=replace(c.shown or c, or_missing=shown_gaps))
        for c in bounds
    ]
    if not bounds and not gaps:
        groups[column] = [Condition(column, "number", "present")]
    return tuple(condition for group in groups.values() for condition in group)
