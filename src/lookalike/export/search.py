"""An exact search in standard operators.

A screen picks a few more than k candidates, and they are scored in float64. The k-th of those
distances gives a limit. If even the last candidate's bound is not under it, no other row's is, and
the answer is proven. Any other query, such as one with many ties, scores every row whose bound is.
Rows are always scored in the order of their numbers, and ONNX's TopK gives a tie to the first.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from lookalike.export.formulas import Formula
from lookalike.export.graph import DOUBLE, INT, SINGLE, Value, counting, joined
from lookalike.export.screens import screen_for
from lookalike.progress import Progress, track
from lookalike.search import Index
from lookalike.search.inputs import checked_k, is_sparse

# Measured on letter, word2vec and MiniLM vectors, in onnxruntime on two cores.
PART_ROWS, PART_CELLS = 2**17, 2**24  # the most in one matrix product
BOUND_CELLS = 2**21  # queries × rows that stay in the cache
SCORED_CELLS = 2**17  # pairs × columns at a time
MOST_QUERIES = 256
GROUP = 32  # rows whose least bound stands for them all
SPARE, SPARE_SHARE = 8, 0.1  # candidates beyond k


class Search:
    """Rows of an index, ready to go into a graph. Answers are places in `numbers`."""

    def __init__(self, index: Index, progress: Progress, numbers: np.ndarray | None = None) -> None:
        index = index.to("cpu")  # which also keeps other threads' changes out
        self.index, self.width = index, index.width
        self.numbers = index.row_numbers if numbers is None else numbers
        if not len(self):
            raise ValueError("the index has no rows")
        if is_sparse(first := index.take(self.numbers[0])):
            raise ValueError("sparse rows cannot be exported: ONNX has no operators for them")
        self.dtype = SINGLE if first.dtype in (np.float16, SINGLE) else DOUBLE
        most = min(PART_ROWS, max(PART_CELLS // self.width, 1))
        self.parts, start = [], 0
        with track(progress, "Exporting", len(self)) as advance:
            for some in np.array_split(self.numbers, math.ceil(len(self) / most)):
                self.parts.append(_Part(index.take(some), start, Formula(index)))
                start += len(some)
                advance(len(some))

    def __len__(self) -> int:
        return len(self.numbers)

    def batch_rows(self, k: int) -> int:
        """How many queries may go to `nearest` at a time."""
        rows = self.parts[0].count
        scored = min(_candidates(k), rows) * self.width
        # Wide rows cost more to read than their bounds do, so more queries share each reading.
        wanted = max(BOUND_CELLS // rows, self.width)
        return max(min(wanted, 8 * SCORED_CELLS // scored, MOST_QUERIES), 1)

    def nearest(self, queries: Value, k: int) -> Sequence[Value]:
        """The (queries, k) distances and places."""
        k = checked_k(k, len(self))
        return self._merged(lambda part: part.nearest(queries, min(k, part.count)), k)

    def within(self, query: Value, radius: float) -> Sequence[Value]:
        """For a batch of one, the (1, found) distances and places, nearest first."""
        return self._merged(lambda part: part.within(query, radius), None)

    def _merged(self, find: Callable[["_Part"], Sequence[Value]], k: int | None) -> Sequence[Value]:
        answers = [find(part) for part in self.parts]
        distances = joined([found for found, _ in answers], 1)
        places = joined(
            [at + part.start for (_, at), part in zip(answers, self.parts, strict=True)], 1
        )
        if k and len(answers) == 1:
            return distances, places
        distances, order = distances.smallest(k or distances.shape.take(1))
        return distances, places.pick(order)


class _Part:
    def __init__(self, rows: np.ndarray, start: int, formula: Formula) -> None:
        self.count, self.start, self.formula = len(rows), start, formula
        rows = np.pad(rows, [(0, -len(rows) % GROUP), (0, 0)], "edge")
        self.rows = rows.astype(SINGLE if np.can_cast(rows.dtype, SINGLE) else DOUBLE, copy=False)
        self.screen = screen_for(self.rows, self.count, formula)

    def nearest(self, queries: Value, k: int) -> Sequence[Value]:
        graph, wanted = queries.graph, min(_candidates(k), self.count)
        bounds, limit_of = self.screen(queries)
        least, candidates = self._least(bounds, wanted)
        # Sorted, for ties' sake. Every runtime's TopK takes float32, in which places are exact.
        candidates = candidates.cast(SINGLE).smallest(wanted)[0].cast(INT)
        distances, order = self._distances(queries, candidates).smallest(k)
        answer = [distances, candidates.pick(order)]
        if wanted == self.count:
            return answer
        limits = limit_of(distances.slice(k - 1, k, 1))
        unproven = (least.slice(wanted - 1, wanted, 1) < limits).true_places()

        def mend(trip: Value, *answer: Value) -> list[Value]:
            at = unproven.slice(trip, trip + 1)
            possible = (bounds.take(at) < limits.take(at)).true_places()
            mended = self._scan(queries.take(at), possible, k)
            return [
                whole.apply("ScatterND", at.with_axis(0), line)
                for whole, line in zip(answer, mended, strict=True)
            ]

        return graph.fold(unproven.length, answer, mend)

    def within(self, query: Value, radius: float) -> Sequence[Value]:
        bounds, limit_of = self.screen(query)
        places = (bounds < limit_of(query.graph.constant(radius, DOUBLE))).true_places()
        distances = self._distances_in_blocks(query, places)
        inside = (distances <= radius).true_places()
        return distances.take(inside).with_axis(0), places.take(inside).with_axis(0)

    def _least(self, bounds: Value, wanted: int) -> Sequence[Value]:
        """`bounds.smallest(wanted)` but for ties. They lie in the groups with the least minima."""
        groups = len(self.rows) // GROUP
        if groups < 3 * wanted:
            return bounds.smallest(wanted)
        _, chosen = bounds.reshape(0, groups, GROUP).min().smallest(wanted)
        firsts = (counting(bounds.length) * groups).with_axis(1)
        members = bounds.reshape(-1, GROUP).take(firsts + chosen)
        least, at = members.reshape(0, -1).smallest(wanted)
        return least, chosen.pick(at / GROUP) * GROUP + at % GROUP

    def _scan(self, query: Value, places: Value, k: int) -> Sequence[Value]:
        """One query's (1, k) answer among the rows at these ascending places."""
        distances, order = self._distances_in_blocks(query, places).with_axis(0).smallest(k)
        return distances, places.take(order)

    def _distances_in_blocks(self, query: Value, places: Value) -> Value:
        def score(block: Value) -> list[Value]:
            return [self._distances(query, block.with_axis(0)).reshape(-1)]

        most = max(SCORED_CELLS // self.formula.width, 8)
        return query.graph.batched(score, [places], most, [[]])[0]

    def _distances(self, queries: Value, places: Value) -> Value:
        return self.formula(queries, queries.graph.constant(self.rows).take(places))


def _candidates(k: int) -> int:
    return k + SPARE + int(k * SPARE_SHARE)
