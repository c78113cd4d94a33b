"""Forcing a search down one path, whatever the planner and the processor would choose."""

from contextlib import contextmanager
from unittest import mock

from lookalike.kernels import grid_screens, isa, product_screen, vectors
from lookalike.kernels.vectors import I32, I64
from lookalike.search import contents, joining, planner, visiting

METHODS = ["direct", "float32 scan", "tree", "scan", "clustered scan"]


@contextmanager
def forced(method):
    """Use this method wherever it applies, and a direct search elsewhere."""

    def plan(metric, shape, queries, k, once=False):
        for option in planner.options(metric, shape, k, once=True):
            if option.method == method:
                return option._replace(build=0, each=0)
        return planner.direct(metric, shape, k)

    with (
        mock.patch.object(planner, "plan", plan),
        mock.patch.object(planner, "FEWEST_CLUSTERED", 16),
        mock.patch("lookalike.search.finders.clustered.cell_count", lambda rows: -(-rows // 16)),
        mock.patch("lookalike.search.finders.clustered._COARSE_ROWS", 40),
        mock.patch.object(contents, "_SMALL_VALUES", 0),
        mock.patch.object(visiting, "_is_small", return_value=False),
        mock.patch.object(visiting, "_SMALL_SECONDS", 0),
    ):
        yield


@contextmanager
def joined():
    """Compare each pair of a self-join once, wherever that can be done."""
    free = planner.Plan("scan", planner.Shape(0, 0), build=-1, each=0)
    with (
        mock.patch.object(planner, "joined", return_value=free),
        mock.patch.object(joining, "_join", wraps=joining._join) as join,
    ):
        yield join


@contextmanager
def instruction_set(chosen):
    """Use this instruction set. If the processor lacks it, its instructions are modelled."""
    if chosen not in isa.available():
        chosen = chosen._replace(machine="", features=isa.available()[0].features)
    call = vectors.call if chosen in isa.available() else modelled
    with (
        mock.patch.object(isa, "current", return_value=chosen),
        mock.patch.object(product_screen, "call", call),
        mock.patch.object(grid_screens, "call", call),
    ):
        yield


def modelled(name, returns, *operands):
    """What the vendors' manuals say that each instruction does, in plain vector code."""
    *sums, a, b = operands
    if "psad" in name:
        gaps = abs(a.to(I32, unsigned=True) - b.to(I32, unsigned=True))
        result = _added(gaps, 8).to(I64)
    elif "pmadd.ub.sw" in name:
        pairs = _added(a.to(I32, unsigned=True) * b.to(I32), 2)
        result = vectors.clip(pairs, -32768, 32767).to(vectors.I16)
    else:
        result = sums[0] + _added(a.to(I32, unsigned="vpdpbusd" in name) * b.to(I32), 4)
    assert result.ir.type == returns
    return result


def _added(lanes, group):
    return lanes if group == 1 else _added(lanes[::2] + lanes[1::2], group // 2)
