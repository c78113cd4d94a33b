from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.special import expit, softmax
from torch import nn

from lookalike.nn import SeqOne, TableNet, predict, predict_proba, prediction, train
from tests.nn.test_training import blobs, mlp, same_weights


@pytest.mark.parametrize("make", [mlp, lambda: mlp(1), lambda: TableNet(4, 3), lambda: SeqOne(4)])
def test_probabilities_are_true_and_the_same_at_every_batch_size(make):
    model, (X, y) = make(), blobs(60)
    train(model, X, y, epochs=1)
    model.train()
    expected = predict_proba(model, X)
    assert expected.shape == (60, getattr(model, "out_features", 2))
    assert ((expected >= 0) & (expected <= 1)).all()
    np.testing.assert_allclose(expected.sum(1), 1, atol=1e-12)
    np.testing.assert_array_equal(predict_proba(model, X), expected)
    for batch_size in 0, 1, 7:
        np.testing.assert_allclose(predict_proba(model, X, None, batch_size), expected, atol=1e-6)
    assert all(module.training for module in model.modules())
    assert predict_proba(model, X[:0]).shape == (0, expected.shape[1])


def test_logits_get_one_softmax_or_sigmoid_and_no_more():
    logits = np.array([[0.5, 0.5], [1000, -1000], [-3, 2]])
    for model in nn.Identity(), nn.Softmax(1), nn.LogSoftmax(1):
        np.testing.assert_allclose(predict_proba(model, logits), softmax(logits, 1), atol=1e-12)
    for model in nn.Identity(), nn.Sigmoid():
        found = predict_proba(model, logits[:, :1])
        np.testing.assert_allclose(found, expit(logits[:, :1] * [-1, 1]), atol=1e-12)


@pytest.mark.parametrize(
    "end",
    [
        lambda x: x.softmax(1)[:, 1],
        lambda x: x.diff().sigmoid_(),
        lambda x: torch.special.expit(x.diff()).squeeze(),
    ],
)
def test_a_probability_is_known_however_it_was_made(end):
    model, logits = nn.Module(), np.array([[0.5, 0.1], [-3, 2]])
    model.forward = end
    np.testing.assert_allclose(predict_proba(model, logits), softmax(logits, 1))


def test_bfloat16_outputs_come_as_float32():
    assert predict(nn.Linear(4, 1).bfloat16(), blobs()[0]).dtype == np.float32


def test_a_tensor_gives_a_tensor():
    found = predict_proba(mlp(), torch.zeros(3, 4, requires_grad=True))
    assert isinstance(found, torch.Tensor)
    assert not found.requires_grad


class Outer(nn.Module):
    """Makes a tensor of rows × width × width, inside no submodule."""

    def __init__(self):
        super().__init__()
        self.batches = []

    def forward(self, rows):
        self.batches.append(len(rows))
        return (rows[:, None] * rows[:, :, None]).sum(1)[:, :2]


@pytest.mark.parametrize("width", [2, 30, 150])
def test_memory_is_bounded_whatever_the_width(width):
    model, X = Outer(), np.ones((2000, width), np.float32)
    predict_proba(model, X)
    assert sum(model.batches) == len(X)
    room = prediction.CPU_BYTES // (4 * width**2)
    assert min(room / 2, 1000) < max(model.batches) <= room


@pytest.mark.parametrize("net", [TableNet, SeqOne])
@pytest.mark.parametrize("width", [7, 2000])
def test_the_nets_batches_fit_the_bound(net, width):
    model, sizes = net(width), []
    model.columns.register_forward_hook(lambda m, x, embedded: sizes.append(embedded.nbytes))
    predict_proba(model, np.ones((70_000 // width, width)))
    assert max(sizes) <= prediction.CPU_BYTES


@pytest.mark.parametrize(("batch_size", "batches"), [(0, [30]), (12, [12, 12, 6])])
def test_batch_size_is_obeyed(batch_size, batches):
    predict_proba(model := Outer(), np.ones((30, 2)), batch_size=batch_size)
    assert model.batches == batches


@pytest.mark.parametrize("name", ["best.pt", "model.pkl", "weights", "w.safetensors", "old.bin"])
def test_weights_come_from_a_state_dict_of_any_name_and_serve_for_one_call(name, tmp_path):
    trained, fresh, (X, y) = mlp(), mlp(), blobs()
    train(trained, X, y, epochs=1)
    with (tmp_path / name).open("wb") as file:
        torch.save(trained.state_dict(), file, _use_new_zipfile_serialization=name != "old.bin")
    found = predict_proba(fresh, X, tmp_path / name)
    np.testing.assert_array_equal(found, predict_proba(trained, X))
    assert same_weights(fresh, mlp())


@pytest.mark.parametrize("net", [TableNet, SeqOne])
def test_a_checkpoint_carries_a_nets_scales(net, tmp_path):
    trained, (X, y) = net(4), blobs()
    train(trained, X * 1e6, y, epochs=1, checkpoint=tmp_path / "run")
    found = predict_proba(net(4), X * 1e6, weights=str(tmp_path / "run"))
    np.testing.assert_array_equal(found, predict_proba(trained, X * 1e6))


def test_a_checkpoint_of_the_first_version_loads_without_torchs_own_format():
    path = Path(__file__).with_name("checkpoint-1.lookalike")
    assert all(a.dtype != object for a in np.load(path).values() if isinstance(a, np.ndarray))
    X, y = blobs()
    assert np.mean(predict_proba(mlp(), X, path).argmax(1) == y) > 0.95


class Toucher:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_weights_never_run_code(tmp_path):
    for payload in {"0.weight": Toucher(tmp_path / "ran")}, mlp(), torch.ones(3):
        torch.save(payload, tmp_path / "weights.pt")
        with pytest.raises(ValueError, match="neither a checkpoint nor a state dict"):
            predict_proba(mlp(), blobs()[0], tmp_path / "weights.pt")
    assert not (tmp_path / "ran").exists()


def test_mistakes_are_named():
    X, _ = blobs()
    with pytest.raises(ValueError, match=r"'4.weight' is \(3, 16\) in them and \(2, 16\)"):
        predict_proba(mlp(), X, mlp(3).state_dict())
    with pytest.raises(FileNotFoundError):
        predict_proba(mlp(), X, "absent.pt")
    with pytest.raises(ValueError, match="batch_size"):
        predict_proba(mlp(), X, batch_size=-1)
    train(regressor := TableNet(4, 1), X, X[:, 0], epochs=1)
    for model, weights in (regressor, None), (TableNet(4, 1), regressor.state_dict()):
        with pytest.raises(ValueError, match="use `predict`"):
            predict_proba(model, X, weights)
    X[150, 3] = np.nan
    with pytest.raises(ValueError, match="X holds nan at row 150, column 3"):
        predict(mlp(), X)
