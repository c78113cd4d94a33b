import numpy as np
import polars as pl
import pytest

import lookalike as la
from lookalike.export import onnx_inputs
from lookalike.models.fitting import prepare
from lookalike.models.last_days import find_jumps

START = np.datetime64("2024-01-01", "us")
EFFECTS = {
    "burst": lambda day: 5 * ((day > 96) & (day < 100)),
    "late labels": lambda day: -9 * (day > 92),
    "trend": lambda day: (day - 50) / 25,
    "weekends": lambda day: 2 * (day % 7 > 5),
    "nothing": lambda day: 0,
}


def payments(rows, effect, days=(0, 100), seed=0):
    rng = np.random.default_rng(seed)
    day, x = rng.uniform(*days, rows), rng.normal(size=rows)
    y = x + EFFECTS[effect](day) + rng.logistic(size=rows) > 2
    return pl.DataFrame({"when": START + (day * 86_400).astype("m8[s]"), "x": x, "y": y})


@pytest.mark.parametrize("effect", EFFECTS)
@pytest.mark.parametrize("seed", range(3))
def test_only_a_jump_at_the_end_is_one(effect, seed):
    table = payments(8000, effect, seed=seed).with_columns(pl.col("when").dt.date()).sort("y")
    assert bool(find_jumps(prepare(table, "y")[0])) == (effect in ("burst", "late labels"))


@pytest.mark.parametrize("y", [lambda n: n / 7, lambda n: np.maximum(1000 - n * 9.5, 0)])
def test_an_exact_line_is_no_jump(y):
    table = payments(2000, "nothing").sort("when").with_columns(y=y(np.arange(2000)))
    assert not find_jumps(prepare(table, "y", task="regression")[0])


@pytest.mark.parametrize(("kind", "options"), [("knn", {}), ("net", {"epochs": 8})])
def test_later_rows_do_not_inherit_a_burst(kind, options, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    past, later = payments(2000, "burst"), payments(1000, "burst", (100, 130), seed=1)
    with pytest.warns(UserWarning, match="'y' jumps in the last rows by 'when'"):
        la.fit(past, "y", kind, **options).save(tmp_path / "model")
    model = la.load(tmp_path / "model")
    chances = model.predict_proba(later)
    assert chances[:, 1].mean() == pytest.approx(later["y"].mean(), abs=0.08)
    la.to_onnx(model, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    np.testing.assert_allclose(session.run(None, onnx_inputs(model, later))[1], chances, atol=1e-5)
