"""A rule set laid out for a terminal or a page."""

from typing import TYPE_CHECKING
from xml.etree.ElementTree import Element

from lookalike.rules.conditions import Rule
from lookalike.rules.markup import Content, tag
from lookalike.rules.scores import Score
from lookalike.rules.wording import clauses, counted, figure, percent, quoted
from lookalike.tables.target import Label

if TYPE_CHECKING:
    from lookalike.rules.ruleset import RuleSet


def _class_name(rules: "RuleSet", label: Label) -> str:
    return rules.class_names[rules.target.classes.index(label)] if rules.class_names else str(label)


def heading(rules: "RuleSet") -> str:
    target, tally = rules.target, rules.tally
    sought, rows = quoted(target.name, "`"), int(tally.totals.sum())
    if tally.held_out:
        where = counted(rows, "held-out row")
    else:
        where = f"the {counted(rows, 'row')} they came from"
    if target.positive is not None:
        sought += f" = {quoted(_class_name(rules, target.positive))}"
        where += f" ({tally.totals[target.positive_code]:,} positive)"
    if not rules:
        return f"No rule found for {sought}"
    return f"{counted(len(rules), 'rule')} for {sought}, scored on {where}"


def _interval(score: Score) -> str:
    return f"{percent(score.precision_low)[:-1]}–{percent(score.precision_high)}"


def _lift(score: Score) -> str:
    return "–" if score.lift != score.lift else figure(score.lift)


def _added(score: Score) -> str:
    return f"{score.added_hits:,} right, {score.added_rows - score.added_hits:,} wrong"


def as_text(rules: "RuleSet") -> str:
    def figures(score: Score) -> str:
        return (
            f"{counted(score.rows, 'row')}, precision {percent(score.precision)} "
            f"({_interval(score)}), recall {percent(score.recall)}, lift {_lift(score)}"
        )

    lines = [heading(rules)]
    width = len(str(len(rules)))
    for number, (rule, score) in enumerate(zip(rules, rules.scores, strict=True), 1):
        verdict = (
            f" -> {quoted(_class_name(rules, rule.label))}" if rules.target.positive is None else ""
        )
        lines += ["", f"{number:>{width}}. {rule}{verdict}"]
        lines += [f"{'':{width}}  {figures(score)}; adds {_added(score)}"]
    if rules:
        lines += ["", f"Together: {figures(rules.score)}, F1 {rules.score.f1:.3f}"]
    return "\n".join(lines)


def _conditions(rule: Rule) -> Content:
    lines = [
        tag("div", "and " * (n > 0), before, tag("b", name), after)
        for n, (before, name, after) in enumerate(clauses(rule.conditions))
    ]
    return lines or str(rule)


def as_html(rules: "RuleSet") -> Element:
    several = rules.target.positive is None

    def row(number: str, text: Content, label: str, score: Score, last: str) -> Element:
        precision: Content = [percent(score.precision), " ", tag("small", _interval(score))]
        figures: list[Content] = [
            f"{score.rows:,}",
            precision,
            percent(score.recall),
            _lift(score),
            last,
        ]
        cells = [tag("td", cell) for cell in [label] * several + figures]
        return tag("tr", tag("td", number), tag("td", text, style="text-align:left"), cells)

    names = ["Class"] * several + ["Rows", "Precision, 95% interval", "Recall", "Lift", "Adds"]
    head: Content = [
        tag("th"),
        tag("th", "Rule", style="text-align:left"),
        [tag("th", n) for n in names],
    ]
    body = [
        row(str(number), _conditions(rule), _class_name(rules, rule.label), score, _added(score))
        for number, (rule, score) in enumerate(zip(rules, rules.scores, strict=True), 1)
    ]
    together = row("", "Together", "", rules.score, f"F1 {rules.score.f1:.3f}")
    parts = [tag("thead", tag("tr", head)), tag("tbody", body), tag("tfoot", together)]
    return tag("table", tag("caption", heading(rules)), parts if rules else None, class_="rules")
