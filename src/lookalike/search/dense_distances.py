"""Exact distances between dense rows that have been checked: in pairs, or all against all."""

from collections.abc import Callable

import numpy as np

from lookalike.kernels import isa
from lookalike.kernels.jit import aligned
from lookalike.kernels.matrix import MOST_PANEL_ROWS, packer, panel_lines, tiler
from lookalike.kernels.pairs import PARTIAL_SUMS, paired
from lookalike.kernels.routines import Routine
from lookalike.search import threads
from lookalike.search.metrics import Metric

_PANEL_BYTES = 2**17  # of packed rows, which stay in the second-level cache
_UNROLLED_PAIRS = 2**18
_LEAST_TILED = 4  # with fewer queries, packing the rows costs more than it saves


def pair_distances(metric: Metric, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Row i of `a` against row i of `b`. Rows are contiguous, at any stride, zero too."""
    score = paired(isa.current(), metric.formula, a.dtype, b.dtype)
    (count, width), out = a.shape, np.empty(len(a))

    def work(start: int, stop: int) -> None:
        rows = a[start:], a.strides[0], b[start:], b.strides[0]
        score(*rows, stop - start, width, metric.parameter, out[start:])

    threads.in_pieces(count, (4 + 0.2 * metric.score_cost * width) * 1e-9, work)
    return out


def distance_matrix(
    metric: Metric, a: np.ndarray, b: np.ndarray, advance: Callable[[float], None] = lambda _: None
) -> np.ndarray:
    """Every row of `a` against every row of `b`, both C-ordered. `advance` counts the pairs."""
    out = np.empty((len(a), len(b)))
    if min(out.shape) < _LEAST_TILED:
        few, many, lines = (a, b, out) if len(a) <= len(b) else (b, a, out.T)
        for row, line in zip(few, lines, strict=True):
            line[:] = pair_distances(metric, np.broadcast_to(row, many.shape), many)
            advance(len(many))
        return out

    machine, width, columns = isa.current(), a.shape[1], block_rows(a.shape[1], 2048)
    pack, score = packer(machine, metric.formula, b.dtype), tile_routine(metric, *out.shape, width)
    positions = np.arange(columns, dtype=np.int32)

    def block(top: int, bottom: int, left: int, right: int) -> threads.Task:
        queries, panels = a[top:bottom].astype(np.float64, copy=False), new_panels(columns, width)
        for first in range(left, right, columns):
            count = min(columns, right - first)
            pack(b[first:], width, positions, count, panels)
            corner = out[top:bottom, first : first + count]
            if score(queries, len(queries), panels, count, width, corner, len(b), metric.parameter):
                _rescue(metric, queries, b[first:], corner)
            yield corner.size

    count = threads.threads_for(out.size * (0.7 + 0.03 * metric.score_cost * width) * 1e-9)
    # Tall blocks pack each row fewer times. Short ones keep the queries and the output in cache.
    tall = min(max(2**18 // width, 64), 512, max(-(-len(a) // (2 * count)), 64))
    wide = -(-len(b) // (columns * max(1, 2 * count * tall // len(a)))) * columns
    blocks = (
        block(top, top + tall, left, min(left + wide, len(b)))
        for top in range(0, len(a), tall)
        for left in range(0, len(b), wide)
    )
    threads.run(blocks, count, advance)
    return out


def tile_routine(metric: Metric, queries: int, rows: int, width: int) -> Routine:
    """A large job on narrow rows gets a routine for its own width, which has no inner loops."""
    unrolled = width <= PARTIAL_SUMS and queries * rows >= _UNROLLED_PAIRS and metric.score_cost < 2
    return tiler(isa.current(), metric.formula, queries < 3, width * unrolled)


def block_rows(width: int, most: int) -> int:
    """How many rows to pack at a time."""
    return min(max(_PANEL_BYTES // (8 * width * MOST_PANEL_ROWS), 1) * MOST_PANEL_ROWS, most)


def new_panels(rows: int, width: int) -> np.ndarray:
    return aligned(np.empty, (rows, panel_lines(width)), np.float64)


def _rescue(metric: Metric, queries: np.ndarray, rows: np.ndarray, corner: np.ndarray) -> None:
    """Score again, one by one, the pairs that a tile left as NaN."""
    at_query, at_row = np.divmod(np.flatnonzero(np.isnan(corner)), corner.shape[1])
    batch = max(1, 2**18 // rows.shape[1])
    for start in range(0, len(at_row), batch):
        q, x = at_query[start : start + batch], at_row[start : start + batch]
        corner[q, x] = pair_distances(metric, queries[q], rows[x])
