import subprocess
import sys

import numpy as np
import onnx
import pytest

import lookalike as la
from lookalike.export import files, formulas, search
from lookalike.neighbors import KNeighborsClassifier
from tests.cli.running import run
from tests.export.running import Running
from tests.models.loans import fitted, loans

ROWS = np.random.default_rng(0).normal(size=(500, 4))


def all_nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g)


@pytest.mark.parametrize(("options", "opset", "ir"), [({}, 17, 8), ({"opset": 21}, 21, 10)])
def test_the_opset_and_ir_version_are_set_whatever_onnx_is_installed(tmp_path, options, opset, ir):
    path = la.to_onnx(fitted("late"), tmp_path / "model.onnx", **options).path
    model = onnx.load(path)
    onnx.checker.check_model(model, full_check=True)
    assert model.ir_version == ir
    assert {one.domain: one.version for one in model.opset_import} == {"": opset, "ai.onnx.ml": 2}
    assert all(onnx.defs.has(node.op_type, node.domain) for node in all_nodes(model.graph))
    assert Running(path).outputs[0] == "prediction"


def test_another_runtime_gives_the_same_answers(tmp_path):
    """ONNX's reference evaluator, so the graph leans on no habit of onnxruntime."""
    from onnx.reference import ReferenceEvaluator

    rows = ROWS.round()
    index = la.Index(rows)
    evaluator = ReferenceEvaluator(str(la.to_onnx(index, tmp_path / "index.onnx", k=3).path))
    np.testing.assert_array_equal(
        evaluator.run(None, {"queries": rows[:9]}), index.search(rows[:9], 3)
    )


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (la.Index(ROWS), {"opset": 10}, "opset is a number from 11"),
        (la.Index(ROWS), {"k": 501}, "only 500 rows"),
        (la.Index(ROWS), {"dtype": "int8"}, "float32 or float64"),
        (la.Index(ROWS), {"example": ROWS[:, :3]}, "widths differ"),
        (la.Index(ROWS), {"example": ROWS * np.nan}, "NaN"),
        (KNeighborsClassifier().fit(ROWS, ROWS[:, 0] > 0), {"k": 3}, "k cannot be set"),
        (KNeighborsClassifier().fit(ROWS, ROWS[:, 0] > 0), {"opset": 15}, "needs opset 16"),
    ],
)
def test_mistakes_are_named(tmp_path, model, options, message):
    with pytest.raises(ValueError, match=message):
        la.to_onnx(model, tmp_path / "model.onnx", **options)
    assert not list(tmp_path.iterdir())


def test_a_mismatch_leaves_the_earlier_export_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MOST_INLINE_BYTES", 0)
    path = la.to_onnx(la.Index(ROWS), tmp_path / "index.onnx").path
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    monkeypatch.setattr(formulas.Formula, "euclidean", formulas.Formula.manhattan)
    with pytest.raises(ValueError, match="'distances' differs from the library's"):
        la.to_onnx(la.Index(ROWS), path)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_equal_rows_out_of_order_are_a_mismatch(tmp_path, monkeypatch):
    original = search.Search.nearest

    def twins_swapped(self, queries, k):
        distances, places = original(self, queries, k)
        return distances, (places + len(ROWS)) % len(self)

    monkeypatch.setattr(search.Search, "nearest", twins_swapped)
    with pytest.raises(ValueError, match="'indices' differs"):
        la.to_onnx(la.Index(np.vstack([ROWS, ROWS])), tmp_path / "index.onnx")


def test_a_large_index_keeps_its_rows_in_a_second_file(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MOST_INLINE_BYTES", 10_000)
    path, own = tmp_path / "索引[1].onnx", tmp_path / "索引[1].onnx.mine.data"
    own.touch()
    for index in (la.Index(ROWS), la.Index(ROWS + 1)):
        written = la.to_onnx(index, path)
        assert set(tmp_path.iterdir()) == {path, own, written.data}
        assert written.data.stat().st_size > ROWS.nbytes
        np.testing.assert_array_equal(Running(path)(ROWS), index.search(ROWS))
    la.to_onnx(la.Index(ROWS[:20]), path)
    assert set(tmp_path.iterdir()) == {path, own}


def test_a_renamed_export_keeps_its_data_and_a_private_one_stays_so(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MOST_INLINE_BYTES", 0)
    index, path = la.Index(ROWS), tmp_path / "index.onnx"
    kept = la.to_onnx(index, path).path.rename(tmp_path / "last week.onnx")
    path.touch(0o600)
    assert la.to_onnx(index, path).data.stat().st_mode == path.stat().st_mode
    np.testing.assert_array_equal(Running(kept)(ROWS), index.search(ROWS))


def test_only_torch_modules_and_nets_need_torch(tmp_path):
    fitted("late").save(tmp_path / "late.model")
    script = (
        "import sys, lookalike as la; la.to_onnx(la.load('late.model'), 'late.onnx');"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert (tmp_path / "late.onnx").exists()


def test_the_command(tmp_path):
    model, table, output = (tmp_path / name for name in ("late.model", "new.csv", "late.onnx"))
    fitted("late").save(model)
    la.write_table(loans(50, seed=3), table)
    result = run("export", model, "-o", output, "--threshold", 0.2, "-k", 2, "--example", table)
    assert result.code == 0
    assert "收入: float64 (batch,)" in result.out
    assert "indices: int64 (batch, 2)" in result.out
    assert Running(output).metadata["threshold"] == 0.2
    assert "is an input" in run("export", model, "-o", model).err
    assert "not a lookalike file" in run("export", table, "-o", output).err


def test_the_command_takes_an_index(tmp_path):
    rows, index, output = (tmp_path / f"rows.{suffix}" for suffix in ("npy", "index", "onnx"))
    np.save(rows, ROWS)
    assert run("index", rows, "-o", index).code == 0
    assert run("export", index, "-o", output, "--example", rows).code == 0
    np.testing.assert_array_equal(Running(output)(ROWS)[1], la.nearest(ROWS, ROWS)[1])


def test_no_loop_stacks_text(tmp_path):
    """That corrupts the heap of onnxruntime 1.22 to 1.26."""
    graph = onnx.load(la.to_onnx(fitted("late"), tmp_path / "model.onnx").path).graph
    bodies = [node.attribute[0].g for node in all_nodes(graph) if node.op_type == "Loop"]
    stacked = {out.type.tensor_type.elem_type for body in bodies for out in body.output}
    assert graph.output[0].type.tensor_type.elem_type == onnx.TensorProto.STRING
    assert stacked
    assert onnx.TensorProto.STRING not in stacked
