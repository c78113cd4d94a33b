"""One description gives every instruction set's kernels. Each is run here, or else modelled."""

import re

import numpy as np
import pytest

import lookalike as la
from lookalike.kernels import isa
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
