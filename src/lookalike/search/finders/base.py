"""What the engine asks of a finder."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np

from lookalike.kernels.candidates import Source
from lookalike.kernels.collect import Sink
from lookalike.kernels.jit import frozen
from lookalike.search import planner
from lookalike.search.inputs import Rows
from lookalike.search.metrics import Metric
from lookalike.search.threads import STEP_SECONDS, Task
from lookalike.storage import Record


class Share(NamedTuple):
    """A part of the rows: of a scan's cells, every `of`-th from `number` on.

    Threads take one each when there are too few queries to divide.
    """

    number: int = 0
    of: int = 1


SAMPLE = Share(1, 16)


class Swamped(Exception):
    """So many rows pass a screen that scoring them all in tiles is quicker."""

    def __init__(self, blocks: list[Callable[[], np.ndarray]]) -> None:
        self.blocks = blocks  # each gives some of the share's positions


class Finder(ABC):
    """Finds candidates among some of a segment's rows. Many threads may use it at once."""

    method: ClassVar[planner.Method]
    shares_rows = True  # it can divide its rows among threads
    most_queries = 1024  # in one call, which is as many as stay in cache
    overhead = 100e-6  # seconds of Python in one call
    sampled = 0.0  # the fraction of the rows in the share `SAMPLE`, if that is a fair sample

    def __init__(self, metric: Metric, shape: planner.Shape, centre: np.ndarray | None) -> None:
        self.metric, self.shape, self.centre = metric, shape, centre

    def plan(self, k: float) -> planner.Plan:
        return planner.estimate(self.method, self.metric, self.shape, k)

    def reading(self) -> float:
        """The seconds that the rows take to come from memory, however few the queries."""
        return 0.0

    def bytes_each(self) -> int:
        """The working memory for one query."""
        return 16 * self.shape.width

    @abstractmethod
    def find(self, source: Source, queries: Rows, share: Share, each: float, sink: Sink) -> Task:
        """Offer every row that may be within a query's limit, at about `each` seconds a query.

        The amounts yielded add up to the number of queries over the number of shares. A finder may
        give up half way, by raising `Swamped`.
        """

    def to_record(self) -> Record:
        raise NotImplementedError(f"a {self.method} finder has nothing to store")


def as_doubles(queries: Rows) -> np.ndarray:
    dense = queries if type(queries) is np.ndarray else queries.toarray()
    return frozen(np.require(dense, np.float64, ["C", "A"]))


def steps(start: int, stop: int, seconds: float) -> list[tuple[int, int]]:
    """Cut a range, which takes this long in all, into stretches short enough to wait for."""
    if seconds <= STEP_SECONDS:
        return [(start, stop)]
    size = max(1, int((stop - start) * STEP_SECONDS / seconds))
    return [(at, min(at + size, stop)) for at in range(start, stop, size)]


def stored(record: Record, name: str, dtype: Any, *shape: int | None) -> np.ndarray:
    """An array from a file, which must be of this dtype and shape: kernels will not check."""
    array = record.arrays[name]
    fits = array.ndim == len(shape) and all(
        wanted in (None, size) for size, wanted in zip(array.shape, shape, strict=True)
    )
    if array.dtype != dtype or not fits:
        raise ValueError(f"its {name} are {array.dtype} of shape {array.shape}")
    return frozen(np.require(array, requirements=["C", "A"]))
