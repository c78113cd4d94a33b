"""The two losses that shape the coordinates. Each function gives a gradient."""

from typing import NamedTuple

import numpy as np

from lookalike.tables.codes import softmax

SOFTENING = 0.01  # added to squared distances, whose root has no slope at 0
LEAST_CHANCE = 1e-3  # bounds the pull of a row that has no neighbour of its own class
LEAST_ERROR = 0.01
# Errors are divided by this power of their mean square. At 1 the loss would be a log likelihood,
# and overfitting would feed on itself; at 0 a nearly exact fit would drown in the penalties.
ERROR_POWER = 0.7


class Batch(NamedTuple):
    """Rows drawn for one step. The first `queries` of them are predicted from the others."""

    y: np.ndarray  # class codes, or standardised float32 quantities
    weights: np.ndarray  # float32, with mean 1
    groups: np.ndarray
    queries: int

    @property
    def regression(self) -> bool:
        return self.y.dtype.kind == "f"


def vote_gradient(points: np.ndarray, batch: Batch) -> np.ndarray:
    """By the points, of the loss of a vote in which a row counts weight · exp(−distance).

    The loss is log loss or squared error. No row votes on a query of its own group.
    """
    first = slice(batch.queries)
    squares = np.einsum("ij,ij->i", points, points)[:, None]
    ones = np.ones_like(squares)
    queries = np.hstack([-2 * points, squares + SOFTENING, ones])[first]
    distances = queries @ np.hstack([points, ones, squares]).T
    np.sqrt(np.abs(distances, out=distances), out=distances)
    distances += 1e-6
    votes = np.log(batch.weights) - distances
    np.exp(votes, out=votes)
    np.copyto(votes, 0, where=batch.groups[first, None] == batch.groups)

    says = batch.y if batch.regression else (batch.y[first, None] == batch.y).astype(np.float32)
    totals = votes @ ones[:, 0] + 1e-20
    means = np.vecdot(votes, says) / totals
    if batch.regression:
        slopes = _error_slopes(means - batch.y[first])
    else:
        slopes = -1 / (means + LEAST_CHANCE)
    slopes *= batch.weights[first] / (totals * batch.queries)

    # Pair (i, j) pulls with slope_i · vote_ij · (says_ij − mean_i), along its unit direction.
    votes /= distances
    votes *= np.subtract(says, means[:, None], out=distances)
    extended = np.hstack([points, ones])
    on_rows = votes.T @ (extended[first] * slopes[:, None])
    on_rows[first] += (votes @ extended) * slopes[:, None]
    return on_rows[:, :-1] - on_rows[:, -1:] * points


def trend_gradient(outputs: np.ndarray, batch: Batch) -> np.ndarray:
    """By the outputs, of the loss of class logits or of a predicted quantity."""
    if batch.regression:
        slopes = _error_slopes(outputs - batch.y[:, None])
    else:
        slopes = softmax(outputs)
        slopes[np.arange(len(slopes)), batch.y] -= 1
    return slopes * (batch.weights / len(slopes))[:, None]


def _error_slopes(errors: np.ndarray) -> np.ndarray:
    return errors / (np.mean(errors**2) + LEAST_ERROR) ** ERROR_POWER
