"""An index's contents at one moment. A change makes new contents, so a search needs no lock."""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lookalike.progress import Advance, Progress, track
from lookalike.search import devices, engine, inputs, joining, visiting
from lookalike.search.building import UNPREPARED
from lookalike.search.collectors import Collector, Nearest, Within
from lookalike.search.finders.scan import Scan
from lookalike.search.inputs import Rows
from lookalike.search.metrics import Metric
from lookalike.search.paging import without_reading_ahead
from lookalike.search.parts import Part
from lookalike.search.segment import Segment

if TYPE_CHECKING:
    from lookalike.search.gpu import Device

USUAL_K = 10
MANY_QUERIES = 10**9  # enough to pay for any preparation
USUAL_QUERIES = 2000  # what an index is prepared for before it has been searched
_SMALL_VALUES = 2**18  # a segment under this is prepared only when searches call for it
_MOST_MERGED_BYTES = 2**28
_AS_USUAL = nullcontext()


class Contents(NamedTuple):
    metric: Metric
    width: int
    is_sparse: bool
    parts: tuple[Part, ...]  # in the order of their row numbers
    next_number: int
    device: "Device | None" = None  # None for the CPU

    @classmethod
    def of(cls, part: Part) -> "Contents":
        segment = part.segment
        return cls(segment.metric, segment.shape.width, segment.is_sparse, (part,), len(segment))

    def on(self, name: str) -> "Contents":
        """The same rows, to be searched on the device of this full name."""
        if name == devices.CPU:
            return self._replace(device=None)
        return self._replace(
            device=devices.open_device(name, self.metric, self.width, self.is_sparse)
        )

    def size(self) -> int:
        return sum(part.size for part in self.parts)

    def row_numbers(self) -> np.ndarray:
        return np.concatenate([np.empty(0, np.int64), *(part.row_numbers() for part in self.parts)])

    def rows(self) -> Rows:
        blocks = [part.rows() for part in self.parts] or [np.empty((0, self.width))]
        return blocks[0] if len(blocks) == 1 else _stacked(blocks)

    def take(self, numbers: np.ndarray) -> Rows:
        """The rows with these numbers. No others are read."""
        places = self._located(numbers)
        taken = [(part.segment.rows[at], here) for part, here, at in places if len(at)]
        if not taken:
            return self.parts[0].segment.rows[:0] if self.parts else self.rows()
        order = np.concatenate([np.flatnonzero(here) for _, here in taken]).argsort()
        return _stacked([rows for rows, _ in taken])[order]

    def _located(
        self, numbers: np.ndarray, then: str = ""
    ) -> list[tuple[Part, np.ndarray, np.ndarray]]:
        places = [(part, *part.locate(numbers)) for part in self.parts]
        found = np.zeros(len(numbers), bool)
        for _, here, _ in places:
            found |= here
        if not found.all():
            raise ValueError(f"row {numbers[found.argmin()]} is not in the index{then}")
        return places

    def own_batches(self, size: int = 2**62) -> Iterator[tuple[Rows, np.ndarray]]:
        """The live rows and their numbers, never from two parts at once: that would copy them."""
        for part in self.parts:
            rows, numbers = part.rows(), part.row_numbers()
            for start in range(0, part.size, size):
                some = slice(start, start + size)
                yield (rows, numbers) if part.size <= size else (rows[some], numbers[some])

    def conformed(self, data: Any, name: str) -> Rows:
        """Finite rows of the right width, which are sparse if these contents are."""
        rows = inputs.as_batch(data, name, self.width)
        inputs.check_finite(rows, name)
        return inputs.as_sparse(rows, name) if self.is_sparse else rows

    def nearest(
        self,
        queries: Rows | None,
        k: int,
        where: Any,
        progress: Progress,
        own_rows: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Queries that are rows of these contents come with their numbers, `own_rows`."""
        plain = where is None and own_rows is None and not (progress or self.device)
        if plain and len(self.parts) == 1 and self.parts[0].alive is None:
            answer = visiting.nearest_if_small(self.parts[0].segment, queries, k)
            if answer:
                return answer
        allowed, available = self._allowed(where), 0
        for part, mask in zip(self.parts, allowed, strict=True):
            available += part.size if mask is None else int(np.count_nonzero(mask))
        joined = queries is None or own_rows is not None
        k = inputs.checked_k(k, available - joined, joined)
        count, answers = self.size() if queries is None else queries.shape[0], []
        inputs.check_result_size(count * k)
        with track(progress, "Searching", count) as advance:
            if queries is None and (join := self._join(allowed, k)):
                return joining.nearest(*join, k, advance).result()
            for batch, numbers in self._batches(queries, own_rows):
                collector = Nearest(k, numbers)
                self._search(batch, allowed, collector, advance)
                answers.append(collector.result())
        if len(answers) == 1:
            return answers[0]
        distances, rows = map(np.concatenate, zip(*answers, strict=True))
        return distances, rows

    def within(
        self, queries: Rows | None, radius: Any, where: Any, progress: Progress
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        count, answers = self.size() if queries is None else queries.shape[0], []
        radii, allowed = checked_radii(radius, count, self.metric), self._allowed(where)
        with track(progress, "Searching", count) as advance:
            if queries is None and (join := self._join(allowed, USUAL_K)):
                return joining.within(*join, radii, advance).result()
            for batch, numbers in self._batches(queries, None):
                collector, radii = Within(radii[: len(numbers)], numbers), radii[len(numbers) :]
                self._search(batch, allowed, collector, advance)
                answers.append(collector.result())
        return answers[0] if len(answers) == 1 else joined_lists(answers)

    def _join(self, allowed: list[np.ndarray | None], k: int) -> tuple[Segment, Scan] | None:
        """What a self-join needs to compare each pair once, where that can be done and pays."""
        if self.device or len(self.parts) != 1 or allowed[0] is not None or self.parts[0].pages:
            return None
        scan = joining.scan_to_join(self.parts[0].segment, k)
        return (self.parts[0].segment, scan) if scan else None

    def _batches(
        self, queries: Rows | None, own_rows: np.ndarray | None
    ) -> Iterable[tuple[Rows, np.ndarray]]:
        if queries is None:
            return self.own_batches()
        if own_rows is None:
            own_rows = np.empty(queries.shape[0], np.int64)
            own_rows.fill(-1)
        return ((queries, own_rows),)

    def _allowed(self, where: Any) -> list[np.ndarray | None]:
        if where is not None:
            where = checked_mask(where, self.next_number)
        return [part.allowed(where) for part in self.parts]

    def _search(
        self,
        queries: Rows,
        allowed: list[np.ndarray | None],
        collector: Collector,
        advance: Advance,
    ) -> None:
        count, size, ready, later = queries.shape[0], self.size(), [], []
        if not count:
            return
        if self.device:
            self._search_on(self.device, queries, allowed, collector, advance)
            return
        scattered, earlier, screened = [], 0, False
        for part, mask in zip(self.parts, allowed, strict=True):
            visits, more = visiting.visits(part.segment, mask, count, collector.k, part.size / size)
            ready += visits
            later += [more] if more else []
            # An unprepared search must meet every row, since that is how it learns of a NaN.
            screens = any(visit.finder.method not in UNPREPARED for visit in visits)
            screened |= screens or bool(more)
            if part.pages and screens:
                if part.pages.are_scattered(count * collector.k, part.size, earlier):
                    scattered.append(part.pages)
                earlier += part.size
        with without_reading_ahead(scattered) if scattered else _AS_USUAL:
            zeros = self._answer_zeros(queries, allowed, collector) if screened else None
            engine.search(ready, chain(*later), queries, collector, advance, zeros)
        if zeros is not None:
            advance(int(zeros.sum()))

    def _answer_zeros(
        self, queries: Rows, allowed: list[np.ndarray | None], collector: Collector
    ) -> np.ndarray | None:
        """Under cosine and dot all rows tie for a zero query, so only the first can be its best."""
        ties = self.metric.name in ("cosine", "dot") and isinstance(collector, Nearest)
        if not ties or type(queries) is not np.ndarray or queries[:, 0].all():
            return None
        others = np.asarray(queries.any(1))
        if others.all():
            return None
        for part, mask in zip(self.parts, allowed, strict=True):
            visits = visiting.first_rows(part.segment, mask, collector.k + 1)
            engine.search(visits, (), queries, collector, lambda done: None, others)
        return ~others

    def _search_on(
        self,
        device: "Device",
        queries: Rows,
        allowed: list[np.ndarray | None],
        collector: Collector,
        advance: Advance,
    ) -> None:
        stored = sum(len(part.segment) for part in self.parts)
        for part, mask in zip(self.parts, allowed, strict=True):
            source = part.segment.rows, part.numbers_at, mask, device.kept(part.segment)
            device.search(queries, collector, lambda pairs: advance(pairs / stored), *source)

    def with_rows(self, rows: Rows) -> "Contents":
        """Add rows that the index may keep, merging the last parts while they are of like size.

        So there are few parts, and each row is copied a number of times that grows as a logarithm.
        """
        merged, count = 0, rows.shape[0]
        for part in reversed(self.parts):
            values = part.segment.rows.data if self.is_sparse else part.segment.rows
            if part.size > 4 * count or values.nbytes > _MOST_MERGED_BYTES:
                break
            merged, count = merged + 1, count + part.size
        kept, taken = self.parts[: len(self.parts) - merged], self.parts[len(self.parts) - merged :]
        end = self.next_number + rows.shape[0]
        if taken:
            numbers = [*(part.row_numbers() for part in taken), np.arange(self.next_number, end)]
            part = self._rebuilt(
                _stacked([*(part.rows() for part in taken), rows]), np.concatenate(numbers)
            )
        else:
            part = self._new_part(rows, self.next_number)
        return self._replace(parts=(*kept, part), next_number=end)

    def without(self, numbers: np.ndarray) -> "Contents":
        """Remove distinct, ascending row numbers. A part is rebuilt once it is half empty."""
        places = self._located(numbers, "; nothing was removed")
        parts = [part.without(at) for part, _, at in places]
        return self._replace(
            parts=tuple(
                part if 2 * part.size > len(part.segment) else self.compacted(part)
                for part in parts
                if part.size
            )
        )

    def compacted(self, part: Part) -> Part:
        """The part without the rows that were removed from it."""
        return part if part.alive is None else self._rebuilt(part.rows(), part.row_numbers())

    def _rebuilt(self, rows: Rows, numbers: np.ndarray) -> Part:
        counting_up = numbers[-1] - numbers[0] + 1 == len(numbers)
        return self._new_part(rows, int(numbers[0]), None if counting_up else numbers)

    def _new_part(self, rows: Rows, first: int, numbers: np.ndarray | None = None) -> Part:
        """Rows that the part may keep, prepared for everyday use."""
        segment = Segment(self.metric, rows, first, numbers)
        if not (segment.is_sparse or self.device) and rows.size >= _SMALL_VALUES:
            segment.expect(max(USUAL_QUERIES, len(rows) // 50), USUAL_K, clustered_for=0)
        return Part(segment, None, len(segment))


def _stacked(blocks: list[Rows]) -> Any:
    """NumPy's common dtype keeps each value's float64 reading, so no distance changes."""
    if inputs.is_sparse(blocks[0]):
        from scipy.sparse import vstack

        return vstack(blocks, "csr")
    return np.concatenate(blocks)


def joined_lists(
    answers: list[tuple[np.ndarray, np.ndarray, np.ndarray]],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The answers of `within` for one batch of queries after another, as one."""
    inputs.check_result_size(sum(len(answer[0]) for answer in answers))
    none = np.empty(0), np.empty(0, np.int64), np.zeros(2, np.int64)  # gives the first offset
    distances, rows, offsets = zip(none, *answers, strict=True)
    ends = np.concatenate([np.diff(some) for some in offsets]).cumsum()
    return np.concatenate(distances), np.concatenate(rows), ends


def checked_mask(where: Any, count: int) -> np.ndarray:
    where = inputs.as_array(where, "where")
    if where.dtype != bool:
        raise TypeError(f"where must be a boolean mask over row numbers, not {where.dtype}")
    if where.shape != (count,):
        raise ValueError(
            f"where must have one entry for each of the {count} row numbers "
            f"given out so far, but has shape {where.shape}"
        )
    return where


def checked_radii(radius: Any, count: int, metric: Metric) -> np.ndarray:
    radii = inputs.as_array(radius, "radius").astype(np.float64)
    if radii.shape not in ((), (count,)):
        raise ValueError(
            f"radius must be one number or {count} of them, but has shape {radii.shape}"
        )
    if np.isnan(radii).any() or (not metric.is_dot and (radii < 0).any()):
        raise ValueError(f"radius must be a number from 0, not {radii.min()}")
    return np.broadcast_to(radii, count).copy()
