import numpy as np
import pytest
from scipy import sparse

import lookalike as la
from tests.search import oracle
from tests.search.cases import case

pytestmark = pytest.mark.filterwarnings("error")


def thinned(kind, width, density):
    random = np.random.default_rng(0)
    return [x * (random.random(x.shape) < density) for x in case(kind, 0, 300, width, 8)]


@pytest.mark.parametrize(("metric", "p"), oracle.METRICS)
@pytest.mark.parametrize("kind", ["normal", "signs", "offset", "outliers", "all scales"])
@pytest.mark.parametrize(("width", "density"), [(20, 0.3), (400, 0.004)])
def test_sparse_rows_give_the_oracles_answer(metric, p, kind, width, density):
    queries, rows = thinned(kind, width, density)
    sparse_queries, sparse_rows = sparse.csr_array(queries), sparse.csc_matrix(rows)
    result = la.nearest(sparse_queries, sparse_rows, 6, metric, p)
    oracle.assert_nearest(result, queries, rows, metric, p)
    exact, allowed = oracle.distances(queries, rows, metric, p)
    oracle.assert_close(
        la.pairwise_distances(sparse_queries, sparse_rows, metric, p), exact, allowed
    )
    oracle.assert_close(la.distance(queries[0], sparse_rows, metric, p), exact[0], allowed[0])


@pytest.mark.parametrize("metric", ["cosine", "euclidean", "manhattan", "dot"])
def test_an_index_of_sparse_rows(metric, tmp_path):
    queries, rows = thinned("normal", 60, 0.1)
    index = la.Index(sparse.coo_array(rows[:200]), metric)
    index.add(rows[200:])
    index.remove([3, 250])
    index.save(tmp_path / "sparse.lookalike")
    usable = ~np.isin(np.arange(300), [3, 250])
    for each in (index, la.load(tmp_path / "sparse.lookalike")):
        distances, numbers = each.search(queries, 5)
        oracle.assert_nearest((distances, numbers), queries, rows, metric, usable=usable)
        within = each.within(queries, distances[:, -1])[1]
        assert [some[:5].tolist() for some in within] == numbers.tolist()
    others = usable & ~np.eye(300, dtype=bool)[usable]
    oracle.assert_nearest(index.search(k=3), rows[usable], rows, metric, usable=others)


def test_sparse_queries_against_dense_rows(method):
    queries, rows = thinned("normal", 20, 0.3)
    oracle.assert_nearest(la.nearest(sparse.csr_array(queries), rows, 3), queries, rows)


def test_rows_too_wide_to_be_made_dense():
    rows = sparse.csr_array(([1, 2, 3, 4], [0, 2**40, 2**40, 7], [0, 2, 3, 4]), (3, 2**41))
    distances, numbers = la.nearest(rows, k=1, metric="manhattan")
    assert (distances.tolist(), numbers.tolist()) == ([[2], [2], [7]], [[1], [0], [0]])
    assert la.pairwise_distances(rows, metric="dot")[0].tolist() == [-5, -6, 0]


def test_repeated_entries_are_added_and_the_input_is_left_alone():
    rows = sparse.csr_array(([1.0, 2.0, 4.0], [1, 0, 1], [0, 3]), (1, 2))
    assert la.distance(rows, [2, 5]).tolist() == [0]
    assert rows.indices.tolist() == [1, 0, 1]


def test_a_bad_entry_is_named():
    with pytest.raises(ValueError, match="NaN at row 2, column 1"):
        la.Index(sparse.csr_array([[1, 0], [0, 0], [0, np.nan]]))
