"""The self-join: a pair of rows is compared once, and serves them both.

Each row has a limit, and rows are put in descending order of it. A row is compared with the later
ones only, within its own limit. That finds all that those need of it too, since their limits are
no higher and every score is symmetric to the bit. For the nearest k, the limits are guessed from a
sample. A row whose guess proves too low is searched again in the usual way, and so is one that has
ties at its guess, since there may be any number of those. Its limit here is NaN.
"""

import threading
from collections.abc import Callable
from functools import partial

import numpy as np

from lookalike.kernels.collect import Sink, offer_all
from lookalike.progress import Advance
from lookalike.search import engine, planner, threads
from lookalike.search.building import Prepared
from lookalike.search.collectors import Nearest, Selection, Within, rank_in_sample
from lookalike.search.finders.base import Share
from lookalike.search.finders.scan import Scan
from lookalike.search.sampling import sample_places
from lookalike.search.segment import Segment

Deliver = Callable[[np.ndarray, np.ndarray, np.ndarray], None]  # queries, distances, row numbers

_SAMPLE = 16  # one row in this many
_BLOCK = 512  # rows that are queries together


def scan_to_join(segment: Segment, k: int) -> Scan | None:
    """The segment's scan, if its slots are the rows' positions and a join over it pays."""
    if not segment.is_settled:
        segment.expect(len(segment), k)
    scan = segment.prepared.lone_scan()
    if not scan or scan.has_cells or len(scan.book.order) < len(segment):
        return None
    joined = planner.joined(segment.metric, scan.shape, _SAMPLE * rank_in_sample(k, 1 / _SAMPLE))
    return scan if joined.seconds(len(segment)) < scan.plan(k).each * len(segment) else None


def nearest(segment: Segment, scan: Scan, k: int, advance: Advance) -> Nearest:
    def search(finder: Scan, collector: Nearest, weight: float, done: np.ndarray | None) -> None:
        visits = segment.visits(Prepared([finder]), None, collector.k, weight)
        engine.search(visits, (), segment.rows, collector, advance, done)

    count, numbers, lock = len(segment), segment.row_numbers(), threading.Lock()
    sample = np.sort(sample_places(count, -(-count // _SAMPLE)))
    pilot = Nearest(rank_in_sample(k, 1 / _SAMPLE) + 1, numbers)
    search(scan.rearranged(sample), pilot, 0.1, None)
    limits = pilot.untied_limits()
    collector = Nearest(k, numbers, limits)

    def find(everyone: Selection, sink: Sink) -> threads.Task:
        def deliver(queries: np.ndarray, distances: np.ndarray, rows: np.ndarray) -> None:
            with lock:
                offer_all(sink, queries, distances, rows)

        _join(segment, scan, limits, deliver, lambda done: advance(0.9 * done))
        yield 0

    threads.run([collector.fill(slice(None), find)], 1)
    short = collector.forget_short()
    unjoined = np.isnan(limits).sum() ** 2 / count  # their share of the pairs
    search(scan, collector, 0.9 * unjoined / max(short.sum(), 1), ~short)
    return collector


def within(segment: Segment, scan: Scan, radii: np.ndarray, advance: Advance) -> Within:
    collector = Within(radii, segment.row_numbers())
    _join(segment, scan, radii, collector.keep, advance)
    return collector


def _join(
    segment: Segment, scan: Scan, limits: np.ndarray, deliver: Deliver, advance: Advance
) -> None:
    """Deliver every row to each other row whose limit it is within. Queries go by position."""
    count, numbers = len(segment), segment.row_numbers()
    order, ranks = np.argsort(-limits, kind="stable"), np.empty(count, np.int64)
    ranks[order], asking = np.arange(count), order[: count - np.isnan(limits).sum()]
    ordered = scan.rearranged(order)
    visit = segment.visits(Prepared([ordered]), None, Within.k, 1)[0]
    by_position = visit.source._replace(first_number=0, numbers=visit.source.numbers[:0])
    visit = visit._replace(source=by_position)

    def find(start: int, own: np.ndarray, everyone: Selection, sink: Sink) -> threads.Task:
        onward = Share(int(np.searchsorted(ordered.starts, start, "right")) - 1)
        each = visit.each * (1 - start / count)
        return visit.find(segment.rows[own], onward, each, sink)

    def block(start: int) -> threads.Task:
        own = asking[start : start + _BLOCK]
        near = Within(limits[own], own)
        yield from threads.uncounted(near.fill(slice(0, len(own)), partial(find, start, own)))
        owners, (distances, others) = near.found.pop()
        later = ranks[others] > start + owners
        firsts, distances, seconds = own[owners[later]], distances[later], others[later]
        deliver(firsts, distances, numbers[seconds])
        both = distances <= limits[seconds]
        deliver(seconds[both], distances[both], numbers[firsts[both]])
        yield len(own) * (2 * (count - start) - len(own)) / count  # its share of the pairs

    blocks = map(block, range(0, len(asking), _BLOCK))
    threads.run(blocks, threads.threads_for(visit.each * count / 2), advance)
