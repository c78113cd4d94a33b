import _thread
import copy
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lookalike as la
from lookalike.search import collectors, using_threads, visiting
from tests.search import oracle, paths
from tests.search.cases import case


@pytest.mark.parametrize("kind", ["normal", "duplicates"])
@pytest.mark.parametrize("share", [0.02, 0.5, 1])
@pytest.mark.parametrize("way", ["as they are", "afresh", "narrowed"])
def test_masks(method, kind, share, way, monkeypatch):
    queries, rows = case(kind, 0, 900, 12, 9)
    index, where = la.Index(rows).prepare(), np.random.default_rng(0).random(900) < share
    monkeypatch.setattr(visiting, "_SUBSET_BYTES", 20_000)
    monkeypatch.setattr(visiting, "_quickest", lambda seconds: way)
    oracle.assert_nearest(index.search(queries, 5, where), queries, rows, usable=where)
    others = where & ~np.eye(900, dtype=bool)
    oracle.assert_nearest(index.search(None, 3, where), rows, rows, usable=others)


@pytest.mark.parametrize("metric", ["euclidean", "dot", "manhattan", "hamming"])
def test_narrowed_codes_under_every_kind_of_screen(method, metric, monkeypatch):
    queries, rows = case("ties", 0, 700, 150, 9)
    index, where = la.Index(rows, metric).prepare(), np.arange(700) % 7 < 3
    monkeypatch.setattr(visiting, "_quickest", lambda seconds: "narrowed")
    oracle.assert_nearest(index.search(queries, 5, where), queries, rows, metric, usable=where)


@pytest.mark.parametrize(("metric", "tie"), [("cosine", 1), ("dot", 0)])
def test_a_zero_query_finds_the_first_rows(method, metric, tie):
    queries, rows = case("normal", 0, 900, 12, 4)
    queries[2] = rows[1] = 0
    index = la.Index(rows[:800], metric).prepare()
    index.add(rows[800:])
    index.remove([0])
    where = (np.arange(900) < 3) | (np.arange(900) > 797)
    distances, numbers = index.search(queries, 5, where)
    assert (distances[2].tolist(), numbers[2].tolist()) == ([tie] * 5, [1, 2, 798, 799, 800])
    where[0] = False
    oracle.assert_nearest((distances, numbers), queries, rows, metric, usable=where)
    assert index.search(None, 3)[1][0].tolist() == [2, 3, 4]


def test_bad_masks_are_named():
    index = la.Index(np.eye(4))
    with pytest.raises(ValueError, match="k is 2, but only 1 row"):
        index.search(np.eye(4), 2, [True, False, False, False])
    with pytest.raises(ValueError, match="each of the 4 row numbers"):
        index.search(np.eye(4), 1, [True])
    with pytest.raises(TypeError, match="boolean mask"):
        index.search(np.eye(4), 1, [0, 1, 2, 3])


@pytest.mark.parametrize("kind", ["ties", "duplicates"])
def test_within(method, kind, monkeypatch):
    monkeypatch.setattr(collectors.Within, "_LEAST_ROOM", 50)
    queries, rows = case(kind, 0, 500, 5, 30)
    where = np.arange(500) % 3 > 0
    matrix = la.pairwise_distances(queries, rows)
    distances, numbers = la.Index(rows).prepare().within(queries, 2, where)
    assert sum(map(len, numbers)) > 50
    for line, found, at in zip(matrix, distances, numbers, strict=True):
        expected = sorted((line[row], row) for row in np.flatnonzero(where & (line <= 2)))
        assert list(zip(found, at, strict=True)) == expected


def test_within_among_the_rows_themselves():
    index = la.Index([[0], [0], [1], [5]])
    assert [some.tolist() for some in index.within(None, 1)[1]] == [[1, 2], [0, 2], [0, 1], []]
    assert index.within([0], np.inf)[1][0].tolist() == [0, 1, 2, 3]
    with pytest.raises(ValueError, match="radius must be a number from 0"):
        index.within([0], -1)


