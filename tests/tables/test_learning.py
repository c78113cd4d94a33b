import numpy as np
import polars as pl
import pytest
from scipy.spatial.distance import cdist
from scipy.special import log_softmax

from lookalike.tables.learning import losses
from lookalike.tables.learning.inputs import Labelled, evidence, inputs_of
from lookalike.tables.learning.network import TREND_PULL, Network

ROWS, QUERIES = 40, 15


def labelled(y, classes):
    return Labelled(y, classes, np.arange(len(y)) % 10, np.arange(len(y)))


def plain_losses(network, batch, z):
    """Each row's loss in the vote and in the trend, written without regard for speed."""
    mixing, (slopes, intercepts) = network.mixing(), network.trend()
    points = z @ mixing.direct + np.maximum(z @ mixing.inner + mixing.bias, 0) @ mixing.outer
    votes = batch.weights * np.exp(-np.sqrt(cdist(points, points) ** 2 + losses.SOFTENING))
    votes *= batch.groups[:, None] != batch.groups
    votes /= votes.sum(1, keepdims=True)
    outputs = points @ slopes + intercepts
    if batch.regression:
        return (votes @ batch.y - batch.y) ** 2 / 2, (outputs[:, 0] - batch.y) ** 2 / 2
    chances = (votes * (batch.y[:, None] == batch.y)).sum(1)
    return -np.log(chances + losses.LEAST_CHANCE), -log_softmax(outputs, 1)[range(ROWS), batch.y]


@pytest.mark.parametrize("classes", [0, 3])
def test_gradients_agree_with_finite_differences(classes, monkeypatch):
    monkeypatch.setattr(losses, "ERROR_POWER", 0)
    rng = np.random.default_rng(0)
    y = rng.integers(classes, size=ROWS) if classes else rng.standard_normal(ROWS, np.float32)
    table = pl.DataFrame({"x": rng.normal(size=ROWS), "c": rng.choice(list("abc"), ROWS)})
    inputs = [source for column in table for source in inputs_of(column, labelled(y, classes))]
    network = Network(inputs, np.array([1, 0.5]), classes or 1, rng)
    network.weights = {n: w + rng.normal(0, 0.1, w.shape) for n, w in network.weights.items()}
    batch = losses.Batch(y, rng.uniform(0.5, 1.5, ROWS), rng.integers(20, size=ROWS), QUERIES)
    places = network.places(np.arange(ROWS))

    def loss(name, weights):
        network.weights[name] = weights
        z = (np.vstack(network.tables())[places.points] * places.shares[..., None]).sum(2)
        vote, trend = plain_losses(network, batch, z.reshape(ROWS, -1)) * batch.weights
        return vote[:QUERIES].mean() + trend.mean() * (
            1 if name in ("slopes", "intercepts") else TREND_PULL
        )

    for name, gradient in network.gradients(places, batch, rows=np.inf).items():
        start, step = network.weights[name], rng.normal(0, 1e-7, gradient.shape)
        change = loss(name, start + step) - loss(name, start - step)
        assert change / 2 == pytest.approx(np.sum(gradient * step), rel=1e-3), name


@pytest.mark.parametrize("classes", [0, 2])
def test_evidence_tells_trends_and_bends_from_noise(classes):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 102))
    y = x[:, 0] + x[:, 1] ** 2
    rows = labelled((y > 1).astype(int) if classes else y / y.std(), classes)
    found = [evidence(next(inputs_of(column, rows)), rows) for column in pl.from_numpy(x)]
    assert min(found[:2]) > 50
    assert 0.7 < np.mean(found[2:]) < 2


def test_a_date_has_no_bend_for_later_rows_to_inherit():
    days = pl.Series("day", np.datetime64("2024-01-01", "us") + np.arange(900) * 86_400_000_000)
    rows = np.arange(900)
    labelled = Labelled(np.sin(rows / 9), 0, rows % 5, rows)
    steps = np.diff(next(inputs_of(days, labelled)).basis[:-1], axis=0)
    assert (steps >= 0).all()
    np.testing.assert_allclose(steps, np.broadcast_to(steps.mean(0), steps.shape), 0.05)
