"""The GPU's code. It runs with torch on the CPU, and on CUDA too where there is a GPU."""

import gc
import pickle
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import lookalike as la
from tests.search import oracle

torch = pytest.importorskip("torch")

from lookalike.search.gpu import blocks  # noqa: E402
from lookalike.search.gpu.device import Device, Memory  # noqa: E402

HAS_GPU = torch.cuda.is_available()
on_each_device = pytest.mark.parametrize("device", ["torch-cpu", "cuda"][: 1 + HAS_GPU])
for_each_metric = pytest.mark.parametrize(("metric", "p"), oracle.METRICS)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


KINDS = {
    "normal": lambda values, random: values.astype(np.float32),
    "ties": lambda values, random: random.integers(0, 3, values.shape).astype(np.uint8),
    "copies": lambda values, random: values[random.integers(0, 5, len(values))],
    "offset": lambda values, random: 1.7e9 + values,
    "outliers": lambda values, random: random.standard_cauchy(values.shape) ** 3,
    "huge": lambda values, random: values * 1e306,
    "tiny": lambda values, random: values * 1e-310,
    "scales": lambda values, random: values * 10.0 ** random.integers(-300, 300, (len(values), 1)),
    "zeros": lambda values, random: values * (values[:, :1] > 0),
    "constant": lambda values, random: values * 0 + 7,
    "parallel": lambda values, random: 1 + 1e-9 * values,
}


def awkward(kind, random, shape):
    return KINDS[kind](random.normal(size=shape), random)


@pytest.fixture
def scored(monkeypatch):
    """The numbers of pairs that were scored exactly."""
    counts, score = [], blocks.score
    monkeypatch.setattr(blocks, "score", lambda m, q, x: counts.append(len(q)) or score(m, q, x))
    return counts


@on_each_device
@for_each_metric
@pytest.mark.parametrize("kind", KINDS)
def test_every_metric_on_awkward_values(device, metric, p, kind):
    values = awkward(kind, np.random.default_rng(1), (620, 9))
    queries, rows = values[:20], values[10:]
    found = la.nearest(queries, rows, 4, metric, p, device=device)
    oracle.assert_nearest(found, queries, rows, metric, p)


@on_each_device
@settings(max_examples=150)
@given(
    st.sampled_from([*oracle.METRICS, ("minkowski", 0.05), ("minkowski", 7.3)]),
    st.tuples(st.sampled_from([*KINDS]), st.sampled_from([*KINDS])),
    st.tuples(st.integers(5, 400), st.integers(1, 40)),
    st.integers(0, 2**32),
)
def test_the_bar_lets_every_row_in_at_its_own_distance(device, metric, kinds, shape, seed):
    """The bound itself, with no slack from a k-th neighbour."""
    random, place = np.random.default_rng(seed), device.removeprefix("torch-")
    rows = torch.tensor(awkward(kinds[0], random, shape), device=place)
    query = torch.tensor(awkward(kinds[1], random, shape)[:1], device=place).double()
    block = blocks.Block(la.search.metrics.resolve(*metric), rows, 2**24)
    queries = query.expand(len(block.codes), -1)
    distances = blocks.score(block.metric, queries, rows[block.positions].double())
    nearness, bars = block.screen.compare(queries, block.codes)
    assert (block.floors.flatten() - nearness[0] <= bars(distances)).all()


@on_each_device
def test_haversine_and_cosine_with_eps(device):
    places = normal(900, 2) / 2
    found = la.nearest(places[:30] + 0.01, places, 5, "haversine", device=device)
    oracle.assert_nearest(found, places[:30] + 0.01, places, "haversine")
    rows = normal(900, 5) * np.logspace(-4, 1, 900)[:, None]
    found = la.Index(rows, "cosine", eps=0.1, device=device).search(rows[::30], 5)
    oracle.assert_nearest(found, rows[::30], rows, "cosine", eps=0.1)


@on_each_device
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "dot", "manhattan", "chebyshev"])
def test_the_screen_rules_out_nearly_every_row(device, metric, scored):
    rows = normal(8000, 32) + 3
    rows[0] = 1e6 if metric != "dot" else 0
    la.nearest(normal(32, 32, seed=1) + 3, rows, 5, metric, device=device)
    assert sum(scored) < 32 * 8000 / 100


@on_each_device
@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "u4", "u8", "i8", "f2", ">f4"])
@pytest.mark.parametrize("metric", ["euclidean", "dot"])
def test_any_dtype_and_stride(device, dtype, metric):
    rows = np.random.default_rng(0).integers(0, 100, (300, 12)).astype(dtype)[::-1, ::2]
    rows.flags.writeable = False
    found = la.nearest(rows[:9], rows, 3, metric, device=device)
    oracle.assert_nearest(found, rows[:9], rows, metric)


