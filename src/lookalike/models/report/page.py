"""The report's page. It has no script, and its policy forbids it to load anything."""

from importlib.resources import files
from xml.etree.ElementTree import Element, fromstring

import numpy as np

from lookalike import __version__
from lookalike.models.charts import draw_curves
from lookalike.models.evaluation import TITLES, short
from lookalike.models.report import tables
from lookalike.models.report.findings import Findings
from lookalike.rules.drawing import draw
from lookalike.rules.listing import as_html
from lookalike.rules.markup import Content, serialise, tag
from lookalike.rules.wording import counted, figure, percent

POLICY = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"


def page(findings: Findings, source: str | None) -> str:
    """`source` is the name of the table's file."""
    title = findings.training.target.name
    parts = {
        "Columns": _columns(findings),
        "Models": _models(findings),
        "Rules": _rules(findings),
        "Tree": _tree(findings),
        "Top cases": _cases(findings),
    }
    sections = {name: content for name, content in parts.items() if content}
    style = tag("style")
    style.text = files(__package__).joinpath("style.css").read_text("utf-8")
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title, f" in {source}" if source else None),
        style,
    )
    links = [tag("a", name, href=f"#{_anchor(name)}") for name in sections]
    body = tag(
        "body",
        tag("header", tag("p", source or "Report"), tag("h1", title), tag("nav", links)),
        tag(
            "main",
            _headlines(findings),
            [tag("p", str(leak), class_="warning", role="alert") for leak in findings.leaks],
            [tag("section", tag("h2", n), part, id=_anchor(n)) for n, part in sections.items()],
        ),
        tag("footer", f"Made by lookalike {__version__}. This page holds rows of the table."),
    )
    return "<!DOCTYPE html>\n" + serialise(tag("html", head, body, lang="en"), "html")


def _anchor(name: str) -> str:
    return name.lower().replace(" ", "-")


def _lead(text: str) -> Element:
    return tag("p", text, class_="lead")


def _wide(content: Content) -> Element:
    return tag("div", content, class_="wide")


def _headlines(findings: Findings) -> Element:
    training, target = findings.training, findings.training.target
    tiles = [(f"{len(training):,}", f"rows, {len(findings.held_out):,} of them held out")]
    if target.is_regression:
        tiles.append((figure(training.y.mean()), f"on average, ± {figure(training.y.std())}"))
    elif target.positive is None:
        commonest = percent(np.bincount(training.y).max() / len(training))
        tiles.append((f"{len(target.classes):,}", f"classes, the largest {commonest}"))
    else:
        count = int(np.sum(training.y == target.positive_code))
        tiles.append(
            (percent(count / len(training)), f"are of class {target.positive}: {count:,} rows")
        )
    name = next(iter(findings.evaluations.values())).headline
    best = max(findings.evaluations, key=lambda model: findings.evaluations[model][name])
    score = findings.evaluations[best].scores[name]
    tiles.append(
        (short(score.value), f"{TITLES[name]} of {best}; baseline {short(score.baseline)}")
    )
    if findings.rules:
        rules = findings.rules
        reach = f"recall {percent(rules.score.recall)}, precision {percent(rules.score.precision)}"
        tiles.append((counted(len(rules), "rule"), reach))
    return tag("div", [tag("p", tag("b", big), small) for big, small in tiles], class_="tiles")


def _columns(findings: Findings) -> Content:
    return [
        _lead("How each column was understood. If a kind is wrong, set it with --kind COL=KIND."),
        _wide(tables.columns(findings.training, {leak.column for leak in findings.leaks})),
    ]


def _models(findings: Findings) -> Content:
    evaluations = findings.evaluations
    held, seen = len(findings.held_out), len(findings.training) - len(findings.held_out)
    usual = "the mean" if findings.training.target.is_regression else "the commonest class"
    lead = (
        f"Each model learned from the same {seen:,} rows and was scored on the other {held:,}"
        f"{findings.how}. Small figures are 95% intervals. The baseline always says {usual}."
    )
    drawn = all(evaluation.curves for evaluation in evaluations.values())
    return [
        _lead(lead),
        _wide(tables.scores(evaluations, findings.descriptions)),
        tag("figure", _inline(draw_curves(evaluations))) if drawn else None,
    ]


def _inline(svg: str) -> Element:
    """HTML knows an SVG's elements only without a namespace prefix."""
    root = fromstring(svg)
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    return root


def _rules(findings: Findings) -> Content:
    rules = findings.rules
    if rules is None:
        return None
    lead = (
        "The surest rule comes first. Lift is precision over the class's share of all rows. "
        "“Adds” counts the rows that no earlier rule covers."
    )
    sql = tag(
        "pre",
        [tag("div", line) for line in rules.to_sql(rules.target.positive is None).split("\n")],
    )
    return [_lead(lead), _wide(as_html(rules)), tag("details", tag("summary", "As SQL"), sql)]


def _tree(findings: Findings) -> Content:
    lead = "One small decision tree of the rows that the models learned from."
    if not findings.training.target.is_regression:
        lead += " Each class's histogram has its own scale, and nearly pure leaves are filled."
    return [_lead(lead), tag("figure", draw(findings.tree).element)]


def _cases(findings: Findings) -> Content:
    top = findings.top
    if top is None:
        return None
    lead = (
        f"The held-out rows that {top.model} scores highest, each above the past cases most like "
        "it. Marked cells equal the row's own. Rows are numbered from 0."
    )
    cases = [tables.case(findings.training, top, number) for number in range(len(top.rows))]
    return [_lead(lead), cases]