@settings(max_examples=12)
@given(
    seed=st.integers(0, 99),
    metric=st.sampled_from(["euclidean", "manhattan", "dot"]),
    method=st.sampled_from(paths.METHODS),
    steps=st.lists(st.sampled_from([-200, -30, -1, 1, 20, 300]), min_size=3, max_size=8),
)
def test_adding_and_removing(seed, metric, method, steps):
    random = np.random.default_rng(seed)
    rows, alive = random.standard_normal((300, 6)).astype(np.float32), np.ones(300, bool)
    with paths.forced(method):
        index = la.Index(rows, metric)
        for step in steps:
            if step > 0:
                new = random.standard_normal((step, 6)) + random.choice([0, 1e7])
                assert index.add(new).tolist() == list(range(len(rows), len(rows) + step))
                rows, alive = np.vstack([rows, new]), np.append(alive, [True] * step)
            else:
                gone = random.permutation(np.flatnonzero(alive))[5:][:-step]
                index.remove(gone)
                alive[gone] = False
            assert index.row_numbers.tolist() == np.flatnonzero(alive).tolist()
            queries = rows[random.integers(len(rows), size=8)] + 0.1
            oracle.assert_nearest(index.search(queries, 4), queries, rows, metric, usable=alive)
        others = alive & ~np.eye(len(rows), dtype=bool)[alive]
        oracle.assert_nearest(index.search(k=2), rows[alive], rows, metric, usable=others)


def test_adding_a_few_rows_leaves_the_many_alone():
    rows = np.random.default_rng(0).standard_normal((20_000, 40), np.float32)
    index = la.Index(rows)
    finders = index._contents.parts[0].segment.prepared.finders
    for row in rows[:300]:
        index.add(row)
    assert index._contents.parts[0].segment.prepared.finders is finders
    assert len(index._contents.parts) <= 6


def test_a_bad_removal_removes_nothing():
    index = la.Index(np.eye(4))
    index.remove(1)
    for numbers in ([0, 1], [0, 4], [0, -1]):
        with pytest.raises(ValueError, match=f"row {numbers[1]} is not in the index"):
            index.remove(numbers)
    assert (len(index), 0 in index, 1 in index) == (3, True, False)


def test_an_emptied_index_fills_again_with_new_numbers():
    index = la.Index(np.eye(2))
    index.remove([0, 1])
    with pytest.raises(ValueError, match="only 0 rows"):
        index.search([0, 0], 1)
    assert index.add([5, 5]).tolist() == [2]
    assert index.search([0, 0], 1)[1].tolist() == [[2]]


def test_searches_see_whole_changes_only():
    rows = np.random.default_rng(0).standard_normal((5000, 20)) + 10
    index, stop = la.Index(rows), threading.Event()

    def search():
        seen = set()
        while not stop.is_set() or not seen:
            seen.add(int((index.search(np.zeros(20), 8)[0] == 0).sum()))
        return seen

    with ThreadPoolExecutor(3) as pool:
        searches = [pool.submit(search) for _ in range(3)]
        for _ in range(40):
            index.remove(index.add(np.zeros((5, 20))))
        stop.set()
    assert set.union(*(future.result() for future in searches)) <= {0, 5}


@pytest.mark.parametrize("again", [copy.deepcopy, lambda index: pickle.loads(pickle.dumps(index))])
def test_copies(method, again):
    queries, rows = case("normal", 0, 300, 10, 5)
    index = la.Index(rows).prepare()
    other = again(index)
    index.remove(range(200))
    oracle.assert_nearest(other.search(queries), queries, rows)


def test_progress_reaches_the_total(method):
    queries, rows = case("far groups", 0, 2000, 10, 100)
    seen = []
    la.nearest(queries, rows, progress=lambda done, total: seen.append((done, total)))
    assert seen == sorted(seen)
    assert seen[-1] == (100, 100)


@pytest.mark.parametrize("count", [1, 2])
def test_ctrl_c_stops_a_long_search(count):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    rows = np.random.default_rng(0).standard_normal((60_000, 64), np.float32)
    index, seen = la.Index(rows), []

    def interrupt(done, total):
        seen.append(done)
        _thread.interrupt_main()

    with using_threads(count), pytest.raises(KeyboardInterrupt):
        index.search(rows, progress=interrupt)
    assert seen[-1] < 6000
    assert index.search(rows[:1], 1)[1].tolist() == [[0]]
