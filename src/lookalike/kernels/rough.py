"""The float32 scan, for rows that meet too few queries to be worth encoding.

A block of rows becomes points y and is multiplied with the queries' points p. Let γ cover the
errors of p·y, ‖p‖² and ‖y‖², and the points' own rounding. As ‖p‖‖y‖ ≤ (‖p‖² + ‖y‖²)/2,

    ‖p − y‖ ≤ t   gives   (1 − γ)‖y‖²/2 − p·y ≤ t²/2 − (1 − γ)‖p‖²/2
    −p·y ≤ t      gives       −γ‖y‖²/2 − p·y ≤ t + γ‖p‖²/2

The left side is a gap and the right a bar, as in `screen.py`. Each point's term there is its
*base*. A point that was clipped has a base of −∞ and always passes. NaN is clipped too, so the
scorer gets to see it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lookalike.kernels.candidates import GLANCE, Queue, Source, score_queue
from lookalike.kernels.collect import Sink
from lookalike.kernels.formulas import Formula
from lookalike.kernels.isa import Isa
from lookalike.kernels.jit import call_int, jit, step, vector_step
from lookalike.kernels.points import FAR, PADDING, product_error
from lookalike.kernels.routines import Float, Floats, Int, routine
from lookalike.kernels.seeds import needs_seeds, seed_bar_of
from lookalike.kernels.vectors import (
    F32,
    F64,
    I32,
    Pointer,
    Value,
    Variable,
    constant,
    count_of,
    loop,
    multiply_add,
    repeat,
    select,
    set_bits,
)

_OUTWARD = 2.0**-19  # covers the scorer's own relative error, and rounding a bar to float32
_UNDERFLOW = 2.0**-100
_SCORED_TOGETHER = 64


class Rough(NamedTuple):
    place: int  # the addresses of `points.placer`, `points.multiplier` and `bar_setter`
    multiply: int
    set_bar: int
    scale: float
    shortest: float
    offset: np.ndarray
    weight: float  # of a squared length in a base
    panels: np.ndarray  # of the queries' points
    query_bases: np.ndarray
    bars: np.ndarray  # in whole panels, padded with NaN
    # Working space: for a block of rows, and for picking seeds.
    positions: np.ndarray
    points: np.ndarray
    bases: np.ndarray
    products: np.ndarray  # by (row, query); NaN once the pair is taken
    column: np.ndarray
    least: np.ndarray
    queued: np.ndarray  # one number
    rate: float  # these two are as in `scan.scan`
    credit: np.ndarray


def base_weight(width: int, dot: bool) -> float:
    error = product_error(width) + (width / PADDING + 32) * 2.0**-23
    return ((not dot) - error) / 2


@routine
def bar_setter(isa: Isa, formula: Formula, dot: bool) -> Callable:
    def set_bar(bar: Floats, base: Floats, limit: Float, width: Int, scale: Float) -> Int:
        reach = formula.reach(limit, width.to(F64)) * scale
        allowed, own = reach * (scale if dot else reach * 0.5), base[0].to(F64)
        exact = allowed + abs(allowed) * _OUTWARD - own + _UNDERFLOW
        bar[0] = select(exact < np.inf, exact, np.inf).to(F32)  # NaN too passes everything
        return constant(0)

    return set_bar


@jit
def measure(points: np.ndarray, count: int, weight: float, bases: np.ndarray) -> None:
    """Write the first points' bases."""
    _measure(points, count, points.shape[1], np.float32(weight), bases)


@vector_step
def _measure(points: Pointer, count: Value, width: Value, weight: Value, bases: Pointer) -> None:
    for i in loop(0, count):
        sums = Variable(constant(0, F32, PADDING))
        for column in loop(0, width, PADDING):
            values = (points + i * width + column).load(PADDING)
            sums.value = multiply_add(values, values, sums.value)
        squares = sums.value.sum()
        bases[i] = select(squares < FAR * FAR / 2, squares * weight, -np.inf)


