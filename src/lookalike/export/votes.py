"""Neighbours' votes, added in the engine's order, nearest first, so that tied votes stay tied."""

import numpy as np

from lookalike.export.graph import DOUBLE, INT, Value, joined

SCATTER_ADDS_FROM = 16


def by_class(codes: Value, votes: Value, classes: int) -> Value:
    """The (queries, classes) sums of (queries, voters) votes for these class codes."""
    graph = votes.graph
    graph.require(SCATTER_ADDS_FROM, "a vote among classes")
    shape = joined([votes.shape.slice(0, 1), graph.constant(np.array([classes], INT))], 0)
    zeros = graph.constant(0, DOUBLE).apply("Expand", shape)
    return zeros.apply("ScatterElements", codes, votes, axis=1, reduction="add")
