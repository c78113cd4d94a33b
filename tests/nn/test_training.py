import copy
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from scipy.sparse import csr_array
from sklearn.metrics import log_loss
from torch import nn

from lookalike.nn import TableNet, load_weights, predict, predict_proba, train


def blobs(rows=200, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=rows)
    return (rng.normal(size=(rows, 4)) + 2 * y[:, None] - 1).astype(np.float32), y


def mlp(outputs=2):
    torch.manual_seed(0)
    layers = nn.Linear(4, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Dropout(0.2)
    return nn.Sequential(*layers, nn.Linear(16, outputs))


def table_net():
    torch.manual_seed(0)
    return TableNet(4, members=2, width=8)


def same_weights(a, b):
    pairs = zip(a.state_dict().values(), b.state_dict().values(), strict=True)
    return all(torch.equal(*pair) for pair in pairs)


def accuracy(model, X, y):
    return np.mean(predict_proba(model, X).argmax(1) == y)


@pytest.mark.parametrize(("rows", "batch_size"), [(9, 4), (3, 2), (5, 2), (2, 100)])
def test_batch_norm_never_gets_a_lone_row(rows, batch_size):
    model, sizes = mlp(), []
    model.register_forward_pre_hook(lambda m, x: sizes.append(len(x[0])) if m.training else None)
    train(model, *blobs(rows), epochs=1, batch_size=batch_size)
    assert sum(sizes) == rows
    assert 2 <= min(sizes) <= max(sizes) <= max(batch_size, 3)


FORMS = {
    "tensors, float labels in a column": lambda X, y: (
        torch.tensor(X),
        torch.tensor(y)[:, None] * 1.0,
    ),
    "pandas": lambda X, y: (pd.DataFrame(X), pd.Series(y)),
    "pandas, labels in a frame": lambda X, y: (pd.DataFrame(X), pd.DataFrame(y)),
    "polars": lambda X, y: (pl.DataFrame(X), pl.Series(y == 1)),
    "lists": lambda X, y: (X.tolist(), y.tolist()),
    "float64, reversed strides": lambda X, y: (X[::-1].astype(float)[::-1].copy("F"), y),
    "text labels": lambda X, y: (X, pd.Series(np.array(["fine", "欺诈"])[y])),
    "one-hot labels": lambda X, y: (X, pd.get_dummies(y)),
    "labels -1 and 1": lambda X, y: (X, 2 * y - 1),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_the_data_gives_the_same_model(form):
    expected, model = mlp(), mlp()
    train(expected, *blobs(), epochs=2)
    train(model, *FORMS[form](*blobs()), epochs=2)
    assert same_weights(model, expected)


@pytest.mark.parametrize(
    "make",
    [
        mlp,
        lambda: mlp(1),
        lambda: nn.Sequential(mlp(1), nn.Flatten(0)),
        lambda: nn.Sequential(mlp(1), nn.Sigmoid()),
        lambda: nn.Sequential(mlp(), nn.Softmax(1)),
        lambda: nn.Sequential(mlp(), nn.LogSoftmax(1)),
        lambda: nn.Sequential(nn.LazyLinear(8), nn.LazyLinear(2)),
        lambda: mlp().double(),
    ],
)
def test_any_classifier_learns_and_keeps_its_best_epoch(make):
    model, valid = make(), blobs(seed=1)
    history = train(model, *blobs(), *valid, epochs=6, learning_rate=0.02)
    assert accuracy(model, *valid) > 0.93
    assert history.best == min(history.validation)
    assert history.best == pytest.approx(log_loss(valid[1], predict_proba(model, valid[0])), 1e-3)
    assert not model.training


def test_codes_reach_an_embedding_as_integers():
    codes = np.random.default_rng(0).integers(6, size=(200, 1))
    model = nn.Sequential(nn.Embedding(6, 2, sparse=True), nn.Flatten())
    train(model, codes, codes[:, 0] % 2, learning_rate=0.1, epochs=10)
    assert accuracy(model, codes, codes[:, 0] % 2) == 1


@pytest.mark.parametrize("outputs", [1, 3])
def test_regression_finds_the_least_squares_line(outputs):
    X, _ = blobs()
    slopes = np.random.default_rng(0).normal(size=(4, outputs))
    model = nn.Linear(4, outputs)
    history = train(model, X, (X @ slopes).squeeze(), learning_rate=0.1, weight_decay=0)
    assert history.loss == "mean squared error"
    np.testing.assert_allclose(predict(model, X), X @ slopes, atol=0.05)


def test_the_seed_decides_the_run_and_the_callers_generator_is_untouched():
    a, b, c = mlp(), mlp(), mlp()
    train(a, *blobs(), epochs=2)
    assert torch.equal(torch.get_rng_state(), (mlp(), torch.get_rng_state())[1])
    torch.rand(3)
    train(b, *blobs(), epochs=2)
    train(c, *blobs(), epochs=2, seed=1)
    assert same_weights(a, b)
    assert not same_weights(a, c)


def test_frozen_weights_stay():
    model = mlp()
    before = model[0].weight.requires_grad_(False).clone()
    train(model, *blobs(), epochs=1)
    assert torch.equal(model[0].weight, before)


def test_a_weight_with_a_transposed_layout_takes_the_right_steps():
    plain = nn.Linear(4, 2)
    transposed = copy.deepcopy(plain)
    transposed.weight.data = plain.weight.data.t().contiguous().t()
    for model in plain, transposed:
        train(model, *blobs(), epochs=2)
    torch.testing.assert_close(transposed.weight, plain.weight)


def test_it_stops_when_validation_stops_improving():
    X, y = blobs()
    history = train(mlp(), X, y, X, 1 - y, epochs=100, patience=3)
    assert (history.stopped, len(history)) == ("patience", history.best_epoch + 3)


def test_it_stops_within_an_epoch_when_the_time_is_up():
    steps = []
    options = {"batch_size": 2, "progress": lambda done, total: steps.append(done)}
    history = train(mlp(), *blobs(), time_budget=1e-9, **options)
    assert (history.stopped, len(history), steps) == ("time budget", 1, [1])


@pytest.mark.parametrize("outputs", [1, 2])
def test_balanced_sampling_draws_classes_equally_and_keeps_the_true_odds(outputs):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 1))
    truth = 1 / (1 + np.exp(5 - 1.5 * X[:, 0]))
    y = rng.random(len(X)) < truth
    model, seen = nn.Linear(1, outputs), []
    model.register_forward_pre_hook(lambda m, x: seen.append(x[0]) if m.training else None)
    train(model, X, y, balanced=True, epochs=4, learning_rate=0.1, weight_decay=0)
    assert np.isin(torch.cat(seen), X[y].astype(np.float32)).mean() == pytest.approx(0.5, abs=0.01)
    chances = predict_proba(model, X)[:, 1]
    assert chances.mean() == pytest.approx(y.mean(), rel=0.15)
    assert np.abs(chances - truth).mean() < 0.004


