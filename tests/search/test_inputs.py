import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch

import lookalike as la
from tests.search import oracle

ROWS = np.random.default_rng(0).integers(-50, 50, (40, 3)).astype(np.float32)
QUERIES = ROWS[:4] + 1


def unaligned(values):
    return np.frombuffer(b"\0" + values.astype(float).tobytes(), offset=1).reshape(values.shape)


FORMS = {
    "list": np.ndarray.tolist,
    "fortran": np.asfortranarray,
    "strided": lambda values: values.repeat(2, 0).repeat(2, 1)[::2, ::2],
    "reversed": lambda values: values[::-1, ::-1].copy()[::-1, ::-1],
    "read-only": lambda values: np.broadcast_to(values, values.shape),
    "unaligned": unaligned,
    "objects": lambda values: values.astype(object),
    "masked": np.ma.array,
    "pandas": pd.DataFrame,
    "nullable pandas": lambda values: pd.DataFrame(values).astype("Int64"),
    "polars": lambda values: pl.DataFrame(values, orient="row"),
    "tensor": lambda values: torch.tensor(values, requires_grad=True),
    "bfloat16": lambda values: torch.tensor(values).bfloat16(),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_same_answer(form):
    queries, rows = form(QUERIES), form(ROWS)
    expected = la.nearest(QUERIES, ROWS, 5)
    oracle.assert_nearest(expected, QUERIES, ROWS)
    for result in (la.nearest(queries, rows, 5), la.Index(rows).search(queries, 5)):
        np.testing.assert_array_equal(result, expected)
    matrix = la.pairwise_distances(QUERIES, ROWS)
    np.testing.assert_array_equal(la.pairwise_distances(queries, rows), matrix)
    np.testing.assert_array_equal(la.distance(QUERIES[0], rows), matrix[0])


def test_a_memory_map(tmp_path):
    np.save(tmp_path / "rows.npy", ROWS)
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")
    oracle.assert_nearest(la.nearest(mapped[:3], mapped, 4), ROWS[:3], ROWS)


def test_tensors_come_back_as_tensors():
    queries, rows = torch.tensor(QUERIES), torch.tensor(ROWS)
    results = [
        *la.nearest(queries, rows),
        *la.Index(rows).search(),
        la.Index(ROWS).within(queries, 50)[0][0],
        la.max_similarity(queries, rows),
        la.distance(queries[0], rows[0]),
        la.similarity_matrix(queries),
    ]
    assert all(isinstance(result, torch.Tensor) for result in results)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_are_matched_by_column_name(frame):
    rows, queries = frame({"a": [0, 9], "b": [9, 0]}), frame({"b": [9], "a": [0]})
    assert la.nearest(queries, rows, 1)[1].tolist() == [[0]]
    assert la.Index(rows).search(queries, 1)[1].tolist() == [[0]]
    assert la.pairwise_distances(queries, rows)[0, 0] == 0


def test_inputs_and_indexes_are_independent(method):
    rows, queries = ROWS.astype(float), QUERIES.astype(float)
    index = la.Index(rows, "cosine")
    before = index.search(queries)
    np.testing.assert_array_equal([*rows, *queries], [*ROWS, *QUERIES])
    rows[:] = 1
    np.testing.assert_array_equal(index.search(queries), before)
    assert not index.rows.flags.writeable


@pytest.mark.parametrize("none", [[], np.empty((0, 3))])
def test_no_queries_give_an_empty_result(none):
    distances, numbers = la.nearest(none, ROWS, 4)
    assert (distances.shape, numbers.shape, numbers.dtype) == ((0, 4), (0, 4), np.int64)
    assert la.max_similarity(none, ROWS).shape == (0,)
    assert la.pairwise_distances(none, ROWS).shape == (0, 40)
    assert la.Index(ROWS).within(none, 1) == ([], [])


@pytest.mark.parametrize(("metric", "p"), oracle.METRICS)
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_the_first_bad_value_is_named(metric, p, bad):
    rows = ROWS.copy()
    rows[[17, 30], [2, 0]] = bad
    for call in (
        lambda: la.nearest(QUERIES[0] * 0, rows, 1, metric, p),
        lambda: la.nearest(rows, ROWS, 1, metric, p),
        lambda: la.nearest(rows, None, 40 - 1, metric, p),
        lambda: la.Index(rows, metric, p),
        lambda: la.Index(ROWS, metric, p).add(rows),
        lambda: la.distance(ROWS * 0, rows, metric, p),
        lambda: la.pairwise_distances(ROWS, rows, metric, p),
    ):
        with pytest.raises(ValueError, match="at row 17, column 2"):
            call()


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_bad_value_at_the_end_of_a_large_array(dtype):
    rows = np.full((100_001, 7), np.finfo(dtype).max, dtype)
    la.Index(rows)
    rows[-1, -1] = np.inf
    with pytest.raises(ValueError, match="inf at row 100000, column 6"):
        la.Index(rows)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: la.nearest([1, 2], ROWS), ValueError, "2 columns in queries, 3 in rows"),
        (lambda: la.distance([1, 2], [1, 2, 3]), ValueError, "2 columns in a, 3 in b"),
        (lambda: la.pairwise_distances([[1]], ROWS), ValueError, "3 columns in b, 1 in a"),
        (lambda: la.distance(ROWS, QUERIES), ValueError, "use pairwise_distances"),
        (lambda: la.Index(np.empty((0, 3))), ValueError, "no rows"),
        (lambda: la.Index(np.empty((3, 0))), ValueError, "no columns"),
        (lambda: la.Index([1, 2, 3]), ValueError, "must be 2-D"),
        (lambda: la.Index([[1, 2], [3]]), ValueError, "all of one width"),
        (lambda: la.Index([["a"]]), TypeError, "not text"),
        (lambda: la.Index([[1j]]), TypeError, "not complex"),
        (lambda: la.Index([[1, None]]), ValueError, "NaN at row 0, column 1"),
        (lambda: la.Index(np.ma.masked_equal([[1, 2]], 2)), ValueError, "row 0, column 1"),
        (lambda: la.Index(pd.DataFrame({"城市": ["x"]})), TypeError, "column '城市'"),
        (lambda: la.Index(pl.DataFrame({"a": [1, None]})), ValueError, "row 1, column 0"),
        (lambda: la.nearest(ROWS, k=40), ValueError, "k is 40, but only 39 other rows"),
        (lambda: la.nearest(ROWS, k=0), ValueError, "at least 1"),
        (lambda: la.nearest(ROWS, k=2.5), TypeError, "whole number"),
        (lambda: la.nearest(ROWS, metric="euclidian"), ValueError, "unknown metric 'euclidian'"),
        (lambda: la.nearest(ROWS, p=3), ValueError, 'goes with metric="minkowski"'),
        (lambda: la.nearest(ROWS, metric="minkowski", p=0), ValueError, "above 0"),
        (lambda: la.nearest(ROWS, metric="minkowski", p=np.nan), ValueError, "above 0"),
        (lambda: la.nearest(ROWS, metric="haversine"), ValueError, "2 columns"),
        (lambda: la.similarity(ROWS, ROWS, eps=-1), ValueError, "eps must be"),
        (lambda: la.Index(np.broadcast_to(0, (1, 2**24 + 1))), ValueError, "the limit is"),
        (lambda: la.pairwise_distances(np.zeros((70_000, 1))), ValueError, "the limit is"),
        (lambda: la.nearest(np.zeros((70_000, 1)), k=69_000), ValueError, "the limit is"),
        (lambda: la.set_threads(0), ValueError, "at least 1"),
    ],
)
def test_mistakes_are_named(call, error, words):
    with pytest.raises(error, match=words):
        call()


@pytest.mark.parametrize(
    ("spelling", "p", "name"),
    [
        ("L2", None, "euclidean"),
        ("cityblock", None, "manhattan"),
        ("infinity", None, "chebyshev"),
        ("minkowski", None, "euclidean"),
        ("minkowski", 1, "manhattan"),
        ("p", np.inf, "chebyshev"),
        ("euclidean", 2, "euclidean"),
    ],
)
def test_other_spellings(spelling, p, name):
    assert la.Index(ROWS, spelling, p).metric == name


def test_importing_loads_nothing_heavy():
    code = (
        "import sys, lookalike; print({'numba', 'sklearn', 'polars', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
