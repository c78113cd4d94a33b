"""Trees as SVG, with no Graphviz: cards, a layout, and the links between them."""

from lookalike.rules.drawing.picture import Drawing, draw, draw_tree

__all__ = ["Drawing", "draw", "draw_tree"]
