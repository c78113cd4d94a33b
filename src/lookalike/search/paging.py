"""Telling the system how a search will read the rows of a memory-mapped index.

Codes are scanned, so reading ahead suits them. Rows are read only for survivors, and by default
each would bring its surroundings with it: up to a thousand times the bytes, which would also push
the codes out of memory. Advice changes speed alone, so threads may overrule each other's.
"""

import math
import mmap
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

_LEAST_BYTES = 2**25  # fewer are read whole in no time
_SEEK_BYTES = 2**16  # a disk reads about this much in a row in the time of one scattered page
# Counted on normal rows of 128 columns: those scored for each that enters the nearest k, and the
# share of the first part that a scan passes before it scores any.
_SCORED_EACH, _HEAD_START = 2, 1 / 8


class Pages(NamedTuple):
    """The stretch of a mapped file that holds an array."""

    file: mmap.mmap
    start: int
    length: int

    @classmethod
    def of(cls, array: Any) -> "Pages | None":
        """None for an array that is small or in memory, and on systems that take no advice."""
        owner = array
        while isinstance(owner, np.ndarray | memoryview):
            owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
        if not isinstance(owner, mmap.mmap) or not hasattr(mmap, "MADV_RANDOM"):
            return None
        offset = array.ctypes.data - np.frombuffer(owner, np.uint8).ctypes.data
        start = offset - offset % mmap.PAGESIZE
        return (
            cls(owner, start, offset + array.nbytes - start)
            if array.nbytes >= _LEAST_BYTES
            else None
        )

    def are_scattered(self, wanted: int, rows: int, earlier: int) -> bool:
        """Whether to read single pages, when `wanted` nearest rows are sought in all.

        The limits that `earlier` rows have left let fewer in: the n-th row enters with chance k/n.
        """
        entrants = wanted * math.log1p(rows / max(earlier, rows * _HEAD_START))
        return entrants * _SCORED_EACH * _SEEK_BYTES < self.length


@contextmanager
def without_reading_ahead(stretches: list[Pages]) -> Iterator[None]:
    """Only for the block: saving, copying and self-joins read the same rows from end to end."""
    try:
        for file, start, length in stretches:
            file.madvise(mmap.MADV_RANDOM, start, length)
        yield
    finally:
        for file, start, length in stretches:
            file.madvise(mmap.MADV_NORMAL, start, length)
