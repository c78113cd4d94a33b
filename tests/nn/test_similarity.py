import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances
from torch import nn

from lookalike.nn import MaxSimilarity, NearestToFirst, TopSim
from tests.nn.exporting import exported

X = np.array(
    [
        [0.3745, 0.9507, 0.7320],
        [0.5987, 0.1560, 0.1560],
        [0.0581, 0.8662, 0.6011],
        [0.7081, 0.0206, 0.9699],
        [0.8324, 0.2123, 0.1818],
        [0.1834, 0.3042, 0.5248],
        [0.4319, 0.2912, 0.6119],
    ]
)
METRICS = [
    *((name, None) for name in ("euclidean", "sqeuclidean", "cityblock", "chebyshev", "hamming")),
    *(("minkowski", p) for p in (0.5, 3, 100, np.inf)),
    *((name, None) for name in ("cosine", "dot", "haversine")),
]


def test_the_worked_examples():
    similarities, indices = TopSim()(X[:2], X[2:], n=2)
    np.testing.assert_allclose(similarities, [[0.9684, 0.9316], [0.9992, 0.7791]], atol=1e-4)
    assert indices.tolist() == [[0, 3], [2, 4]]
    assert TopSim()(X[:2], X[2:])[1].shape == (2, 3)
    best = MaxSimilarity()([(1, 2, 3), (4, 5, 6)], [(7, 8, 9), (1, 2, 3)])
    np.testing.assert_allclose(best, [1, 0.9982], atol=1e-4)
    assert [*map(float, NearestToFirst("cosine")(X))] == [pytest.approx(0.96836, abs=1e-5), 1]
    assert [*map(float, NearestToFirst()(X))] == [pytest.approx(np.linalg.norm(X[0] - X[2])), 1]


@given(st.integers(1, 20), st.integers(1, 60), st.integers(2, 20), st.integers(0, 99))
def test_top_sim_agrees_with_scipy(queries, rows, width, seed):
    rng = np.random.default_rng(seed)
    a, b, n = rng.normal(size=(queries, width)), rng.normal(size=(rows, width)), seed % rows + 1
    expected = 1 - cdist(a, b, "cosine")
    similarities, indices = TopSim(n)(a, torch.tensor(b))
    np.testing.assert_array_equal(indices, np.argsort(-expected)[:, :n])
    np.testing.assert_allclose(similarities, -np.sort(-expected)[:, :n], atol=1e-12)


@pytest.mark.parametrize(("metric", "p"), METRICS)
def test_nearest_to_first_agrees_with_scipy(metric, p):
    rows = X[:, :2]
    if metric in ("dot", "haversine"):
        expected = (-rows @ rows.T if metric == "dot" else haversine_distances(rows))[0, 1:]
    else:
        expected = cdist(rows[:1], rows[1:], metric, **({"p": p} if p else {}))[0]
    value, index = NearestToFirst(metric, p)(rows)
    assert index == expected.argmin()
    assert value.item() == pytest.approx(
        1 - expected.min() if metric == "cosine" else expected.min()
    )


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_the_dtype_is_kept(dtype):
    rows = torch.tensor(X, dtype=dtype, requires_grad=True)
    for value in TopSim()(rows, rows)[0], MaxSimilarity()(rows, rows), NearestToFirst()(rows)[0]:
        assert value.dtype == dtype


@pytest.mark.parametrize("eps", [0.0, 0.8])
def test_gradients_are_those_of_the_whole_matrix(eps):
    a, b = (torch.tensor(part, requires_grad=True) for part in (X[:2], X[2:]))
    whole = torch.cosine_similarity(a[:, None], b, 2, eps).topk(2).values
    torch.testing.assert_close(TopSim(2, eps)(a, b)[0], whole)
    assert torch.autograd.gradcheck(lambda *pair: TopSim(2, eps)(*pair)[0], (a, b))
    MaxSimilarity(eps)(a, b).sum().backward()
    assert b.grad.any(1).tolist() == [True, False, True, False, False]


@pytest.mark.parametrize(("metric", "p"), METRICS)
def test_gradients_of_every_metric_are_right_and_finite_at_zero(metric, p):
    module, rows = NearestToFirst(metric, p), torch.tensor(X[:, :2], requires_grad=True)
    assert torch.autograd.gradcheck(lambda rows: module(rows)[0], rows)
    zeros = torch.zeros(3, 2, requires_grad=True)
    module(zeros)[0].backward()
    assert not zeros.grad.any()


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="2 rows or more"):
        NearestToFirst()(X[:1])
    with pytest.raises(ValueError, match="unknown metric"):
        NearestToFirst("nearest")
    with pytest.raises(ValueError, match="8"):
        TopSim()(X, X, n=8)
    with pytest.raises(ValueError, match=r"(?i)nan"):
        MaxSimilarity()(X * np.nan, X)


