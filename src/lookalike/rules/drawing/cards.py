"""The boxes of a drawing: splits, leaves, the labels of branches, and the legend."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np
import polars as pl

from lookalike.rules.conditions import Condition
from lookalike.rules.drawing import colours
from lookalike.rules.drawing.colours import INK, LINE, MUTED, PAPER, WASH, blend
from lookalike.rules.drawing.lettering import BODY, SMALL, TITLE, Lines
from lookalike.rules.drawing.plots import Axis, Plot
from lookalike.rules.markup import Content, tag
from lookalike.rules.trees import Tree
from lookalike.rules.wording import counted, figure, in_reading_order, percent, test_text

PAD = 10
CHART_WIDTH, TEXT_WIDTH, LEAF_WIDTH, LABEL_WIDTH = 180, 190, 96, 130
MOST_COUNTS = 3  # classes whose counts a leaf prints; its tooltip has all


class Box(NamedTuple):
    width: float
    height: float
    content: Content

    def at(self, x: float, y: float, **attributes: object) -> Element:
        return tag("g", self.content, transform=f"translate({x:.1f} {y:.1f})", **attributes)


def _stack(lines: list[tuple[Lines, str]], x: float, top: float) -> tuple[list[Content], float]:
    """Texts one under another, and where they end."""
    drawn: list[Content] = []
    for text, colour in lines:
        drawn.append(text.draw(x, top, colour))
        top += text.height
    return drawn, top


@dataclass(frozen=True)
class Cards:
    """Draws the nodes of one tree. `row` is the parsed row to highlight, which takes `path`."""

    tree: Tree
    charts: bool
    min_purity: float
    row: pl.DataFrame | None
    path: frozenset[int]

    @cached_property
    def _colours(self) -> list[str]:
        target = self.tree.sample.target
        return [] if target.is_regression else colours.class_colours(target, self.tree.counts[0])

    @cached_property
    def _scale(self) -> np.ndarray:
        return np.quantile(self.tree.sample.labels, [0.005, 0.995])

    def colour(self, node: int) -> str | None:
        """The colour of a node's class, if its rows are pure and purer than the whole table."""
        if self.tree.sample.target.is_regression or not len(self.tree.rows(node)):
            return None
        code, counts = self.tree.predicted(node), self.tree.counts
        share, usual = (counts[n, code] / counts[n].sum() for n in (node, 0))
        return self._colours[int(code)] if share >= max(self.min_purity, usual) else None

    def split(self, node: int, split: Condition) -> Box:
        rows = self.tree.rows(node)
        texts = [(TITLE.wrap(split.column, TEXT_WIDTH, 3), INK)]
        texts.append((SMALL.line(counted(len(rows), "row")), MUTED))
        marked = None
        if self.row is not None and node in self.path:
            value = self.row[split.column].item()
            marked = np.nan if value is None else value
            shown = "missing" if value is None else f"{value:.7g}"
            texts.append((BODY.line(f"this row: {shown}"), INK))
        width = max(CHART_WIDTH * self.charts, *(text.width for text, _ in texts))
        content, bottom = _stack(texts, PAD, PAD - 2)
        if self.charts:
            column, labels = self.tree.column(node).gather(rows), self.tree.sample.labels[rows]
            plot = Plot(Axis.of(column, split, marked), width)
            if self.tree.sample.target.is_regression:
                shapes = plot.quantities(labels, split.test(column).to_numpy(), self._scale)
            else:
                shapes = plot.classes(labels, self._colours)
            bottom += 2 if marked is None else 8
            content.append(Box(width, plot.height, shapes).at(PAD, bottom))
            bottom += plot.height - 3
        return self._card(node, width, bottom, content, PAPER, LINE, split.column)

    def leaf(self, node: int) -> Box:
        """A leaf, or a split that is too deep to show."""
        if self.tree.sample.target.is_regression:
            return self._quantity_leaf(node)
        code, counts = int(self.tree.predicted(node)), self.tree.counts[node]
        names = self.tree.sample.target.classes
        colour, pure, rows = self._colours[code], self.colour(node), int(counts.sum())
        purity = f"{percent(counts[code] / rows)} of {counted(rows, 'row')}" if rows else "no rows"
        name = names[code] if isinstance(names[code], str) else f"class {names[code]}"
        texts = [
            (TITLE.wrap(str(name), LABEL_WIDTH, 3), PAPER if pure else colour),
            (BODY.line(purity), PAPER if pure else INK),
            *self._cut_off(node, PAPER if pure else MUTED),
        ]
        order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        totals = {c: SMALL.line(f"{counts[c]:,}") for c in sorted(order[:MOST_COUNTS])}
        strip = sum(total.width + 18 for total in totals.values())
        width = max(LEAF_WIDTH, strip, *(text.width for text, _ in texts))
        content, bottom = _stack(texts, PAD, PAD - 2)

        # The counts stand on paper, where every class's colour shows.
        top, x = bottom + 5, float(PAD)
        panel = {"x": 4, "y": top - 1, "width": width + 2 * PAD - 8, "height": 29, "rx": 5}
        content.append(tag("rect", **panel, fill=PAPER))
        for c in np.flatnonzero(counts):
            part = float(width * counts[c] / rows)
            content.append(tag("rect", x=x, y=top + 4, width=part, height=6, fill=self._colours[c]))
            x += part
        x = PAD
        for c, total in totals.items():
            content.append(tag("circle", cx=x + 3, cy=top + 19, r=3, fill=self._colours[c]))
            content.append(total.draw(x + 9, top + 12.5, INK))
            x += total.width + 18
        fill = colour if pure else blend(PAPER, colour, 0.1)
        edge = colour if pure else blend(PAPER, colour, 0.35)
        tip = ", ".join(f"{names[c]}: {counts[c]:,}" for c in order)
        return self._card(node, width, top + 32 - (PAD - 2), content, fill, edge, tip)

    def _quantity_leaf(self, node: int) -> Box:
        value, y = self.tree.predicted(node), self.tree.sample.labels[self.tree.rows(node)]
        level = float(np.interp(value, self._scale, [0.04, 0.55]))
        spread = f"± {figure(y.std())}, {counted(len(y), 'row')}" if len(y) else "no rows"
        texts = [(TITLE.line(figure(value)), INK), (BODY.line(spread), INK)]
        texts += self._cut_off(node, INK)
        width = max(LEAF_WIDTH, *(text.width for text, _ in texts))
        content, bottom = _stack(texts, PAD, PAD - 2)
        fill, edge = (blend(PAPER, colours.ORANGE, level + more) for more in (0, 0.2))
        return self._card(node, width, bottom, content, fill, edge, "mean ± standard deviation")

    def _cut_off(self, node: int, colour: str) -> list[tuple[Lines, str]]:
        return [(SMALL.line("splits further"), colour)] if self.tree.children(node) else []

    def _card(
        self,
        node: int,
        width: float,
        bottom: float,
        content: Content,
        fill: str,
        edge: str,
        tip: str,
    ) -> Box:
        width, height = float(width + 2 * PAD), float(bottom + PAD - 2)
        marked = node in self.path
        outline = {"stroke": INK if marked else edge, "stroke_width": 2 if marked else 1}
        frame = tag("rect", width=width, height=height, rx=8, fill=fill, **outline)
        return Box(width, height, [tag("title", tip), frame, content])

    def label(self, node: int, branch: Condition) -> Box:
        """What a row has to pass to get from the parent to this node."""
        full = test_text(branch)
        if branch.op in ("in", "not in"):
            words = ", ".join(in_reading_order(branch.value)) + " or missing" * branch.or_missing
            words = "not " * (branch.op == "not in") + words
        else:
            words = full.replace("<=", "≤").replace(">=", "≥")
        text = BODY.wrap(words, LABEL_WIDTH, 3)
        width, height = text.width + 14, text.height + 5
        marked = node in self.path
        pill = tag(
            "rect", width=width, height=height, rx=10, fill=INK if marked else WASH, stroke=LINE
        )
        drawn = text.draw(width / 2, 2, PAPER if marked else INK, "middle")
        return Box(width, height, [tag("title", f"{branch.column} {full}"), pill, drawn])

    def legend(self, width: float) -> Box:
        """The target and its classes, in as many lines as `width` needs."""
        target = self.tree.sample.target
        title = TITLE.wrap(target.name, 2 * TEXT_WIDTH, 1)
        content: list[Content] = [title.draw(0, -1, INK)]
        x, y, widest = title.width + 14, 0.0, title.width
        for name, colour in zip(target.classes, self._colours, strict=True):
            text = BODY.wrap(str(name), 2 * TEXT_WIDTH, 1)
            if x + 15 + text.width > width:
                x, y = 0.0, y + 19
            swatch = tag("rect", x=x, y=y + 2.5, width=10, height=10, rx=2, fill=colour)
            content += [swatch, text.draw(x + 15, y, INK)]
            widest = max(widest, x + 15 + text.width)
            x += text.width + 29
        return Box(widest, y + 17, content)
