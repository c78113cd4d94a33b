"""Learning a distance under which rows with like targets lie close.

This is neighbourhood component analysis on small batches, over per-column shapes and one hidden
layer, with a linear model on the coordinates as a second loss. `inputs` prepares the columns,
`network` maps them to coordinates, `losses` judges those, and `descent` runs the steps.
"""

from lookalike.tables.learning.descent import Learned, Trend, learn_distance

__all__ = ["Learned", "Trend", "learn_distance"]
