import copy

import numpy as np
import pytest
import torch
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import r2_score
from torch import nn

from lookalike.nn import SeqOne, TableNet, predict, predict_proba, train
from tests.nn.exporting import exported

both = pytest.mark.parametrize("net", [TableNet, SeqOne])


def accuracy(model, X, y):
    return np.mean(predict_proba(model, X).argmax(1) == y)


@both
@pytest.mark.parametrize(("rows", "width"), [(1, 1), (5, 2), (3, 33), (64, 512), (4, 4099)])
def test_any_width_works(net, rows, width):
    outputs = net(width)(torch.randn(rows, width))
    assert (outputs.shape, outputs.dtype) == ((rows, 2), torch.float32)
    assert outputs.isfinite().all()


def test_seqone_has_convolutions_of_widths_2_3_and_4():
    convolutions = [m for m in SeqOne(9).modules() if isinstance(m, nn.Conv1d)]
    assert [m.kernel_size for m in convolutions] == [(2,), (3,), (4,)]


@both
def test_raw_breast_cancer_in_20_epochs(net):
    X, y = load_breast_cancer(return_X_y=True)
    test = np.arange(len(y)) % 5 == 4
    train(model := net(30), X[~test], y[~test], epochs=20)
    assert accuracy(model, X[test], y[test]) >= 0.95


@both
def test_a_relation_between_distant_raw_columns_is_found(net):
    X = np.random.default_rng(0).normal(size=(2500, 8))
    y = X[:, 0] * X[:, 7] > 0
    X = X * np.logspace(-6, 1, 8) + [0, 0, 0, 0, 0, 0, 0, 1.7e12]
    train(model := net(8), X[:2000], y[:2000], epochs=8)
    assert accuracy(model, X[2000:], y[2000:]) > 0.9


@both
def test_raw_columns_work_in_a_loop_of_ones_own(net):
    X, y = (torch.tensor(part) for part in load_breast_cancer(return_X_y=True))
    model = net(30)
    model(torch.randn(4, 30))  # a look at the shapes must not fix the scales
    for batch in torch.randperm(len(y)).repeat(3).split(32):
        model.zero_grad()
        nn.functional.cross_entropy(model(X[batch].float()), y[batch]).backward()
        for weight in model.parameters():
            weight.data -= 0.05 * weight.grad
    assert accuracy(model, X.numpy(), y.numpy()) > 0.93


@pytest.mark.parametrize(("offset", "unit"), [(1.7e9, 1), (0, 1e-9), (2e5, 1e5)])
def test_targets_need_no_scaling(offset, unit):
    X = np.random.default_rng(0).normal(size=(400, 2))
    y = offset + unit * (np.abs(X[:, 0]) + X[:, 1])
    train(model := TableNet(2, 1, members=2, width=32), X, y, epochs=6)
    assert r2_score(y, predict(model, X)[:, 0]) > 0.97


def coded(rows=1500):
    """A category whose odd levels are positive, a number whose gaps are, and a constant."""
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(20, size=rows), rng.normal(size=rows), np.ones(rows)]
    X[rng.random(rows) < 0.2, 1] = np.nan
    return X, (X[:, 0] % 2 == 1) | np.isnan(X[:, 1])


@both
def test_categories_and_gaps_are_learned_and_odd_values_are_safe(net):
    X, y = coded()
    train(model := net(3, 2, {0: 25}), X, y, epochs=6)
    assert accuracy(model, X, y) > 0.99
    unseen = predict_proba(model, [[code, 0, 1] for code in (22, 25, -1, np.nan, 1e30)])
    np.testing.assert_allclose(unseen, unseen[[0] * 5], atol=1e-6)
    assert np.isfinite(predict_proba(model, [[1, 1e300, -np.inf], [1, -1e38, np.nan]])).all()


def test_a_category_of_100_000_levels_stays_small():
    assert sum(weight.numel() for weight in TableNet(1, 2, {0: 100_000}).parameters()) < 200_000


def test_a_trial_call_before_training_changes_nothing():
    X, y = coded(100)
    untouched = TableNet(3, 2, {0: 20})
    tried = copy.deepcopy(untouched)
    tried(torch.rand(400, 3) * 9)
    for model in tried, untouched:
        train(model, X, y, epochs=1)
    np.testing.assert_array_equal(predict(tried, X), predict(untouched, X))


@both
def test_a_net_passes_gradients_inside_a_larger_model(net):
    model = nn.Sequential(nn.Linear(2, 3), net(3, 2))
    model(torch.randn(50, 2)).square().sum().backward()
    assert model[0].weight.grad.abs().min() > 0


def test_more_training_keeps_the_scales():
    X, y = coded(100)
    train(model := TableNet(3), X, y, epochs=1)
    centre = model.columns.centre.clone()
    train(model, X + 5, y, epochs=1)
    assert torch.equal(model.columns.centre, centre)


@both
def test_mistakes_are_named(net):
    with pytest.raises(ValueError, match=r"takes \(rows, 3\), and was given \(2, 4\)"):
        net(3)(torch.zeros(2, 4))
    with pytest.raises(ValueError, match="at least 1"):
        net(0)
    with pytest.raises(ValueError, match="column 3"):
        net(3, 2, {3: 5})


@both
@pytest.mark.parametrize("opset", [17, None])
def test_the_nets_export_with_a_dynamic_batch(net, opset):
    X, y = coded(200)
    model = TableNet(3, 2, {0: 15}) if net is TableNet else SeqOne(3, 2, {0: 15}, tokens=2)
    train(model, X, y, epochs=1)
    run = exported(model, (torch.tensor(X[:3]),), opset)
    for rows in X, X[:1]:
        np.testing.assert_allclose(run(rows)[0], predict(model, rows), atol=1e-5)


def test_scales_fitted_on_rows_alone_leave_the_targets_to_train():
    X = np.random.default_rng(0).normal(size=(300, 2))
    net, y = TableNet(2, 1, width=16), 2e5 + 1e4 * X[:, 0]
    with pytest.raises(ValueError, match="classes 0 to 1, or floats"):
        net.fit_scales(X, y.astype(int))
    net.fit_scales(X)
    train(net, X, y, epochs=4)
    assert np.abs(predict(net, X)[:, 0] - y).mean() < 3e3


def test_a_fraction_is_no_category_code():
    net = TableNet(1, 1, {0: 3})
    train(net, np.c_[0:60] % 3, np.arange(60) % 3 * 1.5, epochs=1)
    known, fraction, unseen = predict(net, [[1], [1.5], [7]])
    assert known != fraction == unseen
