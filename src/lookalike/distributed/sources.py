"""Cutting a Dask array, files of rows or an index file into shards, and starting their builds."""

from collections.abc import Iterator, Sequence
from itertools import cycle, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from distributed import Client, Future

from lookalike import storage
from lookalike.distributed import shards
from lookalike.distributed.cluster import absolute, result, run, threads_by_worker
from lookalike.search import files, inputs, records
from lookalike.search.metrics import resolve

_MOST_SHARD_BYTES = 2**30  # of rows: what is built again when a worker dies comes in such pieces


class Layout(NamedTuple):
    options: dict[str, Any]  # the metric, as `Index` takes it
    width: int
    columns: list[str] | None
    numbers: list[range]  # each shard's
    futures: list[Future]
    is_mapped: bool = False  # from an index file


class _Saved(NamedTuple):
    path: Path
    stamp: tuple[int, int]
    options: dict[str, Any]
    width: int
    columns: list[str] | None
    starts: list[int]  # each part's first row number, and the end


def lay_out(
    client: Client,
    source: Any,
    options: dict[str, Any],
    columns: Sequence[str] | None,
    count: int | None,
) -> Layout:
    """`options` holds only what the caller has given, since an index file has its own."""
    workers = sorted(threads_by_worker(client))
    homes = cycle([[worker] for worker in workers] or [[]])
    if files.is_files(source):  # the workers may see files that this process does not
        source = result(run(client, _open, absolute(source), columns))
    elif columns is not None:
        raise ValueError("`columns` picks those of Parquet files, and these rows are not in files")
    if isinstance(source, _Saved):
        return _of_saved(client, source, options, count or len(workers) or 1, homes)

    options, names = {"metric": "euclidean"} | options, inputs.column_names(source)
    if not isinstance(source, files.RowFiles):
        source = _as_dask_array(source)
    rows, width = source.shape
    if not rows or not width:
        raise ValueError(f"rows has no {'columns' if rows else 'rows'}")
    resolve(options["metric"], options.get("p"), options.get("eps", 0)).check(width)
    each = len(workers) or 1
    count = count or each * -(-rows * width * source.dtype.itemsize // (each * _MOST_SHARD_BYTES))
    numbers = _cut(rows, count)
    futures = [_build(client, source, some, options, next(homes)) for some in numbers]
    return Layout(options, width, names, numbers, futures)


def _cut(total: int, count: int) -> list[range]:
    count = min(count, total)
    return [range(*ends) for ends in pairwise(total * at // count for at in range(count + 1))]


def _as_dask_array(rows: Any) -> da.Array:
    if dask.is_dask_collection(rows) and hasattr(rows, "to_dask_array"):  # a Dask frame
        rows = rows.to_dask_array()
    if not isinstance(rows, da.Array):
        return da.from_array(inputs.as_rows(rows), chunks=("auto", -1), name=False)
    if rows.ndim != 2:
        raise ValueError(f"rows must be 2-D (rows, columns), but has shape {rows.shape}")
    return rows.copy().compute_chunk_sizes() if np.isnan(rows.shape).any() else rows


def _build(
    client: Client, source: Any, numbers: range, options: dict[str, Any], home: list[str]
) -> Future:
    start, stop = numbers.start, numbers.stop
    if isinstance(source, files.RowFiles):
        some = source.only(start, stop)
        return run(client, shards.read_and_build, some, numbers, options, near=home)
    task = dask.delayed(shards.build)(source[start:stop], start, options)
    return client.compute(task, workers=home or None, allow_other_workers=bool(home))


def _open(paths: list[Path], columns: Sequence[str] | None) -> files.RowFiles | _Saved:
    path = paths[0]
    if len(paths) > 1 or path.is_dir() or not storage.is_stored(path):
        return files.RowFiles(paths, columns)
    stamp, record = files.stamp_of(path), storage.load(path)
    if record.kind != "index":
        raise ValueError(f"{path} holds a {record.kind}, not an index of vectors")
    with storage.reading(path):
        contents, names = records.from_record(record)
    if not contents.parts:
        raise ValueError(f"{path} has no rows")
    metric = contents.metric
    options = {"metric": metric.name, "p" if metric.p else "eps": metric.parameter}
    starts = [0, *(part.segment.first for part in contents.parts[1:]), contents.next_number]
    return _Saved(path, stamp, options, contents.width, names, starts)


def _of_saved(
    client: Client, saved: _Saved, options: dict[str, Any], count: int, homes: Iterator[list[str]]
) -> Layout:
    if options:
        raise ValueError(f"{next(iter(options))} was settled when {saved.path} was built")
    places = _cut(len(saved.starts) - 1, count)
    numbers = [range(saved.starts[some.start], saved.starts[some.stop]) for some in places]
    futures = [
        run(client, shards.MappedShard, saved.path, saved.stamp, *both, near=next(homes))
        for both in zip(places, numbers, strict=True)
    ]
    return Layout(saved.options, saved.width, saved.columns, numbers, futures, is_mapped=True)
