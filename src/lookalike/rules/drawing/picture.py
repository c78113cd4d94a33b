"""A tree as one SVG picture."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

import numpy as np
import polars as pl

from lookalike.rules.drawing.cards import Box, Cards
from lookalike.rules.drawing.colours import INK, LINE, PAPER, blend
from lookalike.rules.drawing.layout import centres
from lookalike.rules.drawing.lettering import FONTS
from lookalike.rules.markup import serialise, tag
from lookalike.rules.trees import (
    ClassNames,
    Sample,
    Tree,
    as_coded,
    model_columns,
    named_classes,
    trees_of,
)
from lookalike.storage import StrPath, atomic_path
from lookalike.tables import Table

MOST_LEAVES = 1024
MOST_LEAVES_ABREAST = 10  # more read better from left to right
MARGIN, GAP, LINK_LENGTH, LABEL_GAP = 18, 14, 46, 5
THINNEST, THICKEST = 1.5, 20


@dataclass(frozen=True, repr=False)
class Drawing:
    """A picture that shows itself in a notebook."""

    element: Element

    @property
    def svg(self) -> str:
        return serialise(self.element)

    def _repr_svg_(self) -> str:
        return self.svg

    def save(self, path: StrPath) -> None:
        """Write an .svg file."""
        if Path(path).suffix.lower() != ".svg":
            raise ValueError(f"a drawing is saved as .svg, which {path} is not")
        with atomic_path(path) as draft:
            draft.write_text(self.svg, "utf-8")


def draw_tree(
    fitted_tree: Any,
    X: Table,
    y: Any,
    *,
    feature_names: Sequence[str] | None = None,
    class_names: ClassNames = None,
    row: Any = None,
    style: str = "charts",
    orientation: str = "auto",
    max_depth: int = 6,
    min_purity: float = 0.9,
) -> Drawing:
    """Draw a scikit-learn tree with the rows of `X` and `y` in it.

    `row` highlights one row's path: give its place in `X`, or its values. `style` is "charts"
    or "plain", and `orientation` is "down", "right" or "auto". Leaves whose class has the
    share `min_purity` of their rows are filled with its colour.
    """
    structures = trees_of(fitted_tree)
    if not hasattr(fitted_tree, "tree_"):
        raise TypeError("draw one tree of a forest at a time: draw_tree(forest[0], X, y)")
    sample = Sample.for_model(fitted_tree, model_columns(fitted_tree, X, feature_names), y)
    if names := named_classes(sample.target, class_names):
        sample = replace(sample, target=replace(sample.target, classes=names))
    if isinstance(row, Integral):
        if not -len(sample.parsed) <= int(row) < len(sample.parsed):
            raise ValueError(f"there is no row {row} among {len(sample.parsed):,}")
        row = sample.parsed[int(row)]
    elif row is not None:
        row = sample.schema.parse(model_columns(fitted_tree, _as_table(row), sample.parsed.columns))
        if len(row) != 1:
            raise ValueError(f"one row can be highlighted, not {len(row):,}")
    return draw(Tree(structures[0], sample), row, style, orientation, max_depth, min_purity)


def _as_table(row: Any) -> Table:
    if hasattr(row, "items") and np.ndim(row) < 2:  # a dict, or a row of a pandas frame
        return [dict(row.items())]
    return [list(row)] if np.ndim(row) == 1 else row


def draw(
    tree: Tree,
    row: pl.DataFrame | None = None,
    style: str = "charts",
    orientation: str = "auto",
    max_depth: int = 6,
    min_purity: float = 0.9,
) -> Drawing:
    if style not in ("charts", "plain"):
        raise ValueError(f"style is 'charts' or 'plain', not {style!r}")
    if orientation not in ("auto", "down", "right"):
        raise ValueError(f"orientation is 'auto', 'down' or 'right', not {orientation!r}")
    levels = [[0]]
    children: dict[int, tuple[int, ...]] = {}
    while levels[-1]:
        children |= {n: tree.children(n) if len(levels) <= max_depth else () for n in levels[-1]}
        levels.append([child for node in levels[-1] for child in children[node]])
    leaves = (len(children) + 1) // 2
    if leaves > MOST_LEAVES:
        raise ValueError(f"{leaves:,} leaves are too many to draw; lower max_depth")

    path = frozenset(() if row is None else tree.nodes_passed(as_coded(row)[0]))
    cards = Cards(tree, style == "charts", min_purity, row, path)
    boxes, labels = {}, {0: Box(0, 0, None)}
    for node, below in children.items():
        if not below:
            boxes[node] = cards.leaf(node)
            continue
        branches = tree.shown(node)
        boxes[node] = cards.split(node, branches[0])
        labels |= {c: cards.label(c, branch) for c, branch in zip(below, branches, strict=True)}
    down = orientation == "down" or (orientation == "auto" and leaves <= MOST_LEAVES_ABREAST)
    return _Canvas(cards, boxes, labels, children, levels[:-1], down).drawing()


class _Span(NamedTuple):
    """Along the tree: where a node's level, label and card start, and where its level ends."""

    start: float
    label: float
    card: float
    end: float


