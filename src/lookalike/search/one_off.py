"""Searches of rows that are not kept: no copy, and only the preparation that this call pays for."""

from typing import Any

import numpy as np

from lookalike.progress import Progress, track
from lookalike.search import devices, inputs, planner
from lookalike.search.building import UNPREPARED, Prepared
from lookalike.search.collectors import Nearest
from lookalike.search.contents import Contents
from lookalike.search.metrics import Metric, resolve
from lookalike.search.parts import Part
from lookalike.search.segment import Segment


def nearest(
    queries: Any,
    rows: Any = None,
    k: int = 10,
    metric: str = "euclidean",
    p: float | None = None,
    *,
    device: Any = None,
    progress: Progress = False,
) -> tuple[Any, Any]:
    """The distances and row numbers of each query's k nearest rows, both (queries, k).

    They are ordered by (distance, row number). With one array only, each row's neighbours among
    the other rows. To search the same rows again, build an `Index`, which also explains `device`.

    >>> distances, rows = nearest([[2], [2], [7]], k=1)
    >>> distances.tolist(), rows.tolist()
    ([[0.0], [0.0], [5.0]], [[1], [0], [0]])
    """
    distances, numbers = _search(queries, rows, k, resolve(metric, p), device, progress)
    give = inputs.returning(queries, rows)
    return give(distances), give(numbers)


def top_similar(
    queries: Any,
    rows: Any = None,
    k: int = 10,
    *,
    eps: float = 0.0,
    device: Any = None,
    progress: Progress = False,
) -> tuple[Any, Any]:
    """The cosine similarities, descending, and row numbers of each query's k most similar rows."""
    distances, numbers = _search(queries, rows, k, resolve("cosine", eps=eps), device, progress)
    give = inputs.returning(queries, rows)
    return give(np.subtract(1, distances, out=distances)), give(numbers)


def max_similarity(
    queries: Any,
    rows: Any = None,
    *,
    eps: float = 0.0,
    device: Any = None,
    progress: Progress = False,
) -> Any:
    """Each query's highest cosine similarity to any of the rows."""
    return top_similar(queries, rows, 1, eps=eps, device=device, progress=progress)[0][:, 0]


def _search(
    queries: Any, rows: Any, k: int, metric: Metric, device: Any, progress: Progress
) -> tuple[np.ndarray, np.ndarray]:
    if rows is None:
        queries, rows = None, queries
    if (place := devices.device_name(device, rows)) != devices.CPU:
        return _search_on(place, queries, rows, k, metric, progress)
    values = inputs.as_rows(rows)
    metric.check(values.shape[1], inputs.is_sparse(values))
    segment = Segment(metric, inputs.contiguous(values), once=True)
    contents = Contents.of(Part(segment, None, len(segment)))
    if queries is not None:
        queries = contents.conformed(
            inputs.in_order_of(queries, inputs.column_names(rows)), "queries"
        )

    # A search with no preparation reads the rows once, and a separate check would double its time.
    count = len(segment) if queries is None else queries.shape[0]
    k = inputs.checked_k(k, len(segment) - (queries is None), queries is None)
    unprepared = UNPREPARED.get(planner.plan(metric, segment.shape, count, k, once=True).method)
    if not (count and unprepared and metric.spreads_nan) or segment.is_sparse:
        inputs.check_finite(segment.rows, "rows")
        return contents.nearest(queries, k, None, progress)
    finder = unprepared(metric, segment.shape, segment.rows.dtype)
    segment.settle(Prepared([finder]))
    try:
        return contents.nearest(queries, k, None, progress)
    finally:
        if finder.saw_non_finite:
            inputs.check_finite(segment.rows, "rows")


def _search_on(
    place: str, queries: Any, rows: Any, k: int, metric: Metric, progress: Progress
) -> tuple[np.ndarray, np.ndarray]:
    """Rows that are a tensor are used where they lie, unless there is a fault in them to name."""
    from lookalike.search.gpu.device import is_sound

    values, joined = rows, queries is None
    if not is_sound(rows):
        values = inputs.as_rows(rows)
        inputs.check_finite(values, "rows")
    count, width = values.shape
    metric.check(width, inputs.is_sparse(values))
    device = devices.open_device(place, metric, width, inputs.is_sparse(values))
    queries = values if joined else inputs.in_order_of(queries, inputs.column_names(rows))
    queries = inputs.as_batch(queries, "queries", width)
    inputs.check_finite(queries, "queries")
    own_rows = np.arange(count) if joined else np.full(queries.shape[0], -1)
    collector = Nearest(inputs.checked_k(k, count - joined, joined), own_rows)
    if len(own_rows):
        with track(progress, "Searching", len(own_rows)) as advance:
            device.search(queries, collector, lambda pairs: advance(pairs / count), values)
    return collector.result()
