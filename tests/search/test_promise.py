"""Every path gives the oracle's answer, and the same bits as every other path."""

from unittest import mock

import numpy as np
import pytest

import lookalike as la
from lookalike.search import engine, joining, threads, using_threads
from lookalike.search.finders import direct
from tests.search import oracle, paths
from tests.search.cases import KINDS, case

pytestmark = pytest.mark.filterwarnings("error")

ROWS, QUERIES, KS = [1, 2, 17, 64, 150, 300, 700], [1, 2, 5, 13], [1, 3, 10, 40]
WIDTHS = [1, 2, 3, 7, 16, 31, 33, 64, 65, 130, 270]


def assert_same(result, expected):
    np.testing.assert_array_equal(result[1], expected[1])
    np.testing.assert_array_equal(result[0], expected[0])


def ranked(matrix, k):
    first = np.argsort(matrix, kind="stable")[:, :k]
    return np.take_along_axis(matrix, first, 1), first


@pytest.mark.parametrize(("metric", "p"), oracle.METRICS)
@pytest.mark.parametrize("kind", KINDS)
def test_every_method_gives_the_oracles_answer(metric, p, kind):
    random = np.random.default_rng([*f"{metric} {p} {kind}".encode()])
    for seed in range(3):
        count, width, batch, k = (int(random.choice(x)) for x in (ROWS, WIDTHS, QUERIES, KS))
        (queries, rows), k = case(kind, seed, count, width, batch), min(k, count)
        expected = ranked(la.pairwise_distances(queries, rows, metric, p), k)
        oracle.assert_nearest(expected, queries, rows, metric, p)
        for method in paths.METHODS:
            with paths.forced(method):
                assert_same(la.Index(rows, metric, p).prepare().search(queries, k), expected)


