"""Evaluation curves as SVG, with no plotting library."""

from collections.abc import Mapping
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from lookalike.models.evaluation import TITLES, Evaluation, short
from lookalike.rules.markup import serialise, tag

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00")  # told apart without red-green
INK, GRID, BASELINE = "#222", "#e6e6e6", "#888"
SIDE, LEFT, TOP, RIGHT, AXIS, LINE = 280, 76, 36, 28, 62, 18  # pixels
PANEL = LEFT + SIDE + RIGHT
LONGEST_NAME = 12


class Chart(NamedTuple):
    title: str
    x: str
    y: str
    score: str


CHARTS = {
    "roc": Chart("ROC curve", "false positive rate", "recall", "roc_auc"),
    "precision_recall": Chart("Precision and recall", "recall", "precision", "average_precision"),
    "predicted": Chart("Predicted against true", "true", "predicted", "r2"),
}


def draw_curves(evaluations: Mapping[str, Evaluation]) -> str:
    """The curves of one or more named models on the same rows. The baseline is dashed."""
    names = [name for name in CHARTS if all(name in e.curves for e in evaluations.values())]
    if not names:
        raise ValueError("there is no curve to draw, because the rows are all of one class")
    width, height = PANEL * len(names), TOP + SIDE + AXIS + LINE * len(evaluations)
    panels = [
        tag("g", _panel(name, evaluations), transform=f"translate({LEFT + PANEL * number},{TOP})")
        for number, name in enumerate(names)
    ]
    size = {"width": width, "height": height}
    frame = {"xmlns": "http://www.w3.org/2000/svg", "viewBox": f"0 0 {width} {height}", **size}
    style = {"role": "img", "font_family": "sans-serif", "font_size": 12, "fill": INK}
    return serialise(tag("svg", tag("rect", fill="white", **size), panels, **frame, **style))


def _panel(name: str, evaluations: Mapping[str, Evaluation]) -> list[Element]:
    chart, first = CHARTS[name], next(iter(evaluations.values()))
    scatter = name == "predicted"
    ticks = _ticks(np.hstack([e.curves[name] for e in evaluations.values()]) if scatter else [0, 1])

    def points(x: np.ndarray, y: np.ndarray) -> list[str]:
        across, up = (SIDE * (v - ticks[0]) / (ticks[-1] - ticks[0]) for v in (x, y))
        return [f"{a:.1f},{SIDE - u:.1f}" for a, u in zip(across, up, strict=True)]

    ends = ticks[[0, -1]]
    level = np.full(2, first.scores[chart.score].baseline) if name == "precision_recall" else ends
    parts = [*_axes(chart, ticks, first), _path("L".join(points(ends, level)), BASELINE, 1, "4")]
    for number, (model, evaluation) in enumerate(evaluations.items()):
        colour, drawn = COLOURS[number % len(COLOURS)], points(*evaluation.curves[name])
        if scatter:
            parts.append(tag("g", _path("h0M".join(drawn) + "h0", colour, 3.5), opacity=0.5))
        else:
            parts.append(_path("L".join(drawn), colour, 2))
        value, low, high, _ = map(short, evaluation.scores[chart.score])
        who = f"{model[:LONGEST_NAME]}: " if len(evaluations) > 1 else ""
        y = SIDE + AXIS + LINE * number
        parts.append(_path(f"0,{y - 4}h14", colour, 3))
        parts.append(_text(22, y, f"{who}{TITLES[chart.score]} {value} ({low} to {high})", "start"))
    return parts


def _axes(chart: Chart, ticks: np.ndarray, evaluation: Evaluation) -> list[Element]:
    mean = evaluation.target.classes and evaluation.target.positive is None
    title = f"{chart.title}, mean over classes" if mean else chart.title
    parts = [
        tag("g", _text(0, -14, title, "start"), font_size=14, font_weight="bold"),
        _text(SIDE / 2, SIDE + 36, chart.x),
        tag("g", _text(-SIDE / 2, 16 - LEFT, chart.y), transform="rotate(-90)"),
    ]
    for place, tick in zip(np.linspace(0, SIDE, len(ticks)), ticks, strict=True):
        parts.append(_path(f"{place:.1f},0v{SIDE}M0,{place:.1f}h{SIDE}", GRID, 1))
        parts.append(_text(place, SIDE + 17, _tick_label(tick)))
        parts.append(_text(-7, SIDE - place + 4, _tick_label(tick), "end"))
    return parts


def _ticks(values: np.ndarray | list[int]) -> np.ndarray:
    """Round numbers that span the values in at most six steps."""
    low, high = np.min(values), np.max(values)
    rough = (high - low or abs(high) or 1) / 5
    steps = 10 ** np.floor(np.log10(rough)) * np.array([1, 2, 5, 10])
    step = steps[np.argmax(steps >= rough * (1 - 1e-9))]
    first = np.floor(low / step)
    return np.arange(first, max(np.ceil(high / step), first + 1) + 1) * step + 0.0


def _tick_label(tick: float) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e4, "k")):
        if abs(tick) >= size:
            return f"{tick / (1e3 if suffix == 'k' else size):g}{suffix}"
    return f"{tick:g}"


def _path(moves: str, colour: str, width: float, dashes: str | None = None) -> Element:
    stroke = {"stroke": colour, "stroke_width": width, "stroke_dasharray": dashes}
    rounded = {"stroke_linecap": "round", "stroke_linejoin": "round"}
    return tag("path", d=f"M{moves}", fill="none", **stroke, **rounded)


def _text(x: float, y: float, text: str, anchor: str = "middle") -> Element:
    return tag("text", text, x=float(x), y=float(y), text_anchor=anchor)
