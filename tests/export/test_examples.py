import runpy
import sys
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.payments import TARGET, payments

EXAMPLES = Path(__file__).parents[2] / "examples"


def run_example(monkeypatch, name, *arguments):
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    runpy.run_path(str(EXAMPLES / name), run_name="__main__")


def test_embeddings(tmp_path, monkeypatch, capsys):
    np.save(tmp_path / "rows.npy", np.random.default_rng(0).normal(size=(500, 24)))
    output = tmp_path / "rows.onnx"
    run_example(monkeypatch, "embeddings_to_onnx.py", tmp_path / "rows.npy", "-o", output)
    assert "finds the same rows" in capsys.readouterr().out
    assert output.exists()


def test_payments(tmp_path, monkeypatch, capsys):
    table = payments(100_000).filter((pl.col(TARGET) == 1) | (pl.int_range(pl.len()) % 100 == 0))
    text = table.write_csv(datetime_format="%Y/%m/%d %H:%M").replace("_duplicated_0", "")
    (tmp_path / "payments.csv").write_text(text)
    folder = tmp_path / "out"
    run_example(monkeypatch, "payments_to_onnx.py", tmp_path / "payments.csv", "-o", folder)
    assert "gives the same answers" in capsys.readouterr().out
    written = {file.name for file in folder.iterdir()}
    assert written == {"report.html", "rules.sql", "scores.xlsx", "model.onnx"}
