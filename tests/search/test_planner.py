import numpy as np
import pytest

import lookalike as la
from lookalike.search.metrics import resolve
from lookalike.search.planner import Shape, plan
from lookalike.search.sampling import Sample


@pytest.mark.parametrize(
    ("shape", "queries", "expected"),
    [
        (Shape(100, 16), 5, "direct"),
        (Shape(10**6, 128), 1, "direct"),
        (Shape(10**6, 3, 3), 5000, "tree"),
        (Shape(10**6, 3, 3, 0.001), 10**9, "tree"),
        (Shape(10**5, 24, 24, 1), 5000, "scan"),
        (Shape(10**5, 384, 20, 0.4), 500, "scan"),
        (Shape(10**5, 384, 20, 0.4), 10**5, "clustered scan"),
        (Shape(10**5, 768, 200, 0.85), 10**9, "scan"),
    ],
)
def test_choices(shape, queries, expected):
    assert plan(resolve("euclidean"), shape, queries, 10).method == expected


@pytest.mark.parametrize("dimension", [2, 4, 8])
def test_the_sample_finds_the_intrinsic_dimension(dimension):
    random = np.random.default_rng(0)
    rows = random.standard_normal((50_000, dimension)) @ np.eye(dimension, 30)
    sample = Sample(resolve("euclidean"), rows, np.arange(len(rows)))
    assert sample.dimension == pytest.approx(dimension, rel=0.3)


def test_clustering_comes_once_searches_have_earned_it():
    random = np.random.default_rng(0)
    centres = 4 * random.standard_normal((50, 128), np.float32)
    rows = centres[random.integers(50, size=30_000)] + random.standard_normal((30_000, 128), "f4")
    index = la.Index(rows)
    before = index.search(rows[:100])
    assert index.plan().startswith("scan for 30,000 rows of 128 columns")
    index.search(rows)
    assert index.plan().startswith("clustered scan")
    np.testing.assert_array_equal(index.search(rows[:100]), before)


def test_far_groups_get_codes_of_their_own():
    rows = np.random.default_rng(0).standard_normal((20_000, 40))
    rows[::4] += 1e6
    lines = sorted(la.Index(rows).plan().splitlines())
    assert [line.split(" rows")[0] for line in lines] == ["scan for 15,000", "scan for 5,000"]
