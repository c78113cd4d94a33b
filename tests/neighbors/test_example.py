import runpy
from pathlib import Path

import pytest


def test_the_example_compares_three_distances_on_two_tasks(tmp_path, monkeypatch, capsys):
    pytest.importorskip("matplotlib").use("Agg")
    monkeypatch.setattr("sys.argv", ["compare_distances.py", str(tmp_path / "curves.png")])
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "compare_distances.py"))
    assert capsys.readouterr().out.count(" k = ") == 6
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")
