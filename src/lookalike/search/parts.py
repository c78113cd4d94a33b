"""A part of an index: a segment, and which of its rows have not been removed."""

from typing import NamedTuple

import numpy as np

from lookalike.search.inputs import Rows
from lookalike.search.paging import Pages
from lookalike.search.segment import Segment


class Part(NamedTuple):
    segment: Segment
    alive: np.ndarray | None  # by position; None for all
    size: int  # in rows alive
    pages: Pages | None = None  # where its rows lie in a large file

    def rows(self) -> Rows:
        return self.segment.rows if self.alive is None else self.segment.rows[self.alive]

    def row_numbers(self) -> np.ndarray:
        numbers = self.segment.row_numbers()
        return numbers if self.alive is None else numbers[self.alive]

    def numbers_at(self, positions: np.ndarray) -> np.ndarray:
        numbers = self.segment.numbers
        return numbers[positions] if len(numbers) else self.segment.first + positions

    def locate(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which of these row numbers are alive here, and the positions of those."""
        own = self.segment.numbers
        at = np.searchsorted(own, numbers) if len(own) else numbers - self.segment.first
        here = (at >= 0) & (at < len(self.segment))
        here[here] = self.numbers_at(at[here]) == numbers[here]
        if self.alive is not None:
            here[here] = self.alive[at[here]]
        return here, at[here]

    def without(self, positions: np.ndarray) -> "Part":
        """The positions are distinct and alive."""
        if not len(positions):
            return self
        alive = np.ones(len(self.segment), bool) if self.alive is None else self.alive.copy()
        alive[positions] = False
        return self._replace(alive=alive, size=self.size - len(positions))

    def allowed(self, where: np.ndarray | None) -> np.ndarray | None:
        if where is None:
            return self.alive
        picked = np.ascontiguousarray(self.segment.pick(where))
        return picked if self.alive is None else picked & self.alive
