import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances

import lookalike as la
from tests.search import oracle
from tests.search.cases import case


@pytest.mark.parametrize(("metric", "p"), oracle.METRICS)
@pytest.mark.parametrize("kind", ["normal", "all scales", "duplicates"])
def test_pairs_and_matrices_agree_to_the_bit(metric, p, kind):
    for width in (1, 4, 5, 16, 19, 100):
        a, b = case(kind, width, 23, width, 9)
        matrix = la.pairwise_distances(a, b, metric, p)
        oracle.assert_close(matrix, *oracle.distances(a, b, metric, p))
        np.testing.assert_array_equal(la.distance(a[:, None], b, metric, p), matrix)
        np.testing.assert_array_equal(la.pairwise_distances(b, a[:2], metric, p), matrix[:2].T)


def test_a_matrix_of_many_blocks():
    a, b = case("normal", 0, 2500, 30, 700)
    done = []
    matrix = la.pairwise_distances(a, b, progress=lambda *counts: done.append(counts))
    np.testing.assert_allclose(matrix, cdist(a, b), 1e-13)
    assert done[-1] == (700 * 2500, 700 * 2500)


def test_one_array_is_compared_with_itself():
    rows = case("offset", 0, 50, 7, 1)[1]
    matrix = la.pairwise_distances(rows)
    assert (matrix == matrix.T).all()
    assert not matrix.diagonal().any()
    assert (la.similarity_matrix(rows).diagonal() == 1).all()


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((3,), (3,)),
        ((5, 3), (3,)),
        ((1, 3), (5, 3)),
        ((2, 1, 3), (4, 3)),
        ((2, 4, 3),) * 2,
        ((0, 3), (3,)),
    ],
)
def test_broadcasting_is_numpys(a, b):
    random = np.random.default_rng(0)
    a, b = random.random(a), random.random(b)
    expected = np.linalg.norm(a - b, axis=-1)
    assert np.shape(la.distance(a, b)) == expected.shape
    np.testing.assert_allclose(la.distance(a, b), expected, 1e-14)


def test_eps_is_torchs():
    a, b = case("normal", 0, 20, 4, 20)
    a *= np.logspace(-6, 1, 20)[:, None]
    expected = torch.cosine_similarity(torch.tensor(a), torch.tensor(b), eps=1e-3)
    np.testing.assert_allclose(la.similarity(a, b, eps=1e-3), expected, atol=1e-14)


def test_haversine_is_scikit_learns():
    a, b = case("normal", 0, 20, 2, 2)
    a = a.repeat(3, 0)
    np.testing.assert_allclose(la.pairwise_distances(a, b, "haversine"), haversine_distances(a, b))


def test_a_distance_past_float64_is_infinite_and_no_other_is():
    assert la.distance([1e308], [-1e308]) == np.inf
    assert la.distance([1e308, 1e308], [0, 0]) == pytest.approx(2**0.5 * 1e308)
    assert la.distance([1e200, 1e200], [1e200, -1e200], "dot") == 0
    assert la.distance([1e-300] * 100, [0] * 100, "minkowski", 0.005) == pytest.approx(1e100)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan", "chebyshev"])
@pytest.mark.parametrize("width", [1, 6, 16])
def test_tiles_made_for_one_width_have_the_same_bits(metric, width):
    a, b = np.random.default_rng(width).standard_normal((2, 520, width))
    a[3] = b[5] = 0
    matrix = la.pairwise_distances(a, b, metric)
    np.testing.assert_array_equal(matrix, la.distance(a[:, None], b, metric))
