"""Running a search: deal the queries, or the rows, out to threads, one finder after another."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from lookalike.kernels.candidates import Source
from lookalike.kernels.collect import Sink, open_lists
from lookalike.search import threads
from lookalike.search.collectors import Collector, Pilot, Selection
from lookalike.search.dense_distances import distance_matrix
from lookalike.search.finders.base import SAMPLE, Finder, Share, Swamped, as_doubles
from lookalike.search.finders.direct import Direct
from lookalike.search.inputs import Rows
from lookalike.search.metrics import METRICS
from lookalike.search.sampling import comparable

_WORKING_BYTES = 2**24  # for all threads' queries together
_FEWEST_QUERIES = 24  # a thread; with fewer, reading the rows would take longer than comparing
_MUCH_NEARER = 4


class Visit(NamedTuple):
    finder: Finder
    source: Source
    dtype: np.dtype  # of the source's rows
    each: float  # estimated seconds a query
    weight: float  # its share of the whole search, for progress

    def find(self, queries: Rows, share: Share, each: float, sink: Sink) -> threads.Task:
        """As the finder's own, with tiles to fall back on."""
        finder, left = self.finder, queries.shape[0] / share.of
        try:
            for done in finder.find(self.source, queries, share, each, sink):
                left -= done
                yield done
            return
        except Swamped as swamped:
            blocks, queries = swamped.blocks, as_doubles(queries)
        open_lists(sink)  # the limits still hold, and the rows that set them are found again
        for block in blocks:
            if len(positions := block()):
                shape = finder.shape._replace(rows=len(positions))
                direct = Direct(finder.metric, shape, self.dtype, positions)
                task = direct.find(self.source, queries, Share(), direct.plan(1).each, sink)
                yield from threads.uncounted(task)
            yield max(left, 0) / len(blocks)


def search(
    visits: list[Visit],
    later: Iterable[Visit],
    queries: Rows,
    collector: Collector,
    advance: Callable[[float], None],
    answered: np.ndarray | None = None,
) -> None:
    """Make all the visits, for the queries that are not `answered` already.

    Those `later` may be built on the way, and are let go at once.
    """

    def make(visit: Visit, selected: range | np.ndarray) -> None:
        if answered is not None:
            selected = np.compress(~answered[selected], selected)
        if len(selected):
            _make(visit, queries, selected, collector, advance)

    everyone = range(queries.shape[0])
    if len(visits) > 1:
        for visit, selected in _nearest_first(visits, queries):
            make(visit, selected)
    elif visits:
        make(visits[0], everyone)
    for visit in later:
        make(visit, everyone)
        del visit


def _make(
    visit: Visit,
    queries: Rows,
    selected: range | np.ndarray,
    collector: Collector,
    advance: Callable[[float], None],
) -> None:
    finder, count = visit.finder, len(selected)
    each = visit.each + finder.reading() / count
    workers = threads.threads_for(each * count - finder.overhead)  # which threads spend in turn
    groups = min(workers, max(count // _FEWEST_QUERIES, 1)) if finder.shares_rows else workers
    shares = workers // groups if finder.shares_rows else 1
    most = min(
        finder.most_queries,
        max(_WORKING_BYTES // (workers * (finder.bytes_each() + 20 * collector.k)), 1),
    )
    size = -(-count // (-(-count // (most * groups)) * groups))

    def find(share: Share, selection: Selection, sink: Sink) -> threads.Task:
        return visit.find(queries[selection], share, each, sink)

    samples = shares == 1 and 0 < finder.sampled < 0.1 and finder.shape.rows >= 8 * collector.k
    pilot = Pilot(partial(find, SAMPLE), finder.sampled) if samples else None

    def task(start: int, share: Share) -> threads.Task:
        some = selected[start : start + size]
        selection: Selection = slice(some.start, some.stop) if isinstance(some, range) else some
        return collector.fill(selection, partial(find, share), shares == 1, pilot)

    tasks = [task(at, Share(n, shares)) for at in range(0, count, size) for n in range(shares)]
    threads.run(tasks, workers, lambda done: advance(done * visit.weight))


def _nearest_first(
    visits: list[Visit], queries: Rows
) -> Iterator[tuple[Visit, range | np.ndarray]]:
    """Largest finder first, but a query that lies much nearer another's rows starts there.

    A screen cannot tell far rows apart, so it must meet them with a limit that is already low.
    """
    visits = sorted(visits, key=lambda visit: -visit.finder.shape.rows)
    count, centres = queries.shape[0], [visit.finder.centre for visit in visits]
    placed = [at for at, centre in enumerate(centres) if centre is not None]
    homes = np.zeros(count, np.int16)
    metric = visits[0].finder.metric
    if (
        placed[:1] == [0]
        and len(placed) > 1
        and isinstance(queries, np.ndarray)
        and not metric.is_dot
    ):
        points = np.array([centres[at] for at in placed])
        block = max(2**19 // (queries.shape[1] + len(placed)), 1)
        for start in range(0, count, block):
            values = comparable(metric, queries[start : start + block])
            away = distance_matrix(METRICS["euclidean"], values, points)
            away[:, 0] /= _MUCH_NEARER
            homes[start : start + block] = np.take(placed, away.argmin(1))
    for at in np.unique(homes[homes > 0]):
        yield visits[at], np.flatnonzero(homes == at)
    for at, visit in enumerate(visits):
        others = np.flatnonzero(homes != at) if at and (homes == at).any() else range(count)
        if len(others):
            yield visit, others