def test_the_log_has_a_timestamped_line_every_n_epochs_and_at_the_end(tmp_path):
    log = tmp_path / "训练.log"
    history = train(mlp(), *blobs(), *blobs(seed=1), epochs=5, log=log, log_every=2)
    line = r"\d{4}-\d\d-\d\dT\S+  epoch (\d)  training (\S+)  validation (\S+)  best (\S+) "
    found = np.array(
        [re.match(line, text).groups() for text in log.read_text().splitlines()], float
    )
    assert found[:, 0].tolist() == [2, 4, 5]
    expected = history.training[-1], history.validation[-1], history.best
    np.testing.assert_allclose(found[-1, 1:], expected, rtol=1e-5)


def test_the_history_plots():
    from matplotlib.figure import Figure

    history = train(mlp(), *blobs(), *blobs(seed=1), epochs=3)
    training, validation, _ = history.plot(Figure().subplots()).lines
    assert list(training.get_ydata()) == history.training
    assert list(validation.get_ydata()) == history.validation


def interrupt_at(step):
    def progress(done, total):
        if done == step:
            raise KeyboardInterrupt

    return progress


@pytest.mark.parametrize("make", [mlp, table_net])
@pytest.mark.parametrize("steps", [[3], [13], [30, 45]])
def test_a_run_resumes_after_ctrl_c_to_the_same_result(make, steps, tmp_path):
    data, options = (*blobs(), *blobs(seed=1)), {"epochs": 5, "balanced": True}
    unbroken, resumed = make(), make()
    expected = train(unbroken, *data, **options)
    options["checkpoint"] = tmp_path / "run"
    for step in steps:
        with pytest.raises(KeyboardInterrupt):
            train(make(), *data, progress=interrupt_at(step), **options)
    history = train(resumed, *data, **options)
    assert same_weights(resumed, unbroken)
    assert (history.training, history.validation) == (expected.training, expected.validation)


KILLED = """
import sys, time, torch
from tests.nn.test_training import blobs, mlp, train

torch.set_num_threads(1)  # as in the test itself: the bits depend on it

def stall(done, total):
    if done == 20:
        print(flush=True)
        time.sleep(60)

train(mlp(), *blobs(), epochs=4, checkpoint=sys.argv[1], progress=stall)
"""


def test_a_killed_run_resumes_to_the_same_result(tmp_path, pytestconfig):
    path = tmp_path / "run"
    command = [sys.executable, "-c", KILLED, path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=pytestconfig.rootpath) as process:
        process.stdout.readline()
        process.kill()
    unbroken, resumed, steps = mlp(), mlp(), []
    train(unbroken, *blobs(), epochs=4)
    train(resumed, *blobs(), epochs=4, checkpoint=path, progress=lambda n, _: steps.append(n))
    assert steps[0] == 13  # the first epoch was not run again
    assert same_weights(resumed, unbroken)


