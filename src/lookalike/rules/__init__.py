"""Rules that a colleague can read: mined from a table, or taken from a tree, which can be drawn.

conditions, ruleset     rules as data; their scores, text, SQL and Polars forms stand beside them
mining                  binning -> cuts -> search -> tidying
leaves                  the pure branches of a scikit-learn tree (trees, simplifying)
drawing/                a tree as SVG
"""

from lookalike.rules.conditions import Condition, Rule
from lookalike.rules.drawing import Drawing, draw_tree
from lookalike.rules.leaves import tree_rules
from lookalike.rules.mining import mine_rules
from lookalike.rules.ruleset import RuleSet

__all__ = ["Condition", "Drawing", "Rule", "RuleSet", "draw_tree", "mine_rules", "tree_rules"]
