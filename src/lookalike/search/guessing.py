"""Large k: guess each query's k-th distance from a sample, and search within the guess.

Unaided, about k·ln(rows / k) rows enter a query's best k on the way, and each is scored exactly.
A guess that proves too low leaves its query short of rows, and that query is searched again.
"""

import math
from collections.abc import Callable

from lookalike.kernels.collect import NO_ROW, Sink
from lookalike.search.collectors import Nearest, Selection
from lookalike.search.finders.base import Finder, Share
from lookalike.search.threads import Task

_SAMPLE = Share(0, 16)
_LEAST_K = 48
_LEAST_ROWS = 8192
_SAFETY = 3  # standard deviations


def pays(finder: Finder, collector: Nearest, selection: slice) -> bool:
    k = collector.k
    large = k >= _LEAST_K and finder.shape.rows >= max(8 * k, _LEAST_ROWS)
    # Starting over would lose whatever another finder has found.
    return (
        large and finder.sampled(_SAMPLE) > 0 and bool((collector.rows[selection] == NO_ROW).all())
    )


def fill(
    finder: Finder,
    collector: Nearest,
    selection: slice,
    find: Callable[[Selection, Share], Callable[[Sink], Task]],
) -> Task:
    expected = collector.k * finder.sampled(_SAMPLE)
    rank = math.ceil(expected + _SAFETY * math.sqrt(expected) + 1)
    pilot = Nearest(rank, collector.own_rows[selection])
    yield from _uncounted(pilot.fill(slice(None), True, find(selection, _SAMPLE)))
    collector.limits[selection] = pilot.limits
    yield from collector.fill(selection, True, find(selection, Share()))
    if len(short := collector.start_over_if_short(selection)):
        yield from _uncounted(collector.fill(short, True, find(short, Share())))


def _uncounted(task: Task) -> Task:
    return (0 for _ in task)