class _Canvas:
    """Places boxes by (across, along), where along runs from the root to the leaves."""

    def __init__(
        self,
        cards: Cards,
        boxes: dict[int, Box],
        labels: dict[int, Box],
        children: dict[int, tuple[int, ...]],
        levels: list[list[int]],
        down: bool,
    ) -> None:
        self._cards, self._boxes, self._labels, self._down = cards, boxes, labels, down
        breadths = {n: max(self._size(boxes[n])[0], self._size(labels[n])[0]) for n in boxes}
        self._centres = centres(children, breadths, GAP)
        self._spans: dict[int, _Span] = {}
        start = end = 0.0
        for level in levels:
            lengths = {node: self._size(labels[node])[1] + LABEL_GAP * (node > 0) for node in level}
            card = start + max(lengths.values())
            end = card + max(self._size(boxes[node])[1] for node in level)
            self._spans |= {node: _Span(start, card - lengths[node], card, end) for node in level}
            start = end + LINK_LENGTH
        self._extent = self._xy(max(self._centres[n] + breadths[n] / 2 for n in boxes), end)

    def _xy(self, across: float, along: float) -> tuple[float, float]:
        return (across, along) if self._down else (along, across)

    def _size(self, box: Box) -> tuple[float, float]:
        return self._xy(box.width, box.height)

    def drawing(self) -> Drawing:
        legend = self._cards.legend(max(self._extent[0], 420))
        top = MARGIN + legend.height + GAP
        width = round(max(self._extent[0], legend.width) + 2 * MARGIN)
        height = round(top + self._extent[1] + MARGIN)
        later = list(self._boxes)[1:]
        links = [self._link(node) for node in sorted(later, key=self._cards.path.__contains__)]
        nodes = [self._placed(n, self._boxes[n], self._spans[n].card, "node") for n in self._boxes]
        nodes += [self._placed(n, self._labels[n], self._spans[n].label, "branch") for n in later]
        svg = tag(
            "svg",
            tag("rect", width=width, height=height, fill=PAPER),
            legend.at(MARGIN, MARGIN),
            Box(*self._extent, [tag("g", links, fill="none"), nodes]).at(MARGIN, top),
            xmlns="http://www.w3.org/2000/svg",
            width=width,
            height=height,
            viewBox=f"0 0 {width} {height}",
            font_family=FONTS,
            role="img",
            aria_label=f"A decision tree for {self._cards.tree.sample.target.name}",
        )
        return Drawing(svg)

    def _placed(self, node: int, box: Box, along: float, role: str) -> Element:
        corner = self._xy(self._centres[node] - self._size(box)[0] / 2, along)
        faded = role == "node" and self._cards.path and node not in self._cards.path
        return box.at(*corner, class_=role, data_node=node, opacity=0.6 if faded else None)

    def _link(self, node: int) -> Element:
        """A band from the parent, as thick as its share of the rows. It bends between levels."""
        tree = self._cards.tree
        parent = tree.parent[node]
        thickness = {
            child: THINNEST + THICKEST * len(tree.rows(child)) / len(tree.rows(0))
            for child in tree.children(parent)
        }
        aside = sum(thickness.values()) - thickness[node]
        origin = self._centres[parent] + aside / 2 * (1 if node == tree.right[parent] else -1)
        goal, above, own = self._centres[node], self._spans[parent], self._spans[node]
        bend = (above.end + own.start) / 2
        leaves_at = above.card + self._size(self._boxes[parent])[1]
        points = [(origin, leaves_at), (origin, above.end), (origin, bend), (goal, bend)]
        points += [(goal, own.start), (goal, own.card)]
        outline = "M{} L{} C{} {} {} L{}".format(
            *("{:.1f},{:.1f}".format(*self._xy(*point)) for point in points)
        )
        colour = self._cards.colour(node)
        if self._cards.path:
            colour = INK if node in self._cards.path else blend(PAPER, LINE, 0.6)
        else:
            colour = blend(PAPER, colour, 0.5) if colour else LINE
        return tag("path", d=outline, stroke=colour, stroke_width=thickness[node])
