"""What runs on the workers: building a shard, searching it, and merging the shards' answers.

Each task takes one thread. Dask runs as many of them at once as a worker has threads.
"""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lookalike import storage
from lookalike.search import Index, files, inputs, merge_nearest, records, using_threads

Flat = tuple[np.ndarray, np.ndarray, np.ndarray]  # distances, row numbers, offsets


class Batch(NamedTuple):
    queries: inputs.Rows
    own_rows: np.ndarray | None = None  # the queries' numbers, if they are rows of the index


class Shard:
    """An index of the rows from `first` on. Dask weighs it, and so takes tasks to it."""

    def __init__(self, index: Index, first: int, size: int) -> None:
        self.index, self.first, self._size = index, first, size

    def __sizeof__(self) -> int:
        return self._size


class MappedShard(Shard):
    """Some parts of an index file that every worker can read. It travels as their names."""

    def __init__(self, path: Path, stamp: tuple[int, int], places: range, numbers: range) -> None:
        self._arguments = path, stamp, places, numbers
        record = storage.load(path)
        files.check_unchanged(path, stamp)
        record = records.some_parts(record, places, numbers.start, numbers.stop)
        super().__init__(Index.from_record(record), numbers.start, 0)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._arguments


@using_threads(1)
def build(rows: Any, first: int, options: dict[str, Any]) -> Shard:
    rows = inputs.as_rows(rows)
    inputs.check_finite(rows, "rows", first)
    index = Index(rows, **options).prepare()
    return Shard(index, first, rows.size * (rows.dtype.itemsize + 1))


@using_threads(1)
def read_and_build(source: files.RowFiles, numbers: range, options: dict[str, Any]) -> Shard:
    return build(source[numbers.start : numbers.stop], numbers.start, options)


def size(shard: Shard, where: np.ndarray | None = None) -> int:
    """How many rows can be found."""
    return len(shard.index) if where is None else int(where[shard.index.row_numbers].sum())


def plan(shard: Shard, k: int) -> str:
    return shard.index.plan(k)


def row_numbers(shard: Shard) -> np.ndarray:
    return shard.index.row_numbers + shard.first


def take(shard: Shard, numbers: np.ndarray) -> inputs.Rows:
    absent = numbers[~np.isin(numbers, row_numbers(shard))]
    if len(absent):
        raise ValueError(f"row {absent[0]} is not in the index")
    return shard.index.take(numbers - shard.first)


def own_batch(shard: Shard, start: int, stop: int) -> Batch:
    numbers = shard.index.row_numbers[start:stop]
    return Batch(shard.index.take(numbers), numbers + shard.first)


@using_threads(1)
def nearest(shard: Shard, where: np.ndarray | None, batch: Batch, k: int) -> tuple[Any, Any]:
    distances, rows = shard.index.search(batch.queries, k, where)
    return distances, rows + shard.first


@using_threads(1)
def within(shard: Shard, where: np.ndarray | None, batch: Batch, radii: np.ndarray) -> Flat:
    distances, rows, offsets = shard.index.within_flat(batch.queries, radii, where)
    return distances, rows + shard.first, offsets


def merged_nearest(batch: Batch, k: int, *answers: tuple[Any, Any]) -> tuple[Any, Any]:
    """For the index's own rows, the shards were asked for one more than k."""
    distances, rows = (list(each) for each in zip(*answers, strict=True))
    if batch.own_rows is None:
        return merge_nearest(distances, rows, k)
    found, numbers = merge_nearest(distances, rows, k + 1)
    # Each row itself goes last. One with more than k copies before it has not found itself.
    others = (numbers == batch.own_rows[:, None]).argsort(1, stable=True)[:, :k]
    return np.take_along_axis(found, others, 1), np.take_along_axis(numbers, others, 1)


def merged_within(batch: Batch, *answers: Flat) -> Flat:
    everyone = np.arange(batch.queries.shape[0])
    owners = np.concatenate([np.repeat(everyone, np.diff(answer[2])) for answer in answers])
    distances, rows = (np.concatenate([answer[at] for answer in answers]) for at in (0, 1))
    order = np.lexsort((rows, distances, owners))
    if batch.own_rows is not None:
        order = order[rows[order] != batch.own_rows[owners[order]]]
    return distances[order], rows[order], owners[order].searchsorted(np.arange(len(everyone) + 1))