@on_each_device
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "hamming"])
def test_an_index_answers_as_the_cpu_does_through_changes(device, metric):
    random = np.random.default_rng(0)
    rows = random.integers(0, 4, (900, 10))
    indexes = [la.Index(rows[:800], metric, device=place) for place in ("cpu", device)]
    for index in indexes:
        index.add(rows[800:])
        index.remove(np.r_[5:300:3, 800:870])
    mask, radius = (
        random.random(900) < 0.3,
        {"euclidean": 3, "manhattan": 6, "hamming": 0.3}[metric],
    )
    for ask in (
        lambda index: index.search(rows[:40], 7),
        lambda index: index.search(None, 3, mask),
        lambda index: index.search(rows[:3], len(index)),
        lambda index: index.search(sparse.csr_array(rows[:3]), 30, mask),
        lambda index: index.search(rows[:0], 3),
        lambda index: index.within_flat(rows[:40], radius, mask),
        lambda index: index.within_flat(None, radius),
    ):
        for expected, found in zip(*map(ask, indexes), strict=True):
            np.testing.assert_allclose(found, expected, 1e-15, strict=True)


@on_each_device
@pytest.mark.parametrize(("metric", "p"), [("cosine", None), ("dot", None), ("minkowski", 2.7)])
def test_rows_that_do_not_fit_are_streamed(device, metric, p, monkeypatch):
    rows = normal(20, 7)[np.random.default_rng(0).integers(0, 20, 1500)]
    rows[::2] = normal(750, 7, seed=1)
    whole = la.Index(rows, metric, p, device=device).search(rows[:8], 50)
    index = la.Index(rows, metric, p, device=device)

    def memory(self):
        held = sum(len(kept) for kept in self._kept.values())
        return Memory(200_000, 400_000 if held < 2 else 10**7)

    monkeypatch.setattr(Device, "memory", memory)
    for _ in range(2):
        np.testing.assert_equal(index.search(rows[:8], 50), whole)
    kept = int(index.plan().split(", ")[-1].split()[0].replace(",", ""))
    assert 0 < kept < len(rows)


@on_each_device
@for_each_metric
def test_torch_settings_change_nothing(device, metric, p):
    rows, queries = normal(700, 33) + 30_000, normal(20, 33, seed=1) + 30_000
    expected = la.nearest(queries, rows, 5, metric, p, device=device)
    precision = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("medium")
    torch.set_default_dtype(torch.float16)
    try:
        # Under the "meta" default, a tensor made without its device would hold no values.
        with torch.autocast(device.removeprefix("torch-"), torch.bfloat16), torch.device("meta"):
            found = la.nearest(queries, rows, 5, metric, p, device=device)
    finally:
        torch.set_default_dtype(torch.float32)
        torch.set_float32_matmul_precision(precision)
    np.testing.assert_equal(found, expected)


@on_each_device
def test_products_fit_int32_at_the_greatest_width(device):
    rows = np.sign(normal(4, 2**14))
    found = la.nearest(rows[:1], rows, 2, "manhattan", device=device)
    oracle.assert_nearest(found, rows[:1], rows, "manhattan")


@on_each_device
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int32"])
def test_tensors_in_and_out(device, dtype):
    rows = torch.tensor(normal(300, 6) * 9, device=device.removeprefix("torch-"))
    rows = rows.requires_grad_().to(getattr(torch, dtype))
    values, place = rows.double().numpy(force=True), None if device == "cuda" else device
    assert la.Index(rows, device=place).device.startswith(device)
    for found in (la.nearest(rows, k=3, device=place), la.Index(rows, device=place).search(k=3)):
        assert [result.device for result in found] == [rows.device] * 2
        found = [result.cpu().numpy() for result in found]
        oracle.assert_nearest(found, values, values, usable=~np.eye(300, dtype=bool))
    assert (la.max_similarity(rows[:5], rows, device=place) > 1 - 1e-12).all()


@on_each_device
def test_moving_saving_and_pickling(device, tmp_path):
    rows = normal(500, 8)
    index = la.Index(rows).to(device).prepare()
    assert "500 of them kept" in index.plan()
    index.save(tmp_path / "index")
    copies = pickle.loads(pickle.dumps(index)), la.load(tmp_path / "index"), index.to("cpu")
    assert [copy.device for copy in copies] == [index.device, "cpu", "cpu"]
    for copy in copies:
        assert (copy.search(rows[:9], 4)[1] == index.search(rows[:9], 4)[1]).all()


@on_each_device
def test_progress_and_memory_are_handed_back(device):
    index, reports = la.Index(normal(500, 8), device=device), []
    index.search(normal(70, 8), progress=lambda *report: reports.append(report))
    assert reports[-1] == (70, 70)
    contents = index._contents
    block = weakref.ref(contents.device.kept(contents.parts[0].segment)[0])
    del contents
    index.remove(range(400))
    gc.collect()
    assert block() is None


def test_what_cannot_be_done_is_refused():
    rows = normal(9, 4)
    with pytest.raises(ValueError, match="'cuda:99' is not there"):
        la.Index(rows, device="cuda:99")
    with pytest.raises(ValueError, match="unknown device 'gpu'"):
        la.nearest(rows, device="gpu")
    with pytest.raises(ValueError, match="sparse rows cannot be searched on torch-cpu"):
        la.Index(sparse.csr_array(rows), device="torch-cpu")
    with pytest.raises(ValueError, match="over 65,536 columns"):
        la.nearest(np.zeros((2, 2**16 + 1)), k=1, device="torch-cpu")
    with pytest.raises(ValueError, match="k is 9, but only 8 other rows"):
        la.nearest(rows, k=9, device="torch-cpu")
    rows[5, 2] = np.nan
    with pytest.raises(ValueError, match="NaN at row 5, column 2"):
        la.nearest(rows[:1], torch.tensor(rows), 1, device="torch-cpu")
