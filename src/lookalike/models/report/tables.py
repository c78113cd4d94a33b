"""The report's tables: columns, scores, and a case beside its look-alikes."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
import polars as pl

from lookalike.models.backend import Training
from lookalike.models.evaluation import TITLES, Evaluation, short
from lookalike.models.report.findings import TopCases
from lookalike.rules.markup import Content, tag
from lookalike.rules.wording import counted, figure, percent

LOWER_IS_BETTER = ("rmse", "mae")
LONGEST_CELL = 60
SHOWN_LEVELS, SHOWN_COLUMNS, SHOWN_IDENTIFIERS, OPEN_CASES = 3, 8, 2, 2
FOLDED_FROM = 30  # a longer list of columns starts closed


def _table(head: Iterable[Content], rows: Iterable[Content], style: str) -> Element:
    titles = tag("thead", tag("tr", [tag("th", title) for title in head]))
    return tag("table", titles, tag("tbody", rows), class_=style)


def _value(value: Any) -> str:
    if value is None:
        return "–"
    if isinstance(value, float):
        return f"{value:,.2f}".removesuffix(".00") if 1e3 <= abs(value) < 1e15 else f"{value:.6g}"
    text = str(value).removesuffix(" 00:00:00") if isinstance(value, datetime) else str(value)
    return text if len(text) <= LONGEST_CELL else text[: LONGEST_CELL - 1] + "…"


def _values(column: pl.Series, kind: str) -> str:
    """A column's contents in a line."""
    present = column.drop_nulls()
    if present.is_empty():
        return "none"
    if kind == "identifier":
        return "not used by the models"
    if kind == "category":
        counts = present.rename("level").value_counts()
        common = counts.sort("count", "level", descending=[True, False]).head(SHOWN_LEVELS)
        shares = [
            f"{_value(level)} ({percent(n / len(column))})" for level, n in common.iter_rows()
        ]
        return ", ".join(shares + ["…"] * (len(counts) > SHOWN_LEVELS))
    span = f"{_value(present.min())} to {_value(present.max())}"
    return f"{span}, median {_value(present.median())}" if kind == "number" else span


def columns(training: Training, leaking: set[str]) -> Element:
    every = {column.name: column for column in (*training.features, *training.identifiers)}
    rows = []
    for name, kind in training.schema.kinds.items():
        column = training.schema.as_shown(every[name])
        cells: list[Content] = [
            [tag("b", name), tag("span", "leak?", class_="chip leak") if name in leaking else None],
            tag("span", kind, class_=f"chip {kind}"),
            _values(column, kind),
            f"{column.drop_nulls().n_unique():,}",
            percent(column.null_count() / len(column)) if column.has_nulls() else "",
        ]
        rows.append(tag("tr", [tag("td", cell) for cell in cells]))
    table = _table(["Column", "Kind", "Values", "Distinct", "Missing"], rows, "columns")
    if len(rows) < FOLDED_FROM:
        return table
    return tag("details", tag("summary", counted(len(rows), "column")), table)


def scores(evaluations: Mapping[str, Evaluation], descriptions: Mapping[str, str]) -> Element:
    """A line a model and one for the baseline. Each score's best value is bold."""
    first = next(iter(evaluations.values()))
    best = {
        name: (min if name in LOWER_IS_BETTER else max)(e[name] for e in evaluations.values())
        for name in first
    }

    def cell(evaluation: Evaluation, name: str) -> Element:
        value, low, high, _ = map(short, evaluation.scores[name])
        shown = tag("b", value) if evaluation[name] == best[name] else value
        return tag("td", shown, tag("small", f"{low} to {high}"))

    rows = [
        tag(
            "tr",
            tag("td", tag("b", model), tag("small", descriptions[model])),
            [cell(evaluation, name) for name in first],
        )
        for model, evaluation in evaluations.items()
    ]
    baselines = [tag("td", short(score.baseline)) for score in first.scores.values()]
    rows.append(tag("tr", tag("td", "baseline"), baselines, class_="baseline"))
    return _table(["Model", *(TITLES[name] for name in first)], rows, "scores")


def case(training: Training, top: TopCases, number: int) -> Element:
    """One top case, which opens to show its look-alikes."""
    target, row = training.target, int(top.rows[number])
    found = top.lookalikes.filter(pl.col("query") == number)
    places = np.searchsorted(training.rows, found["row"].to_numpy())
    shown = training.identifiers.get_columns()[:SHOWN_IDENTIFIERS]
    shown += [
        training.schema.as_shown(training.features[name]) for name in top.columns[:SHOWN_COLUMNS]
    ]

    def label(of: int) -> Element:
        positive = target.positive is not None and training.y[of] == target.positive_code
        text = _value(target.decode(training.y[[of]]).item())
        return tag("span", text, class_="chip positive" if positive else "chip")

    def line(of: int, distance: str) -> Element:
        cells = [
            tag("td", _value(c[of]), class_="same" if of != row and c[of] == c[row] else None)
            for c in shown
        ]
        lead = [tag("td", cell) for cell in (str(training.rows[of]), distance, label(of))]
        return tag("tr", lead, cells, class_="query" if of == row else None)

    lines = [line(row, "this row")]
    lines += [
        line(*pair) for pair in zip(places.tolist(), map(figure, found["distance"]), strict=True)
    ]
    head = ["Row", "Distance", target.name, *(column.name for column in shown)]
    if top.said is None:
        verdict = f"predicted {figure(top.scores[number])}"
    else:
        said = top.said[number]
        agreeing = np.sum(training.y[places] == said)
        verdict = (
            f"{percent(top.scores[number])} likely to be {_value(target.classes[said])}; "
            f"{agreeing} of {counted(len(found), 'look-alike')} were"
        )
    summary = tag(
        "summary",
        tag("b", f"Row {training.rows[row]}"),
        " ",
        verdict,
        tag("small", "truly ", label(row)),
    )
    table = tag("div", _table(head, lines, "lookalikes"), class_="wide")
    return tag("details", summary, table, class_="case", open="" if number < OPEN_CASES else None)
