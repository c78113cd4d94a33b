import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lookalike as la
from lookalike.export import screens, search
from lookalike.export.formulas import Formula
from lookalike.search.metrics import METRICS as ENGINE
from tests.export.running import exported
from tests.search.oracle import METRICS, assert_nearest

rng = np.random.default_rng(0)


def hard_rows(kind, rng, count, width):
    rows = rng.normal(size=(count, width))
    match kind:
        case "ties":
            return rng.integers(4, size=rows.shape).astype(float)
        case "duplicates":
            return rows[rng.integers(max(count // 30, 1), size=count)]
        case "offset":
            return rows + 1e9
        case "far clusters":
            return rows + 1e7 * rng.integers(2, size=(count, 1))
        case "outliers":
            return rows * np.where(rng.random((count, 1)) < 0.02, 1e150, 1)
        case "lengths":
            return rows * 10.0 ** rng.integers(-3, 4, (count, 1)) * (rng.random((count, 1)) > 0.05)
        case "float32":
            return (rows + 1000).astype(np.float32)
    return rows * {"plain": 1, "tiny": 1e-200, "huge": 1e150}[kind]


KINDS = ["plain", "ties", "duplicates", "offset", "far clusters", "outliers", "lengths"]
KINDS += ["float32", "tiny", "huge"]


@pytest.mark.parametrize(("metric", "p"), METRICS)
def test_every_metric_agrees_with_the_oracle_on_hard_rows(export, metric, p):
    for number, kind in enumerate(KINDS):
        data = hard_rows(kind, np.random.default_rng(number), 1510, [3, 19][number % 2])
        rows, queries = data[:1500], data[1495:]
        run = export(la.Index(rows, metric, p), k=4)
        assert_nearest(run(queries), queries, rows, metric, p)


@settings(max_examples=20)
@given(
    st.sampled_from(KINDS),
    st.sampled_from(["euclidean", "cosine", "dot", "manhattan", "chebyshev", "hamming"]),
    st.integers(1, 300),
    st.integers(1, 40),
    st.integers(0, 999),
)
def test_any_shape_and_k(tmp_path, kind, metric, count, width, seed):
    data = hard_rows(kind, np.random.default_rng(seed), count + 8, width)
    run = exported(tmp_path, la.Index(data[:count], metric), k=seed % count + 1)
    assert_nearest(run(data[-10:]), data[-10:], data[:count], metric)


@pytest.mark.parametrize(
    "metric", ["euclidean", "manhattan", "chebyshev", "hamming", "cosine", "dot"]
)
@pytest.mark.parametrize("width", [3, 13])
def test_ties_among_decimals_go_as_in_the_library_to_the_bit(export, metric, width):
    rows, queries = (rng.integers(5, size=(count, width)) / 10 for count in (2000, 300))
    index = la.Index(rows, metric)
    for found, expected in zip(export(index)(queries), index.search(queries), strict=True):
        np.testing.assert_array_equal(found, expected)


def test_haversine(export):
    places = np.c_[np.arcsin(rng.uniform(-1, 1, 2020)), rng.uniform(-np.pi, np.pi, 2020)]
    rows, queries = np.vstack([places[:2000], places[:50] + 1e-9]), places[np.r_[:20, -20:0]]
    for k in (3, 1800):
        run = export(la.Index(rows, "haversine"), k=k)
        assert_nearest(run(queries), queries, rows, "haversine")


def test_cosine_with_eps(export):
    rows = hard_rows("lengths", rng, 900, 6)
    run = export(la.Index(rows, "cosine", eps=0.1))
    assert_nearest(run(rows[:60]), rows[:60], rows, "cosine", eps=0.1)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "dot", "manhattan", "chebyshev"])
def test_queries_unlike_the_rows(export, metric):
    rows = rng.normal(size=(1500, 4))
    queries = rows[:6] * np.array([0, 1e-310, 1e-30, 1e25, 1e200, 1e305])[:, None]
    assert_nearest(export(la.Index(rows, metric))(queries), queries, rows, metric)


@pytest.mark.parametrize("metric", ["euclidean", "hamming"])
def test_an_index_of_several_parts_keeps_its_row_numbers(export, monkeypatch, metric):
    monkeypatch.setattr(search, "PART_ROWS", 100)
    monkeypatch.setattr(search, "SCORED_CELLS", 64)
    monkeypatch.setattr(screens, "GAP_CELLS", 256)
    index = la.Index(hard_rows("ties", rng, 400, 3), metric)
    index.add(hard_rows("ties", rng, 50, 3))
    index.remove(np.arange(0, 450, 7))
    queries = hard_rows("ties", rng, 40, 3)
    for k in (5, 150):
        np.testing.assert_array_equal(export(index, k=k)(queries), index.search(queries, k))


@pytest.mark.parametrize("opset", [11, 12, 13, 17, 18, 23])
def test_any_opset_and_any_batch(export, opset):
    index = la.Index(hard_rows("ties", rng, 2000, 5).astype(np.float32))
    run = export(index, opset=opset)
    for count in (0, 1, 257, 1001):
        queries = hard_rows("ties", rng, count, 5).astype(np.float32)
        np.testing.assert_array_equal(run(queries), index.search(queries), strict=True)


def test_names_types_and_metadata(export):
    run = export(la.Index(pl.DataFrame({"金额": [1, 2, 4], "b": [0, 0, 1]}), "minkowski", 3))
    assert (run.inputs, run.outputs) == (["queries"], ["distances", "indices"])
    assert run.metadata == {"k": 3, "metric": "minkowski", "p": 3, "columns": ["金额", "b"]}
    assert run.session.get_inputs()[0].shape == ["batch", 2]
    run = export(la.Index([[0.1], [0.2]]), dtype="float32")
    assert run(np.float32([[0.19]]))[1].tolist() == [[1, 0]]


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_query_that_is_not_finite_fails_the_run(export, bad):
    with pytest.raises(Exception, match="queries must be finite"):
        export(la.Index([[0.0, 1], [1, 2]]))(np.array([[0, 0], [bad, 1]]))


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "dot"])
def test_embeddings_are_stored_once(tmp_path, metric):
    rows = rng.normal(size=(2000, 96)).astype(np.float32)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    run = exported(tmp_path, la.Index(rows, metric))
    assert (tmp_path / "model.onnx").stat().st_size < 1.1 * rows.nbytes
    assert_nearest(run(rows[:5]), rows[:5], rows, metric)