class Larger(nn.Module):
    """A user's model: a layer, then the modules."""

    def __init__(self, *modules):
        super().__init__()
        self.gain = nn.Parameter(torch.tensor(2.0, dtype=torch.float64))
        self.parts = nn.ModuleList(modules)

    def forward(self, x1, x2=None):
        inputs = [self.gain * rows for rows in (x1, x2) if rows is not None]
        results = [part(*inputs) for part in self.parts]
        return [
            x for result in results for x in (result if isinstance(result, tuple) else [result])
        ]


def hard_rows(width):
    """Ties, duplicates, zero vectors, large offsets, and lengths whose squares do not fit."""
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(40, width))
    repeated = rows[rng.integers(6, size=300)] * (rng.random((300, 1)) < 0.9)
    grid = rng.integers(1, 6, size=(200, width)) * np.r_[0.0, np.ones(199)][:, None]
    return {
        "plain": rows[:5],
        "repeated": repeated,
        "zeros": np.zeros((9, width)),
        "lengths": rows * np.logspace(-200, 200, 40)[:, None],
        "grid": grid,
        "offset": grid + 1.7e9,
    }


def assert_same(run, model, *arrays):
    with torch.no_grad():
        expected = model(*map(torch.tensor, arrays))
    for found, wanted in zip(run(*arrays), expected, strict=True):
        np.testing.assert_allclose(found, wanted, 1e-12, 1e-12, strict=True)


@pytest.mark.parametrize("opset", [11, None])
def test_the_cosine_modules_survive_a_users_export(opset):
    model = Larger(TopSim(4), MaxSimilarity(), MaxSimilarity(eps=1e-3))
    run = exported(model, (torch.tensor(X[:2]), torch.tensor(X[2:])), opset)
    rows = hard_rows(3)
    for name in "plain", "repeated", "zeros", "lengths":
        assert_same(run, model, rows[name][:1], rows[name])
        assert_same(run, model, rows["repeated"], rows[name])


@pytest.mark.parametrize("opset", [11, None])
def test_nearest_to_first_survives_a_users_export(opset):
    # The dynamo exporter takes a second a metric.
    metrics = [*METRICS[:-3], ("dot",)] if opset else [("euclidean",), ("minkowski", 3)]
    model = Larger(*(NearestToFirst(*metric) for metric in metrics))
    run = exported(model, (torch.tensor(X[:3]),), opset)
    for name, rows in hard_rows(3).items():
        assert_same(run, model, rows[:20] if name == "lengths" else rows)
    assert_same(run, model, X[:2])


@pytest.mark.parametrize("width", [9, 33])
def test_equal_rows_stay_tied_in_an_export_at_any_address(width):
    metrics = "euclidean", "manhattan", "dot", "cosine"
    model = Larger(*map(NearestToFirst, metrics))
    run = exported(model, (torch.rand(3, width).double(),), 11)
    for pair in np.random.default_rng(0).normal(size=(20, 2, width)):
        assert [int(index) for index in run(pair.repeat([1, 40], 0))[1::2]] == [0] * len(metrics)


def test_haversine_is_exported_in_full_precision():
    model = Larger(NearestToFirst("haversine"))
    run = exported(model, (torch.tensor(X[:3, :2] / 2),), 11)
    for places in X[:, :2], [[0.1, 0], [0.1, 1e-9]], [[0.1, 0], [-0.2, 3]]:
        assert_same(run, model, np.array(places) / 2)


def test_an_export_from_three_rows_runs_on_the_worked_example():
    run = exported(NearestToFirst("cosine"), (torch.rand(3, 3),), 11)
    similarity, index = run(X.astype(np.float32))
    assert (similarity.dtype, similarity, index) == (
        np.float32,
        pytest.approx(0.96836, abs=1e-5),
        1,
    )


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_a_torch_trace_keeps_ties_in_order():
    traced = torch.jit.trace(TopSim(5), (torch.tensor(X), torch.tensor(X)))
    assert traced(torch.ones(1, 3), torch.ones(200, 3))[1].tolist() == [[0, 1, 2, 3, 4]]
