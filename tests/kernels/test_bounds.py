"""The screens' claim itself: a row within the limit has a gap no higher than the bar.

Each query's limit is set to exactly one row's distance. The data is made so that rounding errors
line up against the bound, which shows that the bound cannot be tightened, and that this test sees
it when it is.
"""

import numpy as np
import pytest

import lookalike as la
from lookalike.kernels import hits as hit_lists
from lookalike.kernels import isa
from lookalike.kernels.encoding import aimer
from lookalike.kernels.screen import LAYOUT, Header
from lookalike.kernels.sweep import sweeper
from lookalike.search.finders.codes import CodeBook
from lookalike.search.metrics import resolve
from lookalike.search.placement import placement
from tests.search import paths

WIDTH, COUNT = 24, 64


@pytest.fixture(params=isa.ISAS, ids=lambda each: each.name)
def every_instruction_set(request):
    with paths.instruction_set(request.param):
        yield


def ruled_out(name, queries, rows, row_share=1.0, query_share=1.0):
    """How many of the pairs (query i, row i) fail to pass, with residuals cut to these shares."""
    metric, machine = resolve(name), isa.current()
    placed = placement(metric, 1.0, np.zeros(WIDTH))
    book = CodeBook(metric, placed, np.arange(COUNT, dtype=np.int32)).encode_rows(rows)
    records, _ = book.encode_queries(queries)
    layout = book.layout.copy()
    records[:, Header.RESIDUAL] *= query_share
    if name in ("manhattan", "chebyshev"):
        book.terms.base[: COUNT // 16, 0] *= row_share
    layout.view(LAYOUT)["worst_residual"] *= row_share
    missed = 0
    for query, limit in enumerate(la.distance(queries, rows, name)):
        aimer(machine, book.screen, metric.formula)(layout, records[query], limit)
        hits = hit_lists.new_hits(1, COUNT, 0)
        sweep = sweeper(machine, book.screen, 1, True)
        assert sweep(layout, records, np.int32([query]), 1, 0, COUNT, hits.table) >= COUNT
        count = hits.table[hit_lists.COUNT]
        slots = hits.places[:count, 1:2] + np.arange(16)
        missed += query not in slots[hits.gaps[:count] <= records[query, Header.BAR]]
    return missed


def worst_case(name, rounded):
    """Whole numbers, but one side leans 0.49 towards the other in every column, and rounds away."""
    random = np.random.default_rng(0)
    signs = random.choice([-1, 1], (COUNT, WIDTH))
    if name in ("manhattan", "chebyshev"):
        rows = random.integers(30, 90, (COUNT, WIDTH)).astype(float)
        queries, fixed = rows + 9 * signs, 0
    elif name == "dot":
        rows, queries, fixed = 9.0 * signs, 9.0 * signs, 1
    else:
        rows = random.integers(-5, 5, (COUNT, WIDTH)).astype(float)
        queries, fixed = rows + 9 * signs, 1
    lean = 0.49 * signs
    if rounded == "rows":
        rows += lean
    else:
        queries += lean if name == "dot" else -lean
    # A column that holds the largest code makes each step exactly 1.
    rows[:, :fixed], queries[:, :fixed] = 127, 64 if isa.current().products == "pairs" else 127
    return queries, rows


@pytest.mark.parametrize("name", ["euclidean", "dot", "manhattan", "chebyshev"])
@pytest.mark.parametrize("rounded", ["rows", "queries"])
@pytest.mark.usefixtures("every_instruction_set")
def test_the_bound_holds_and_a_tighter_one_fails(name, rounded):
    queries, rows = worst_case(name, rounded)
    assert ruled_out(name, queries, rows) == 0
    share = 0.9 if name in ("manhattan", "chebyshev") else 0.25
    tighter = {"row_share" if rounded == "rows" else "query_share": share}
    assert ruled_out(name, queries, rows, **tighter) > COUNT // 2