@jit
def scan_roughly(
    source: Source,
    sink: Sink,
    queue: Queue,
    rough: Rough,
    positions: np.ndarray,
    start: int,
    stop: int,
) -> tuple[int, int]:
    """As `direct.search_directly`, but it breaks off in debt, and also returns how far it came."""
    (block, padded_width), (total, width), unusual = rough.points.shape, queue.queries.shape, 0
    _aim_all(sink, queue, rough)
    for first in range(start, stop, block):
        if rough.credit[0] < 0:
            return unusual, first
        count = min(block, stop - first)
        rough.credit[0] += rough.rate * total * count
        for at in range(count):
            rough.positions[at] = positions[first + at] if len(positions) else first + at
        rows, points = (source.rows, width, rough.positions, count), (rough.points, padded_width)
        call_int(rough.place, *rows, rough.offset, *points, rough.scale, rough.shortest)
        measure(rough.points, count, rough.weight, rough.bases)
        queries = rough.panels, len(rough.bars), width
        call_int(rough.multiply, rough.points, count, padded_width, *queries, rough.products)
        if first == start and _lower_bars_to_seeds(sink, rough, total, count):
            unusual |= _take(source, sink, queue, rough, count)
            _aim_all(sink, queue, rough)
        unusual |= _take(source, sink, queue, rough, count)
    return unusual, stop


@step
def _aim_all(sink: Sink, queue: Queue, rough: Rough) -> None:
    for query in range(len(queue.queries)):
        _aim(sink, queue, rough, query)


@step
def _aim(sink: Sink, queue: Queue, rough: Rough, query: int) -> None:
    own = rough.bars[query:], rough.query_bases[query:], sink.limits[query]
    call_int(rough.set_bar, *own, queue.queries.shape[1], rough.scale)


@step
def _lower_bars_to_seeds(sink: Sink, rough: Rough, queries: int, count: int) -> bool:
    sown = False
    for query in range(queries):
        if needs_seeds(sink, query):
            sown = True
            for at in range(count + -count % GLANCE):
                rough.column[at] = (
                    rough.bases[at] - rough.products[at, query] if at < count else np.inf
                )
            rough.bars[query] = seed_bar_of(sink, query, rough.column, count, rough.least)
    return sown


@step
def _take(source: Source, sink: Sink, queue: Queue, rough: Rough, count: int) -> int:
    """Score the block's pairs that pass."""
    columns, at, unusual = len(rough.bars), 0, 0
    while at < count * columns:
        block = rough.products, rough.bases, rough.bars, columns, count
        at = _list(*block, at, rough.positions, queue.owners, queue.positions, rough.queued)
        queued = rough.queued[0]
        unusual |= score_queue(source, sink, queue, queued)
        rough.credit[0] -= queued
        for pair in range(queued):
            _aim(sink, queue, rough, queue.owners[pair])
    return unusual


@vector_step
def _list(
    products: Pointer,
    bases: Pointer,
    bars: Pointer,
    columns: Value,
    count: Value,
    first: Value,
    positions: Pointer,
    owners: Pointer,
    queued_positions: Pointer,
    tally: Pointer,
) -> Value:
    """Queue the next pairs that pass, and write their number. Returns the pair to go on from."""
    at, row, queued = Variable(first), Variable(first // columns), Variable(constant(0))
    for _ in repeat(lambda: (row.value < count) & (queued.value < _SCORED_TOGETHER)):
        query = at.value - row.value * columns
        gaps = bases[row.value] - (products + at.value).load(GLANCE)
        for lane in set_bits((gaps <= (bars + query).load(GLANCE)).bitmask()):
            owners[queued.value] = (query + lane).to(I32)
            queued_positions[queued.value] = positions[row.value]
            products[at.value + lane] = np.nan
            queued.value += 1
        at.value += GLANCE
        row.value += count_of(query + GLANCE >= columns)
    tally[0] = queued.value
    return at.value
