"""Inputs on which the usual tools go wrong, and the worked examples."""

import multiprocessing
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lookalike as la
from lookalike.search import segment
from tests.search import paths

X = np.array(
    [
        (0.3745, 0.9507, 0.7320),
        (0.5987, 0.1560, 0.1560),
        (0.0581, 0.8662, 0.6011),
        (0.7081, 0.0206, 0.9699),
        (0.8324, 0.2123, 0.1818),
        (0.1834, 0.3042, 0.5248),
        (0.4319, 0.2912, 0.6119),
    ]
)


def test_worked_examples():
    a, b = (1, 2, 3), (4, 5, 6)
    assert la.distance(a, b) == 27**0.5
    assert la.distance(a, b, "manhattan") == 9
    assert la.similarity([a], [a, b]) == pytest.approx([1, 0.9746], abs=5e-5)
    assert la.max_similarity([a, b], [(7, 8, 9), a]) == pytest.approx([1, 0.9982], abs=5e-5)
    similarities, rows = la.top_similar(X[:2], X[2:], k=2)
    np.testing.assert_allclose(similarities, [[0.9684, 0.9316], [0.9992, 0.7791]], atol=5e-5)
    assert rows.tolist() == [[0, 3], [2, 4]]


@pytest.mark.parametrize("copies", [1, 2000])
def test_large_float32_values_that_differ_a_little(method, copies):
    rows, queries = np.zeros((3, 128), np.float32), np.zeros((copies, 128), np.float32)
    rows[:, 0], queries[:, 0] = [30003, 30002, 30001], 30000
    distances, numbers = la.nearest(queries, rows, 3)
    assert (distances == [1, 2, 3]).all()
    assert (numbers == [2, 1, 0]).all()


def test_timestamps(method):
    rows, query = np.zeros((100, 16)), np.zeros(16)
    rows[:, 0], query[0] = 1.7e9 + np.arange(100, 0, -1), 1.7e9
    distances, numbers = la.nearest(query, rows, 3)
    assert (distances.tolist(), numbers.tolist()) == ([[1, 2, 3]], [[99, 98, 97]])


def test_a_high_power_does_not_overflow(method):
    distances, numbers = la.nearest([0, 0], [(3000, 0), (2000, 0)], 2, "minkowski", 100)
    assert (distances.tolist(), numbers.tolist()) == ([[2000, 3000]], [[1, 0]])


def test_ties_go_by_row_number(method):
    assert la.nearest([0], [[1], [-1]] * 20, 3)[1].tolist() == [[0, 1, 2]]


def test_a_row_does_not_find_itself(method):
    assert la.nearest([[2], [2], [7]], k=1)[1].tolist() == [[1], [0], [0]]


def test_unsigned_values_do_not_wrap():
    assert la.distance(np.uint8([10]), np.uint8([26])) == 16


@pytest.mark.parametrize("scale", [np.float32(1e-10), np.float32(1e19), 1e-310, 1e300])
def test_cosine_does_not_depend_on_length(scale):
    vector = np.array([3, 4], type(scale)) * scale
    assert la.similarity(vector, [3, 4]) == pytest.approx(1, abs=1e-12)


def test_cosine_is_never_above_one():
    assert la.similarity(np.float32([2, 3]), np.float32([2, 3])) == 1
    rows = np.random.default_rng(0).standard_normal((500, 5))
    assert la.similarity(rows, 3 * rows).max() == 1
    assert la.similarity(rows, -3 * rows).min() == -1


def test_a_zero_vector_has_no_similarity(method):
    similarities, numbers = la.top_similar([[0, 0], [-1, 0]], [[1, 0], [0, 0], [1, 1]], 2)
    assert similarities[0].tolist() == [0, 0]
    assert numbers.tolist() == [[0, 1], [1, 2]]


def test_too_few_rows_and_nan_are_errors():
    with pytest.raises(ValueError, match="k is 3, but only 2 rows"):
        la.nearest([0], [[1], [2]], 3)
    with pytest.raises(ValueError, match="NaN at row 0, column 0"):
        la.nearest([np.nan], [[1], [2]], 1)


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_no_matrix_is_held():
    rows = np.random.default_rng(0).standard_normal((40_000, 32), np.float32)
    la.top_similar(rows[:500], rows)
    assert peak_bytes(lambda: la.top_similar(rows, rows)) < 40_000 * 160 + 30e6


def test_a_join_does_not_hold_every_tie():
    rows = np.random.default_rng(0).random((4000, 40)) < 0.5  # every pair is 1 apart
    with paths.forced("scan"), paths.joined() as join:
        index = la.Index(rows, "chebyshev")
        index.prepare().search(None)
        assert peak_bytes(index.search) < 50e6
    assert join.called


def test_dot_with_a_query_whose_length_overflows(method):
    random = np.random.default_rng(0)
    centres = random.standard_normal((20, 64))
    rows = (centres[random.integers(20, size=600)] + random.standard_normal((600, 64))) * 1e-10
    queries = np.sign(random.standard_normal((20, 64))) * 1.7e308
    expected = la.pairwise_distances(queries, rows, "dot").argsort(kind="stable")[:, :5]
    np.testing.assert_array_equal(la.Index(rows, "dot").prepare().search(queries, 5)[1], expected)


def test_an_index_keeps_one_copy_and_about_a_byte_a_value():
    rows, kept = np.random.default_rng(0).standard_normal((50_000, 64), np.float32), []
    la.Index(rows)
    tracemalloc.start()
    kept.append(la.Index(rows))
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert rows.nbytes + rows.size < held < rows.nbytes + rows.size + 24 * len(rows)


@pytest.mark.parametrize("width", [3, 64])
def test_equal_rows_are_scored_once(width):
    rows = np.eye(3, width, dtype=np.float32)[np.arange(300_000) % 3]
    index = la.Index(rows)
    assert "for 3 rows" in index.plan()
    assert index.search(rows[1], 4)[1].tolist() == [[1, 4, 7, 10]]
    assert index.search(k=2)[1][:4].tolist() == [[3, 6], [4, 7], [5, 8], [0, 6]]


def _large_search(_=None):
    rows = np.random.default_rng(0).standard_normal((20_000, 40))
    return la.nearest(rows[:300], rows, 3)[1].tolist()


def test_two_threads_search_at_once():
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(_large_search, range(4))) == [_large_search()] * 4


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_search_a_fork_and_a_search():
    expected = _large_search()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(_large_search).get(120) == expected


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_search_and_a_fork_while_another_thread_prepares(monkeypatch):
    random = np.random.default_rng(0)
    centres = 9 * random.standard_normal((50, 40))
    rows = centres.repeat(400, 0) + random.standard_normal((20_000, 40))
    index, prepare = la.Index(rows), segment.prepare
    started, go_on = threading.Event(), threading.Event()

    def stalled(*arguments):
        monkeypatch.setattr(segment, "prepare", prepare)
        started.set()
        assert go_on.wait(120)
        return prepare(*arguments)

    monkeypatch.setattr(segment, "prepare", stalled)
    with ThreadPoolExecutor(1) as pool:
        preparing = pool.submit(index.prepare)
        assert started.wait(120)
        child = multiprocessing.get_context("fork").Process(target=index.prepare, daemon=True)
        child.start()
        child.join(60)
        found = index.search(rows[:3], 1)[1].tolist()
        go_on.set()
    assert (child.exitcode, found) == (0, [[0], [1], [2]])
    assert preparing.result().plan().startswith("clustered scan")