@pytest.mark.parametrize(("metric", "p"), oracle.METRICS)
@pytest.mark.parametrize("kind", KINDS)
def test_a_radius_keeps_the_row_that_lies_on_it(metric, p, kind):
    """No bound has slack to hide behind here: each query's limit is exactly some row's distance."""
    for width in (5, 150):
        queries, rows = case(kind, 1, 300, width, 40)
        matrix = la.pairwise_distances(queries, rows, metric, p)
        radii = np.sort(matrix)[np.arange(40), np.arange(40) ** 2 // 6]
        expected = [
            np.flatnonzero(line <= radius) for line, radius in zip(matrix, radii, strict=True)
        ]
        for method in paths.METHODS[1:]:
            with paths.forced(method):
                found = la.Index(rows, metric, p).prepare().within(queries, radii)[1]
            assert [sorted(some) for some in found] == [list(some) for some in expected]


def test_each_method_is_really_used(method):
    rows = np.random.default_rng(0).standard_normal((300, 8))
    assert la.Index(rows).prepare().plan().startswith(f"{method} for 300 rows")


DTYPES = ["bool", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", ">f4", "longdouble"]


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_is_read_as_float64(dtype):
    random, dtype = np.random.default_rng(0), np.dtype(dtype)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        values = random.integers(limits.min, limits.max, (206, 21), dtype, endpoint=True)
    else:
        values = random.standard_normal((206, 21)) * 10.0 ** random.uniform(-7, 3, (206, 1))
        values = (values > 0 if dtype.kind == "b" else values).astype(dtype)
    queries, rows = values[:6], values[6:]
    expected = la.nearest(queries.astype(float), rows.astype(float), 5)
    oracle.assert_nearest(expected, queries, rows)
    with paths.forced("scan"):
        assert_same(la.nearest(queries, rows, 5), expected)


def test_every_float16_is_read_exactly():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    halves = halves[np.isfinite(halves)][:, None]
    np.testing.assert_array_equal(-la.distance([1.0], halves, "dot"), halves[:, 0].astype(float))


@pytest.mark.parametrize("k", [4, 70])
def test_batches_and_threads_change_nothing(method, k, monkeypatch):
    queries, rows = case("ties", 0, 3000, 20, 150)
    index = la.Index(rows).prepare()
    expected = ranked(la.pairwise_distances(queries, rows), k)
    monkeypatch.setattr(threads, "WORTH_A_THREAD", 1e-9)
    monkeypatch.setattr("lookalike.search.finders.base.STEP_SECONDS", 1e-5)
    for count in (1, 2, 5):
        for size in (1, 7, 150):
            with using_threads(count):
                assert_same(index.search(queries[:size], k), [part[:size] for part in expected])


@pytest.mark.parametrize("kind", ["normal", "duplicates", "far groups"])
def test_the_self_join_leaves_each_row_out(method, kind):
    rows = case(kind, 0, 400, 6, 1)[1]
    oracle.assert_nearest(la.nearest(rows, k=5), rows, rows, usable=~np.eye(400, dtype=bool))


@pytest.mark.parametrize(("metric", "p"), oracle.METRICS)
@pytest.mark.parametrize("kind", KINDS)
def test_comparing_each_pair_once_changes_nothing(metric, p, kind, monkeypatch):
    monkeypatch.setattr(joining, "_BLOCK", 100)
    monkeypatch.setattr("lookalike.search.finders.scan._SEED_ROWS", 64)
    monkeypatch.setattr("lookalike.search.finders.scan._BLOCK_BYTES", 1)
    rows = case(kind, 0, 330, 9, 1)[1]
    matrix = la.pairwise_distances(rows, rows, metric, p)
    np.fill_diagonal(matrix, np.nan)
    radii = np.sort(matrix)[np.arange(330), np.arange(330) % 9]
    with paths.forced("scan"), paths.joined():
        index = la.Index(rows, metric, p)
        for k in (1, 6, 60):
            assert_same(index.search(None, k), ranked(matrix, k))
        found = index.within(None, radii)[1]
    for line, radius, some in zip(matrix, radii, found, strict=True):
        assert some.tolist() == np.argsort(line, kind="stable")[: (line <= radius).sum()].tolist()


def test_a_join_keeps_row_numbers_and_counts_its_progress():
    rows, reports = case("normal", 0, 9000, 200, 1)[1], []
    index = la.Index(rows)
    index.remove(np.flatnonzero(np.arange(9000) % 3))
    with paths.joined() as join:
        distances, numbers = index.search(None, 4, progress=lambda *done: reports.append(done))
    assert join.called
    assert reports[-1] == (3000, 3000)
    expected = la.nearest(rows[::3], rows[::3], 5)
    assert_same((distances, numbers), (expected[0][:, 1:], 3 * expected[1][:, 1:]))


@pytest.mark.parametrize("eps", [1e-8, 0.5, 1e200])
def test_cosine_with_eps(method, eps):
    queries, rows = case("normal", 0, 300, 9, 8)
    rows *= 10.0 ** np.random.default_rng(0).uniform(-12, 2, (300, 1))
    similarities, numbers = la.top_similar(queries, rows, 5, eps=eps)
    oracle.assert_nearest((1 - similarities, numbers), queries, rows, "cosine", eps=eps)


@pytest.mark.parametrize("spread", [1e-7, 1e-3, 1])
def test_haversine(method, spread):
    random = np.random.default_rng(0)
    places = random.uniform([-1.5, -3.1], [1.5, 3.1], (520, 2)) * spread + [0, np.pi]
    places[::2, 1] -= 2 * np.pi * (spread == 1)
    queries, rows = places[:20], places[20:]
    oracle.assert_nearest(la.nearest(queries, rows, 7, "haversine"), queries, rows, "haversine")


def test_very_wide_rows_do_not_overflow_the_integer_sums():
    rows = np.sign(np.random.default_rng(0).standard_normal((20, 2**16))).astype(np.float32)
    rows[:10] = abs(rows[:10])
    rows[:10, :10] -= np.tri(10, dtype=np.float32)
    for metric in ("euclidean", "manhattan", "hamming"):
        with paths.forced("scan"):
            result = la.nearest(rows[:3], rows, 4, metric)
        oracle.assert_nearest(result, rows[:3], rows, metric)


@pytest.mark.parametrize("k", [100, 1000])
@pytest.mark.parametrize("order", ["shuffled", "sorted", "striped"])
def test_large_k(k, order):
    queries, rows = case("normal", 0, 20_000, 40, 30)
    if order == "sorted":
        rows = rows[rows[:, 0].argsort()] * np.linspace(0.1, 2, 20_000)[:, None]
    elif order == "striped":
        rows[(np.arange(20_000) - 1024) // 512 % 16 == 0] *= 0.1
    with paths.forced("scan"):
        assert_same(la.nearest(queries, rows, k), ranked(la.pairwise_distances(queries, rows), k))


@pytest.mark.parametrize("method", ["scan", "clustered scan"])
@pytest.mark.parametrize("count", [1, 2])
def test_a_swamped_screen_hands_over_to_tiles(method, count, monkeypatch):
    """Bits are all 1 apart under Chebyshev, so the screen passes every row."""
    monkeypatch.setattr(threads, "WORTH_A_THREAD", 1e-9)
    random, reports = np.random.default_rng(0), []
    queries, rows = np.split((random.random((6030, 40)) < 0.5) * 1.0, [30])
    rows[::7] = np.where(queries[0], 0.9, 0.1) + 0.01 * random.random((858, 40))
    matrix, where = la.pairwise_distances(queries, rows, "chebyshev"), np.arange(6000) % 7 > 0
    spy = mock.patch.object(engine, "Direct", wraps=engine.Direct)
    with paths.forced(method), using_threads(count), spy as tiles:
        index = la.Index(rows, "chebyshev").prepare()
        for k in (3, 900):
            result = index.search(queries, k, progress=lambda *done: reports.append(done))
            assert_same(result, ranked(matrix, k))
        monkeypatch.setattr("lookalike.search.visiting._quickest", lambda seconds: "as they are")
        assert_same(index.search(queries, 3, where), ranked(np.where(where, matrix, 2), 3))
        np.testing.assert_array_equal(index.within(queries, 1)[1], ranked(matrix, 6000)[1])
    assert tiles.call_count >= 2
    assert reports[-1] == (30, 30)


def test_a_swamped_float32_scan_hands_over_and_still_names_a_nan():
    queries, rows = np.split(1 + 1e-9 * case("normal", 0, 6030, 40, 1)[1], [30])
    queries[::2] -= 50  # so far from the rest that float32 tells no rows apart
    spy = mock.patch.object(direct, "search_directly", wraps=direct.search_directly)
    with paths.forced("float32 scan"), spy as tiles:
        assert_same(la.nearest(queries, rows), ranked(la.pairwise_distances(queries, rows), 10))
        assert tiles.called
        rows[-1, 3] = np.nan
        with pytest.raises(ValueError, match="NaN at row 5999, column 3") as refusal:
            la.nearest(queries, rows)
    assert refusal.value.__suppress_context__


def test_zero_queries_count_as_progress():
    (queries, rows), reports = case("normal", 0, 500, 20, 30), []
    queries[:20] = 0
    with paths.forced("scan"):
        la.top_similar(queries, rows, progress=lambda *done: reports.append(done))
    assert reports[-1] == (30, 30)