def test_a_finished_run_gives_its_weights_back_and_can_be_extended(tmp_path):
    first, again, path = mlp(), mlp(), tmp_path / "run"
    history = train(first, *blobs(), epochs=2, checkpoint=path)
    assert train(again, *blobs(), epochs=2, checkpoint=path) == history
    assert same_weights(again, first)
    assert train(again, *blobs(), epochs=3, checkpoint=path).training[:2] == history.training


def test_the_checkpoint_of_another_run_is_neither_used_nor_lost(tmp_path):
    path = tmp_path / "run"
    train(mlp(), *blobs(), epochs=1, checkpoint=path)
    before = path.read_bytes()
    with pytest.raises(ValueError, match="other data"):
        train(mlp(), *blobs(seed=1), checkpoint=path)
    with pytest.raises(ValueError, match="other learning_rate"):
        train(mlp(), *blobs(), learning_rate=1, checkpoint=path)
    with pytest.raises(ValueError, match="another model"):
        train(nn.Linear(4, 2), *blobs(), checkpoint=path)
    assert path.read_bytes() == before
    assert len(train(mlp(), *blobs(seed=1), epochs=2, checkpoint=path, resume=False)) == 2


def test_a_file_that_is_no_checkpoint_is_not_overwritten(tmp_path):
    (path := tmp_path / "notes").write_text("mine")
    with pytest.raises(ValueError, match="not a lookalike file"):
        train(mlp(), *blobs(), checkpoint=path)
    assert path.read_text() == "mine"


def test_a_loss_that_turns_nan_stops_the_run_and_the_best_is_kept(tmp_path):
    model, loaded, good, path = mlp(), mlp(), mlp(), tmp_path / "run"
    with pytest.raises(KeyboardInterrupt):
        train(good, *blobs(), progress=interrupt_at(30))

    def poison(done, total):
        if done == 30:
            model[0].weight.data[0, 0] = np.nan

    with pytest.raises(ValueError, match=r"nan in epoch 3: .*learning_rate.* of epoch 2"):
        train(model, *blobs(), checkpoint=path, progress=poison)
    load_weights(loaded, path)
    assert same_weights(model, good)
    assert same_weights(loaded, good)


def test_a_nan_in_the_rows_is_named_as_the_cause():
    (X, y), (bad, _), model = blobs(), blobs(), mlp()
    bad[17, 2] = np.nan
    with pytest.raises(ValueError, match="X holds nan at row 17, column 2"):
        train(model, bad, y)
    assert same_weights(model, mlp())
    with pytest.raises(ValueError, match="X_valid holds nan at row 17, column 2"):
        train(model, X, y, bad, y)


X, Y = blobs(6)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ((X, Y[:5]), {}, "6 rows, and y has 5"),
        ((X[:0], Y[:0]), {}, "0 rows"),
        ((X[0], Y), {}, r"\(rows, columns\)"),
        ((X, Y, X), {}, "both X_valid and y_valid"),
        ((X, Y, X[:, :3], Y), {}, r"X_valid is \(6, 3\)"),
        ((pd.DataFrame(X), Y, pd.DataFrame(X)[[1, 0, 2, 3]], Y), {}, "same order"),
        ((X, Y, X, Y + 1), {}, "y_valid holds 2 at row 0"),
        ((X, np.arange(6) / 2), {}, "6 different labels"),
        ((X, [0, 1, np.nan, 0, 1, 0]), {}, "no label at row 2"),
        ((X, pd.Series(["a", "b", "a", None, "b", "a"])), {}, "no label at row 3"),
        ((X, X), {}, "4 columns, and the module 2 outputs"),
        ((X, X[:, :2]), {"balanced": True}, "needs classes"),
        ((pl.DataFrame({"城市": list("abcdef")}), Y), {}, "'城市'"),
        ((csr_array(X), Y), {}, "must be dense"),
        ((X, Y), {"epochs": 0}, "epochs must be at least 1"),
        ((X, Y), {"batch_size": 2.5}, "whole number"),
        ((X, Y), {"learning_rate": -1}, "learning_rate"),
        ((X, Y), {"time_budget": 0}, "time_budget"),
        ((X, Y), {"task": "ranking"}, "task must be"),
        ((X, Y), {"checkpoint": "absent/run"}, "folder"),
    ],
)
def test_bad_input_is_named(data, options, message):
    with pytest.raises((ValueError, TypeError, OSError), match=message):
        train(mlp(), *data, **options)


def test_a_gpu_is_used_if_there_is_one_and_is_a_clear_error_if_not():
    model = mlp()
    if not torch.cuda.is_available():
        with pytest.raises(ValueError, match="no CUDA GPU"):
            train(model, *blobs(), device="cuda")
        return
    devices = set()
    model.register_forward_pre_hook(lambda m, x: devices.add(x[0].device.type))
    train(model, *blobs(), epochs=1)
    assert (devices, model[0].weight.device.type) == ({"cuda"}, "cpu")
