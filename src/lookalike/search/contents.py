"""An index's contents at one moment. A change makes new contents, so a search needs no lock."""

from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from lookalike.progress import Progress, track
from lookalike.search import engine, inputs
from lookalike.search.collectors import Collector, Nearest, Within
from lookalike.search.inputs import Rows
from lookalike.search.metrics import Metric
from lookalike.search.segment import Segment

USUAL_K = 10
USUAL_QUERIES = 2000  # what an index is prepared for before it has been searched
_SMALL_VALUES = 2**16  # a segment under this is prepared only when searches call for it
_MOST_MERGED_BYTES = 2**28


class Part(NamedTuple):
    segment: Segment
    alive: np.ndarray | None  # by position; None for all
    count: int  # of rows alive

    def rows(self) -> Rows:
        return self.segment.rows if self.alive is None else self.segment.rows[self.alive]

    def row_numbers(self) -> np.ndarray:
        numbers = self.segment.row_numbers()
        return numbers if self.alive is None else numbers[self.alive]

    def allowed(self, where: np.ndarray | None) -> np.ndarray | None:
        if where is None:
            return self.alive
        picked = np.ascontiguousarray(self.segment.pick(where))
        return picked if self.alive is None else picked & self.alive


def new_part(metric: Metric, rows: Rows, first: int, numbers: np.ndarray | None = None) -> Part:
    """Rows that the part may keep, prepared for everyday use."""
    segment = Segment(metric, rows, first, numbers)
    if not segment.is_sparse and rows.size >= _SMALL_VALUES:
        segment.expect(max(USUAL_QUERIES, len(rows) // 50), USUAL_K, clustered_for=0)
    return Part(segment, None, len(segment))


class Contents(NamedTuple):
    metric: Metric
    width: int
    is_sparse: bool
    parts: tuple[Part, ...]  # in the order of their row numbers
    next_number: int

    @classmethod
    def of(cls, part: Part) -> "Contents":
        segment = part.segment
        return cls(segment.metric, segment.shape.width, segment.is_sparse, (part,), len(segment))

    def size(self) -> int:
        return sum(part.count for part in self.parts)

    def row_numbers(self) -> np.ndarray:
        return np.concatenate([np.empty(0, np.int64), *(part.row_numbers() for part in self.parts)])

    def rows(self) -> Rows:
        blocks = [part.rows() for part in self.parts] or [np.empty((0, self.width))]
        return blocks[0] if len(blocks) == 1 else _stacked(blocks)

    def conformed(self, data: Any, name: str) -> Rows:
        """Finite rows of the right width, which are sparse if these contents are."""
        rows = inputs.as_batch(data, name, self.width)
        inputs.check_finite(rows, name)
        return inputs.as_sparse(rows, name) if self.is_sparse else rows

    def nearest(
        self, queries: Rows | None, k: int, where: Any, progress: Progress
    ) -> tuple[np.ndarray, np.ndarray]:
        allowed, available, joined = self._allowed(where), 0, queries is None
        for part, mask in zip(self.parts, allowed, strict=True):
            available += part.count if mask is None else int(np.count_nonzero(mask))
        k = inputs.checked_k(k, available - joined, joined)
        queries, own_rows = self._with_own_rows(queries)
        collector = Nearest(k, own_rows)
        self._search(queries, allowed, collector, progress)
        return collector.result()

    def within(
        self, queries: Rows | None, radius: Any, where: Any, progress: Progress
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        queries, own_rows = self._with_own_rows(queries)
        collector = Within(_radii(radius, len(own_rows), self.metric), own_rows)
        self._search(queries, self._allowed(where), collector, progress)
        return collector.result()

    def _with_own_rows(self, queries: Rows | None) -> tuple[Rows, np.ndarray]:
        if queries is None:
            return self.rows(), self.row_numbers()
        own_rows = np.empty(queries.shape[0], np.int64)
        own_rows.fill(-1)
        return queries, own_rows

    def _allowed(self, where: Any) -> list[np.ndarray | None]:
        if where is not None:
            where = inputs.as_array(where, "where")
            if where.dtype != bool:
                raise TypeError(f"where must be a boolean mask over row numbers, not {where.dtype}")
            if where.shape != (self.next_number,):
                raise ValueError(
                    f"where must have one entry for each of the {self.next_number} row numbers "
                    f"given out so far, but has shape {where.shape}"
                )
        return [part.allowed(where) for part in self.parts]

    def _search(
        self,
        queries: Rows,
        allowed: list[np.ndarray | None],
        collector: Collector,
        progress: Progress,
    ) -> None:
        count, size, ready, later = queries.shape[0], self.size(), [], []
        if not count:
            return
        for part, mask in zip(self.parts, allowed, strict=True):
            visits, more = part.segment.visits(mask, count, collector.k, part.count / size)
            ready += visits
            later += [more] if more else []
        with track(progress, "Searching", count) as advance:
            engine.search(ready, chain(*later), queries, collector, advance)

    def with_rows(self, rows: Rows) -> "Contents":
        """Add rows that the index may keep, merging the last parts while they are of like size.

        So there are few parts, and each row is copied a number of times that grows as a logarithm.
        """
        merged, count = 0, rows.shape[0]
        for part in reversed(self.parts):
            values = part.segment.rows.data if self.is_sparse else part.segment.rows
            if part.count > 4 * count or values.nbytes > _MOST_MERGED_BYTES:
                break
            merged, count = merged + 1, count + part.count
        kept, taken = self.parts[: len(self.parts) - merged], self.parts[len(self.parts) - merged :]
        end = self.next_number + rows.shape[0]
        if taken:
            numbers = [*(part.row_numbers() for part in taken), np.arange(self.next_number, end)]
            part = self._rebuilt(
                _stacked([*(part.rows() for part in taken), rows]), np.concatenate(numbers)
            )
        else:
            part = new_part(self.metric, rows, self.next_number)
        return self._replace(parts=(*kept, part), next_number=end)

    def without(self, numbers: np.ndarray) -> "Contents":
        """Remove distinct, ascending row numbers. A part is rebuilt once it is half empty."""
        parts, found = [], np.zeros(len(numbers), bool)
        for part in self.parts:
            segment = part.segment
            own = segment.numbers
            at = np.searchsorted(own, numbers) if len(own) else numbers - segment.first
            here = (at >= 0) & (at < len(segment))
            here[here] = own[at[here]] == numbers[here] if len(own) else True
            if here.any():
                alive = np.ones(len(segment), bool) if part.alive is None else part.alive.copy()
                found[here] = alive[at[here]]
                alive[at[here]] = False
                part = Part(segment, alive, int(np.count_nonzero(alive)))
            parts.append(part)
        if not found.all():
            raise ValueError(
                f"row {numbers[found.argmin()]} is not in the index; nothing was removed"
            )
        return self._replace(
            parts=tuple(
                part if 2 * part.count > len(part.segment) else self.compacted(part)
                for part in parts
                if part.count
            )
        )

    def compacted(self, part: Part) -> Part:
        """The part without the rows that were removed from it."""
        return part if part.alive is None else self._rebuilt(part.rows(), part.row_numbers())

    def _rebuilt(self, rows: Rows, numbers: np.ndarray) -> Part:
        counting_up = numbers[-1] - numbers[0] + 1 == len(numbers)
        return new_part(self.metric, rows, int(numbers[0]), None if counting_up else numbers)


def _stacked(blocks: list[Rows]) -> Any:
    """NumPy's common dtype keeps each value's float64 reading, so no distance changes."""
    if inputs.is_sparse(blocks[0]):
        from scipy.sparse import vstack

        return vstack(blocks, "csr")
    return np.concatenate(blocks)


def _radii(radius: Any, count: int, metric: Metric) -> np.ndarray:
    radii = inputs.as_array(radius, "radius").astype(np.float64)
    if radii.shape not in ((), (count,)):
        raise ValueError(
            f"radius must be one number or {count} of them, but has shape {radii.shape}"
        )
    if np.isnan(radii).any() or (not metric.is_dot and (radii < 0).any()):
        raise ValueError(f"radius must be a number from 0, not {radii.min()}")
    return np.broadcast_to(radii, count).copy()
