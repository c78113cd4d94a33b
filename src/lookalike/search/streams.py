"""Rows that may not fit in memory, a batch at a time: files, large arrays, or given batches."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np

from lookalike.search import files, inputs


class Stream:
    """It can be read once. `total` is None for batches, which cannot be counted beforehand."""

    def __init__(
        self,
        source: Any,
        name: str,
        columns: Sequence[str] | None = None,
        usual: Sequence[str] = (),
    ) -> None:
        self._given = None
        if files.is_files(source):
            source = files.RowFiles(source, columns, usual)
        elif columns is not None:
            raise ValueError(f"columns picks those of Parquet files, and {name} are not files")
        elif isinstance(source, Iterator) or _is_list_of_batches(source):
            rest = iter(source)
            source = next(rest, np.empty((0, 0)))
            self._given = chain([source], rest) if np.shape(source) != (0, 0) else rest
        if len(getattr(source, "shape", ())) != 2 or inputs.is_sparse(source):
            source = inputs.as_batch(source, name)
        self.source, self.columns = source, inputs.column_names(source)
        self.total: Any = None if self._given else source.shape[0]

    def batches(self, size: int) -> Iterator[Any]:
        """Slices of `size` rows, or the batches as they were given. They are not checked."""
        if self._given:
            return self._given
        return (self.source[at : at + size] for at in range(0, self.source.shape[0], size))


def _is_list_of_batches(source: Any) -> bool:
    return isinstance(source, list | tuple) and any(
        len(getattr(first, "shape", ())) == 2 for first in source[:1]
    )


def regrouped(batches: Iterable[np.ndarray], size: int) -> Iterator[np.ndarray]:
    """The same rows in C-ordered arrays of `size`, and then the rest."""
    held: list[np.ndarray] = []
    room = size
    for batch in batches:
        while len(batch) >= room:
            held.append(batch[:room])
            batch, room = batch[room:], size
            yield _joined(held)
        if len(batch):
            held.append(batch.copy())  # its maker may fill the same memory again
            room -= len(batch)
        del batch
    if held:
        yield _joined(held)


def _joined(held: list[np.ndarray]) -> np.ndarray:
    """Empties the list, so that the pieces are let go."""
    rows = inputs.contiguous(held[0] if len(held) == 1 else np.concatenate(held))
    held.clear()
    return rows
