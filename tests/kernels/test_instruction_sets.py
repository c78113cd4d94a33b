"""One description gives every instruction set's kernels. Each is run here, or else modelled."""

import re

import numpy as np
import pytest

import lookalike as la
from lookalike.kernels import isa
from lookalike.kernels.elements import checker
from lookalike.kernels.grid_screens import ManhattanScreen
from lookalike.kernels.product_screen import ProductScreen
from lookalike.kernels.routines import optimised
from lookalike.kernels.sweep import sweeper, tile_shape
from tests.search import paths
from tests.search.cases import case

BY_NAME = {each.name: each for each in isa.ISAS}


@pytest.mark.parametrize("name", BY_NAME)
@pytest.mark.parametrize(
    ("method", "metric", "p", "width"),
    [
        ("scan", "euclidean", None, 20),
        ("scan", "dot", None, 150),
        ("clustered scan", "cosine", None, 150),
        ("scan", "manhattan", None, 300),
        ("scan", "chebyshev", None, 20),
        ("scan", "hamming", None, 20),
        ("scan", "minkowski", 2.7, 12),
        ("tree", "euclidean", None, 5),
    ],
)
def test_the_answer_has_the_same_bits(name, method, metric, p, width):
    for kind in ("normal", "signs", "heavy tails"):
        queries, rows = case(kind, 0, 500, width, 17)
        matrix = la.pairwise_distances(queries, rows, metric, p)
        with paths.instruction_set(BY_NAME[name]), paths.forced(method):
            distances, numbers = la.Index(rows, metric, p).prepare().search(queries, 5)
        np.testing.assert_array_equal(numbers, np.argsort(matrix, kind="stable")[:, :5])
        np.testing.assert_array_equal(distances, np.sort(matrix)[:, :5])


@pytest.mark.parametrize("name", BY_NAME)
def test_matrices_have_the_same_bits(name):
    a, b = case("normal", 0, 37, 41, 11)
    with paths.instruction_set(BY_NAME[name]):
        matrix = la.similarity_matrix(a, b)
    np.testing.assert_array_equal(matrix, la.similarity(a[:, None], b))


@pytest.mark.parametrize(
    ("name", "screen", "instruction"),
    [
        ("avx512-vnni", ProductScreen(dot=False), r"vpdpbusd\s.*zmm"),
        ("avx512-vnni", ManhattanScreen(), r"vpsadbw\s.*zmm"),
        ("avx-vnni", ProductScreen(dot=False), r"vpdpbusd\s.*ymm"),
        ("avx2", ProductScreen(dot=False), r"vpmaddubsw\s.*ymm"),
        ("avx2", ManhattanScreen(), r"vpsadbw\s.*ymm"),
        ("neon-dot", ProductScreen(dot=False), r"sdot\s.*\.4s"),
    ],
)
def test_the_tile_compiles_to_its_instruction(name, screen, instruction):
    machine = BY_NAME[name]
    queries, rows = tile_shape(machine, screen)
    module, target = optimised(machine, sweeper.__wrapped__(machine, screen, queries, False))
    found = re.findall(instruction, target.emit_assembly(module))
    assert len(found) == queries * rows * screen.slot // machine.vector_bytes


def test_an_instruction_set_can_be_chosen(monkeypatch):
    monkeypatch.setenv("LOOKALIKE_ISA", "portable")
    assert isa.current.__wrapped__().name == "portable"
    monkeypatch.setenv("LOOKALIKE_ISA", "mmx")
    with pytest.raises(ValueError, match=r"this processor runs .*portable"):
        isa.current.__wrapped__()


@pytest.mark.parametrize("chosen", isa.ISAS, ids=lambda chosen: chosen.name)
@pytest.mark.parametrize("metric", ["euclidean", "dot"])
def test_short_rows_beside_long_ones_in_every_lane(chosen, metric):
    """Each row has a step of its own, which a tile narrower than a panel must look up rightly."""
    random = np.random.default_rng(0)
    angles = random.uniform(0, 2 * np.pi, 3000)
    rows = np.column_stack([np.cos(angles), np.sin(angles)])
    rows[random.random(3000) < 0.1] *= 0.01
    queries = random.standard_normal((200, 2))
    expected = la.pairwise_distances(queries, rows, metric).argsort(kind="stable")[:, :10]
    with paths.forced("scan"), paths.instruction_set(chosen):
        np.testing.assert_array_equal(la.nearest(queries, rows, 10, metric)[1], expected)


@pytest.mark.parametrize("chosen", isa.ISAS, ids=lambda chosen: chosen.name)
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_an_infinity_is_seen_in_every_lane(chosen, dtype):
    with paths.instruction_set(chosen):
        all_finite = checker(isa.current(), np.dtype(dtype))
    lines = np.where(np.eye(301, 300), np.inf, 1).astype(dtype)
    assert [all_finite(line, 300) for line in lines] == [0] * 300 + [1]
