"""`ShardedIndex`: an index whose rows are spread over a cluster's workers."""

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from distributed import Client, Future

from lookalike.distributed import shards
from lookalike.distributed.cluster import current, in_order, result, run, shared, threads_by_worker
from lookalike.distributed.sources import lay_out
from lookalike.progress import Progress, track
from lookalike.search import inputs
from lookalike.search.contents import USUAL_K, Contents, checked_mask, checked_radii, joined_lists
from lookalike.search.index import as_numbers, per_query
from lookalike.search.metrics import resolve

_MOST_BATCH_QUERIES = 4096
_MOST_BATCH_BYTES = 2**26  # of a batch's queries, and of all the shards' answers to it


class _Asked(NamedTuple):
    """A shard that has rows to be found in this search."""

    shard: Future
    where: Future | None
    size: int
    workers: Sequence[str]


class ShardedIndex:
    """Rows to search exactly on a Dask cluster. The answers have the same bits as `Index`'s.

    `rows` is an array or a frame, Dask's too; .npy or Parquet files (a path, a list or a folder,
    with `columns` as in `Index.build`); or a saved index, which brings its own metric. Every worker
    must be able to read the files. The rows are cut into `shards`, by default one for each worker
    or more if they would exceed 1 GB. A shard that is lost with its worker is built again.
    """

    def __init__(
        self,
        rows: Any,
        metric: str | None = None,
        p: float | None = None,
        *,
        eps: float | None = None,
        columns: Sequence[str] | None = None,
        shards: int | None = None,
        client: Client | None = None,
        progress: Progress = False,
    ) -> None:
        if shards is not None and operator.index(shards) < 1:
            raise ValueError(f"the number of shards must be at least 1, not {shards}")
        self.client = current(client)
        given = {"metric": metric, "p": p, "eps": eps}
        options: dict[str, Any] = {
            name: value for name, value in given.items() if value is not None
        }
        layout = lay_out(self.client, rows, options, columns, shards)
        options, self.width, self.columns, self._numbers, self._futures, self.is_mapped = layout
        chosen = resolve(options["metric"], options.get("p"), options.get("eps", 0))
        self.metric, self.p, self.next_number = chosen.name, chosen.p, self._numbers[-1].stop
        self._empty = Contents(chosen, self.width, False, (), 0)
        self._sizes = self._count([None] * len(self._futures), progress)

    def __len__(self) -> int:
        return sum(self._sizes)

    def __repr__(self) -> str:
        rows = f"{len(self):,} rows × {self.width:,} columns"
        return f"<ShardedIndex of {rows} in {len(self._sizes):,} shards, {self.metric}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Free the workers' memory now, as dropping the index would."""
        self._futures = []

    @property
    def _shards(self) -> list[Future]:
        if not self._futures:
            raise ValueError("the index has been closed")
        return self._futures

    @property
    def row_numbers(self) -> np.ndarray:
        return np.concatenate(self._from_each(shards.row_numbers))

    def plan(self, k: int = USUAL_K) -> str:
        """How the rows are searched, a line for each group of them."""
        return "\n".join(self._from_each(shards.plan, k))

    def _from_each(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        futures = [run(self.client, function, shard, *arguments) for shard in self._shards]
        return [result(future) for future in futures]

    def take(self, row_numbers: Any) -> np.ndarray:
        """The rows with these numbers."""
        numbers = as_numbers(row_numbers).ravel()
        homes = np.searchsorted([some.start for some in self._numbers[1:]], numbers, "right")
        futures = [
            run(self.client, shards.take, self._shards[home], numbers[homes == home])
            for home in np.unique(homes)
        ]
        rows = [result(future) for future in futures] or [np.empty((0, self.width))]
        return np.concatenate(rows)[homes.argsort(stable=True).argsort()]

    def search(
        self, queries: Any = None, k: int = 10, where: Any = None, *, progress: Progress = False
    ) -> tuple[Any, Any]:
        """As `Index.search`."""
        batch, asked, joined = self._conformed(queries), self._asked(where), queries is None
        k = inputs.checked_k(k, sum(each.size for each in asked) - joined, joined)
        count = len(self) if joined else batch.shape[0]
        inputs.check_result_size(count * k)

        def submit(some: Future, _: slice) -> Future:
            answers = [
                self._ask(shards.nearest, to, some, min(k + joined, to.size)) for to in asked
            ]
            return run(self.client, shards.merged_nearest, some, k, *answers)

        distances, rows = np.empty((count, k)), np.empty((count, k), np.int64)
        for places, answer in self._answers(batch, k, submit, progress):
            distances[places], rows[places] = answer
        give = inputs.returning(queries)
        return give(distances), give(rows)

    def within(
        self, queries: Any, radius: Any, where: Any = None, *, progress: Progress = False
    ) -> tuple[list[Any], list[Any]]:
        """As `Index.within`."""
        flat = self.within_flat(queries, radius, where, progress=progress)
        return per_query(*flat, inputs.returning(queries))

    def within_flat(
        self, queries: Any, radius: Any, where: Any = None, *, progress: Progress = False
    ) -> shards.Flat:
        """As `Index.within_flat`."""
        batch, asked = self._conformed(queries), self._asked(where, empty_too=True)
        count = len(self) if queries is None else batch.shape[0]
        radii = checked_radii(radius, count, self._empty.metric)

        def submit(some: Future, places: slice) -> Future:
            answers = [self._ask(shards.within, to, some, radii[places]) for to in asked]
            return run(self.client, shards.merged_within, some, *answers)

        return joined_lists([answer for _, answer in self._answers(batch, 1, submit, progress)])

    def _conformed(self, queries: Any) -> inputs.Rows:
        if queries is None:
            return None
        return self._empty.conformed(inputs.in_order_of(queries, self.columns), "queries")

    def _count(self, masks: list[Future | None], progress: Progress = False) -> list[int]:
        pairs = zip(self._shards, masks, strict=True)
        futures, sizes = [run(self.client, shards.size, *pair) for pair in pairs], []
        with track(progress, "Indexing", len(futures)) as advance:
            for future in futures:
                sizes.append(result(future))
                advance(1)
        return sizes

    def _asked(self, where: Any, empty_too: bool = False) -> list[_Asked]:
        masks, sizes = [None] * len(self._shards), self._sizes
        if where is not None:
            where = checked_mask(where, self.next_number)
            masks = [shared(self.client, where[some.start : some.stop]) for some in self._numbers]
            sizes = self._count(masks)
        homes = self.client.who_has(self._shards)
        return [
            _Asked(shard, mask, size, homes.get(shard.key, ()))
            for shard, mask, size in zip(self._shards, masks, sizes, strict=True)
            if size or empty_too
        ]

    def _ask(self, function: Callable[..., Any], to: _Asked, *arguments: Any) -> Future:
        return run(self.client, function, to.shard, to.where, *arguments, near=to.workers)

    def _answers(
        self,
        queries: inputs.Rows,
        k: int,
        submit: Callable[[Future, slice], Future],
        progress: Progress,
    ) -> Iterator[tuple[slice, Any]]:
        """Each batch's place among the queries and its answer, with every thread kept busy."""
        count = len(self) if queries is None else queries.shape[0]
        threads = sum(threads_by_worker(self.client).values()) or 1
        at_once = -(-threads // len(self._sizes))
        fitting = _MOST_BATCH_BYTES // max(8 * self.width, 16 * k * len(self._sizes))
        size = max(min(-(-count // at_once), fitting, _MOST_BATCH_QUERIES), 1)
        batches = self._own_batches(size) if queries is None else self._batches(queries, size)
        places = []

        def futures() -> Iterator[Future]:
            for batch, some in batches:
                places.append(some)
                yield submit(batch, some)

        with track(progress, "Searching", count) as advance:
            for at, answer in enumerate(in_order(futures(), 2 * at_once + 2)):
                yield places[at], answer
                advance(places[at].stop - places[at].start)

    def _batches(self, queries: inputs.Rows, size: int) -> Iterator[tuple[Future, slice]]:
        for some in _slices(queries.shape[0], size):
            yield run(self.client, shards.Batch, queries[some]), some

    def _own_batches(self, size: int) -> Iterator[tuple[Future, slice]]:
        done = 0
        for shard, count in zip(self._shards, self._sizes, strict=True):
            for some in _slices(count, size):
                batch = run(self.client, shards.own_batch, shard, some.start, some.stop)
                yield batch, slice(done + some.start, done + some.stop)
            done += count


def _slices(count: int, size: int) -> Iterator[slice]:
    return (slice(start, min(start + size, count)) for start in range(0, count, size))
