"""How to search one segment now, given a mask and the size of the job."""

from collections.abc import Iterator

import numpy as np

from lookalike.kernels.collect import SORTED_UP_TO
from lookalike.kernels.direct import search_small, small_room
from lookalike.search import planner
from lookalike.search.building import Prepared, prepare
from lookalike.search.engine import Visit
from lookalike.search.finders.direct import Direct
from lookalike.search.finders.scan import Scan
from lookalike.search.inputs import Rows
from lookalike.search.segment import Segment

_SUBSET_BYTES = 2**25  # of codes that a search with a mask may make at a time
_SMALL_SECONDS = 65e-6  # about what the engine takes to set a search up


def nearest_if_small(
    segment: Segment, queries: Rows | None, k: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """The whole answer to a plain search so small that setting it up would take the longer."""
    if type(queries) is not np.ndarray or type(k) is not int or len(segment.numbers):
        return None
    count, size = len(queries), segment.shape.rows
    if not (0 < k <= min(size, SORTED_UP_TO) and count * segment.pair_by_pair < _SMALL_SECONDS):
        return None
    distances, rows = np.empty((count, k)), np.empty((count, k), np.int64)
    source = segment.scorer(), segment.metric.parameter, segment.as_bytes, segment.first
    doubles, room = queries.astype(np.float64, "C"), small_room(count, k)
    unusual = search_small(*source, doubles, k, distances.ravel(), rows.ravel(), room)
    return None if unusual else (distances, rows)


def visits(
    segment: Segment, allowed: np.ndarray | None, queries: int, k: int, weight: float
) -> tuple[list[Visit], Iterator[Visit] | None]:
    """How to search the allowed rows: visits that are ready, or else ones built on the way."""
    prepared = segment.serve(queries, k)
    kept = len(segment) if allowed is None else int(np.count_nonzero(allowed))
    if not kept:
        return [], None
    if allowed is None or kept == len(segment) or segment.is_sparse:
        if not segment.is_sparse and _is_small(segment, prepared, queries, k):
            prepared = segment.unprepared
        return segment.visits(prepared, allowed, k, weight), None
    # With most rows masked, a finder meets as many candidates as it would for a larger k.
    wider, finders = k * len(segment) / kept, prepared.finders
    subset = finders[0].shape._replace(rows=kept, contrast=planner.NO_CONTRAST)
    seconds = {
        "as they are": prepared.seconds_each(wider) * queries,
        "afresh": planner.plan(segment.metric, subset, queries, k, once=True).seconds(queries),
    }
    if (scan := prepared.lone_scan()) and kept * subset.width <= _SUBSET_BYTES:
        seconds["narrowed"] = scan.narrowed_plan(kept, k).seconds(queries)
    way = _quickest(seconds)
    if way == "afresh":
        return [], _afresh(segment, allowed, kept, queries, k, weight)
    if way == "narrowed" and scan:
        return [], _narrowed(segment, scan, allowed, k, weight)
    return segment.visits(prepared, allowed, wider, weight), None


def first_rows(segment: Segment, allowed: np.ndarray | None, count: int) -> list[Visit]:
    """A visit to the first `count` allowed rows alone."""
    every = np.arange(min(count, len(segment))) if allowed is None else np.flatnonzero(allowed)
    positions = every[:count].astype(np.int32)
    shape = planner.Shape(len(positions), segment.shape.width)
    finders = [Direct(segment.metric, shape, segment.rows.dtype, positions)]
    return segment.visits(Prepared([*finders[: len(positions)]]), None, count, 0)


def _quickest(seconds: dict[str, float]) -> str:
    return min(seconds, key=seconds.__getitem__)


def _is_small(segment: Segment, prepared: Prepared, queries: int, k: int) -> bool:
    # A finder that is direct already has no overhead, so it is kept, with what it learns of NaN.
    direct = segment.unprepared.finders[0]
    return direct.reading() + direct.plan(k).each * queries < prepared.finders[0].overhead


def _narrowed(
    segment: Segment, scan: Scan, allowed: np.ndarray, k: int, weight: float
) -> Iterator[Visit]:
    yield from segment.visits(Prepared([scan.narrowed(allowed)]), None, k, weight)


def _afresh(
    segment: Segment, allowed: np.ndarray, kept: int, queries: int, k: int, weight: float
) -> Iterator[Visit]:
    def choose(shape: planner.Shape) -> planner.Plan:
        return planner.plan(
            metric, shape._replace(contrast=planner.NO_CONTRAST), queries, k, once=True
        )

    metric, width = segment.metric, segment.shape.width
    row_bytes = 40 + (8 * width if width <= planner.WIDEST_TREE else width)
    stretch = -(-len(segment) // -(-kept * row_bytes // _SUBSET_BYTES))
    for start in range(0, len(segment), stretch):
        positions = np.flatnonzero(allowed[start : start + stretch]).astype(np.int32) + start
        prepared = prepare(metric, segment.rows, positions, choose)
        yield from segment.visits(prepared, None, k, weight * len(positions) / kept)