@pytest.mark.parametrize("metric", ["euclidean", "dot", "manhattan", "chebyshev"])
def test_without_its_slack_the_screen_loses_neighbours(export, monkeypatch, metric):
    """So the rows of the tests above do come near the bound."""
    data = hard_rows("far clusters", rng, 1520, 3)
    rows, queries = data[:1500], data[1500:]
    assert_nearest(export(la.Index(rows, metric))(queries), queries, rows, metric)
    monkeypatch.setattr(screens, "relative_error", lambda width: 0)
    with pytest.raises(ValueError, match="differs from the library's"):
        export(la.Index(rows, metric))


def test_equal_rows_get_equal_sums_wherever_they_lie(export):
    row, queries = rng.normal(size=(1, 301)), rng.normal(size=(20, 301))
    for metric in ("euclidean", "cosine", "dot"):
        distances, indices = export(la.Index(row.repeat(700, 0), metric), k=40)(queries)
        assert (indices == np.arange(40)).all()
        assert (distances == distances[:, :1]).all()


def test_every_metric_of_the_engine_has_a_formula():
    assert all(hasattr(Formula, name) for name in ENGINE)


def test_float32_needs_no_rescue_at_either_end_of_its_range(export):
    rows = rng.normal(size=(400, 70)) * 10.0 ** rng.choice([-44, -20, 0, 37], (400, 1))
    rows = rows.astype(np.float32)
    for metric in ("euclidean", "cosine", "dot", "manhattan"):
        assert_nearest(export(la.Index(rows, metric))(rows[:20]), rows[:20], rows, metric)
