"""Conditions and figures in words."""

import math
import re
import unicodedata
from collections.abc import Iterable

from lookalike.rules.conditions import COMPARISONS, Condition, moment

_MIRRORED = {">": "<", ">=": "<="}
# Names and levels like these cannot be taken for part of the sentence around them.
_PLAIN = re.compile(r"[\w(（][\w .()（）/%+-]*(?<! )")
_KEYWORD = re.compile(r"(^| )(and|or|in|is|not|missing)( |$)")


def printable(text: object) -> str:
    """Text with its control and invisible characters spelled out."""
    return "".join(
        c if c.isprintable() or unicodedata.category(c) == "Zs" else repr(c)[1:-1]
        for c in str(text)
    )


def quoted(text: object, mark: str = '"') -> str:
    """A name or a level, within marks if it needs them."""
    text = printable(text)
    if _PLAIN.fullmatch(text) and not _KEYWORD.search(text):
        return text
    return mark + text.replace(mark, mark * 2) + mark


def value_text(value: float, kind: str = "number") -> str:
    """A number, a time or a date in full, with no needless digits."""
    if kind == "time":
        return moment(value).time().isoformat().removesuffix(":00")
    if kind == "date":
        return moment(value).isoformat(" ", "seconds").removesuffix(":00").removesuffix(" 00:00")
    return format(float(value), "," if abs(value) >= 1e5 else "").removesuffix(".0")


def figure(value: float) -> str:
    """A measured quantity to three or four digits."""
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e12 else f"{value:.3g}"


def percent(share: float) -> str:
    """A share that reads 0% or 100% only if it is."""
    if share != share:
        return "–"
    if 0 < share < 0.001:
        return f"{100 * share:.2g}%"
    return f"{share:.0%}" if share in (0, 1) else f"{min(share, 0.999):.1%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def in_reading_order(levels: Iterable[str]) -> list[str]:
    """Numerals by size, then other levels by their text."""
    return sorted(levels, key=lambda level: (len(level) if level.isdigit() else math.inf, level))


def test_text(condition: Condition) -> str:
    """A condition without its column: "> 3 or missing"."""
    op, value = condition.op, condition.value
    if value is None:
        return f"is {op}"
    if op in COMPARISONS:
        text = f"{op} {value_text(value, condition.kind)}"
    elif len(value) == 1:
        text = f"{'=' if op == 'in' else '!='} {quoted(value[0])}"
    else:
        text = f"{op} {{{', '.join(map(quoted, in_reading_order(value)))}}}"
    return text + " or missing" * condition.or_missing


def clauses(conditions: Iterable[Condition]) -> list[tuple[str, str, str]]:
    """What stands before a column's name, the name, and what follows. Two bounds make a range."""
    by_column: dict[str, list[Condition]] = {}
    for condition in conditions:
        by_column.setdefault(condition.column, []).append(condition.shown or condition)
    found = []
    for column, tests in by_column.items():
        before = ""
        upper, *lower = sorted(tests, key=lambda test: test.op)
        if upper.op in ("<", "<=") and len(lower) == 1 and lower[0].op in _MIRRORED:
            before = f"{value_text(lower[0].value, upper.kind)} {_MIRRORED[lower[0].op]} "
            gaps = upper.or_missing and lower[0].or_missing
            tests = [Condition(column, upper.kind, upper.op, upper.value, gaps)]
        for test in tests:
            opening, closing = ("(", ")") if test.or_missing else ("", "")
            found.append((opening + before, quoted(column, "`"), f" {test_text(test)}{closing}"))
    return found


def conditions_text(conditions: Iterable[Condition]) -> str:
    return " and ".join(map("".join, clauses(conditions))) or "every row"
