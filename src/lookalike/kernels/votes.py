"""Counting neighbours' votes, in time that grows with the votes and not with the classes.

Votes come flat: a row and a weight each, nearest first. `offsets` cuts them into stages, the same
number for each query, and a query's running result is written down after each of its stages.
A prediction has one stage; a sweep over k has one for each k.
"""

from typing import NamedTuple

import numpy as np

from lookalike.kernels.jit import jit, step

NO_WINNER = -1


class Votes(NamedTuple):
    rows: np.ndarray
    weights: np.ndarray
    offsets: np.ndarray


class Tally(NamedTuple):
    """One thread's count. The classes that a query has met stand in the order of meeting."""

    labels: np.ndarray  # by row
    class_weights: np.ndarray
    places: np.ndarray  # by class: where it stands, or -1
    classes: np.ndarray
    sums: np.ndarray


@step
def _count(votes: Votes, stage: int, tally: Tally, met: int) -> int:
    """Add a stage's votes, and return how many classes have now been met."""
    for at in range(votes.offsets[stage], votes.offsets[stage + 1]):
        label = tally.labels[votes.rows[at]]
        if tally.places[label] < 0:
            tally.places[label], tally.classes[met], tally.sums[met] = met, label, 0.0
            met += 1
        tally.sums[tally.places[label]] += votes.weights[at]
    return met


@step
def _support(tally: Tally, place: int) -> float:
    return tally.sums[place] * tally.class_weights[tally.classes[place]]


@step
def _forget(tally: Tally, met: int) -> None:
    for place in range(met):
        tally.places[tally.classes[place]] = -1


@jit
def elect(
    votes: Votes, tally: Tally, ties_to_nearest: bool, start: int, stop: int, winners: np.ndarray
) -> None:
    """`winners[query, stage]` is the class with most support, or NO_WINNER if none has any."""
    stages = winners.shape[1]
    for query in range(start, stop):
        met = 0
        for stage in range(stages):
            met = _count(votes, query * stages + stage, tally, met)
            winner, most = NO_WINNER, 0.0
            for place in range(met):
                label, support = tally.classes[place], _support(tally, place)
                takes_tie = not ties_to_nearest and support == most and label < winner
                if support != 0 and (winner == NO_WINNER or support > most or takes_tie):
                    winner, most = label, support
            winners[query, stage] = winner
        _forget(tally, met)


@jit
def apportion(
    votes: Votes,
    tally: Tally,
    lines: np.ndarray,
    start: int,
    stop: int,
    shares: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Write each query's total support, and each class's share of it, on the query's line.

    `shares` comes filled with zeros, and stays so where the total is zero.
    """
    for query in range(start, stop):
        met, total = _count(votes, query, tally, 0), 0.0
        for place in range(met):
            total += _support(tally, place)
        totals[lines[query]] = total
        for place in range(met if total else 0):
            shares[lines[query], tally.classes[place]] = _support(tally, place) / total
        _forget(tally, met)


@jit
def average(votes: Votes, targets: np.ndarray, start: int, stop: int, means: np.ndarray) -> None:
    """`means[query, stage]` is the weighted mean of the rows' targets, or NaN without weight."""
    stages = means.shape[1]
    for query in range(start, stop):
        weighted, total = 0.0, 0.0
        for stage in range(stages):
            first = query * stages + stage
            for at in range(votes.offsets[first], votes.offsets[first + 1]):
                weighted += votes.weights[at] * targets[votes.rows[at]]
                total += votes.weights[at]
            means[query, stage] = weighted / total
