import numpy as np
import pytest

torch = pytest.importorskip("torch")

from lookalike.nn import MaxSimilarity, NearestToFirst, SeqOne, TableNet, TopSim, predict  # noqa: E402
from tests.nn.test_similarity import X  # noqa: E402

rng = np.random.default_rng(0)
WORKED = X.astype(np.float32)


@pytest.mark.parametrize("opset", [11, 17, 18])
def test_nearest_to_first_from_three_rows_runs_on_seven(export, opset):
    run = export(NearestToFirst("cosine"), torch.rand(3, 3), opset=opset)
    assert (run.inputs, run.outputs) == (["X"], ["similarity", "index"])
    assert run(WORKED) == [pytest.approx(0.96836, abs=1e-5), 1]


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "dot", "hamming", "haversine"])
def test_nearest_to_first_under_other_metrics(export, metric):
    rows, module = rng.integers(3, size=(50, 2)) / 2, NearestToFirst(metric)
    distance, index = export(module, dtype=torch.float64, opset=11)(rows)
    assert (distance, index) == tuple(pytest.approx(x.item(), 1e-12) for x in module(rows))


@pytest.mark.parametrize("opset", [11, 17])
def test_without_an_example_every_size_is_dynamic(export, opset):
    run = export(TopSim(2), opset=opset)
    similarities, indices = run(WORKED[:2], WORKED[2:])
    np.testing.assert_allclose(similarities, [[0.9684, 0.9316], [0.9992, 0.7791]], atol=1e-4)
    assert indices.tolist() == [[0, 3], [2, 4]]
    best = export(MaxSimilarity(), opset=opset)
    for count in (0, 1, 1000):
        x1, x2 = (rng.normal(size=(rows, 9)).astype(np.float32) for rows in (count, 9000))
        np.testing.assert_allclose(best(x1, x2)[0], MaxSimilarity()(x1, x2), 1e-6)
        np.testing.assert_array_equal(run(x1, x2)[1], TopSim(2)(x1, x2)[1])


@pytest.mark.parametrize("width", [3, 37, 301])
def test_equal_rows_go_by_row_number(export, width):
    x1, x2 = rng.normal(size=(7, width)), rng.normal(size=(1, width)).repeat(203, 0)
    run = export(TopSim(9), dtype="float64")
    assert (run(x1, x2)[1] == np.arange(9)).all()
    assert (run(x1[:1], x2)[1] == np.arange(9)).all()


@pytest.mark.parametrize(("kind", "opset"), [(SeqOne, 13), (TableNet, 13), (TableNet, 18)])
def test_nets(export, kind, opset):
    rows = np.c_[rng.normal(1e9, 1, (3000, 3)), rng.integers(-1, 6, 3000)]
    rows[rng.random(rows.shape) < 0.1] = np.nan
    net = kind(4, 3, {3: 5})
    net.fit_scales(torch.tensor(rows))
    (output,) = export(net, opset=opset)(rows)
    np.testing.assert_allclose(output, predict(net, rows), 1e-5, 1e-6)
    assert net.training


class Catalogue(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.encode, self.top = torch.nn.Linear(4, 8), TopSim(3)
        self.register_buffer("items", torch.randn(50, 8))

    def forward(self, rows):
        return self.top(self.encode(rows), self.items)


def test_a_users_own_module(export):
    module, rows = Catalogue(), torch.randn(11, 4)
    similarities, indices = export(module, torch.randn(2, 4))(rows.numpy())
    np.testing.assert_allclose(similarities, module(rows)[0].detach(), 1e-5)
    np.testing.assert_array_equal(indices, module(rows)[1])
    with pytest.raises(ValueError, match="Catalogue needs an `example`"):
        export(module)


def test_a_numpy_example_takes_the_modules_dtype(export):
    module, rows = torch.nn.Linear(4, 2), rng.normal(size=(5, 4))
    (output,) = export(module, rows)(rows.astype(np.float32))
    np.testing.assert_allclose(output, predict(module, rows), 1e-5, 1e-6)
    with pytest.raises(ValueError, match="4 columns in example, 3 in the net"):
        export(TableNet(3), rows)


def test_nested_outputs_are_flattened(export):
    class Nested(torch.nn.Module):
        def forward(self, rows):
            return {"same": rows + 0, "more": (rows + 1, rows + 2)}

    outputs = export(Nested(), torch.ones(2, 1))(np.float32([[5]]))
    assert np.ravel(outputs).tolist() == [5, 6, 7]


def test_a_module_whose_trace_depends_on_its_example_is_refused(export, tmp_path):
    class Counting(torch.nn.Module):
        def forward(self, rows):
            return rows * len(rows)

    with pytest.raises(ValueError, match="'output_0' differs"):
        export(Counting(), torch.ones(2, 3))
    assert not list(tmp_path.iterdir())


def test_an_example_with_parallel_rows_is_no_mismatch(export):
    x1, x2 = rng.integers(1, 5, (2, 200, 3)).astype(float)
    np.testing.assert_allclose(export(TopSim(), (x1, x2))(x1, x2)[0], TopSim()(x1, x2)[0])
