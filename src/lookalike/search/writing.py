"""Writing an index to a file part by part, so that it may be far larger than memory."""

import errno
import math
import operator
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from lookalike import storage
from lookalike.progress import Progress, track
from lookalike.search import files, inputs, planner, records
from lookalike.search.contents import MANY_QUERIES, USUAL_K, Contents
from lookalike.search.metrics import Metric
from lookalike.search.parts import Part
from lookalike.search.segment import Segment
from lookalike.search.streams import Stream, regrouped

_PART_BYTES = 2**28  # of rows and their preparation


def write_index(
    stream: Stream, path: storage.StrPath, metric: Metric, part_rows: int | None, progress: Progress
) -> None:
    if inputs.is_sparse(stream.source):
        raise TypeError("only dense rows can be streamed to a file; use Index(rows).save(path)")
    width = stream.source.shape[1]
    if not width:
        raise ValueError("rows has no rows" if not stream.total else "rows has no columns")
    metric.check(width)
    itemsize = getattr(getattr(stream.source, "dtype", None), "itemsize", 8)
    size = usual_part_rows(width, itemsize) if part_rows is None else operator.index(part_rows)
    if size < 1:
        raise ValueError(f"part_rows must be at least 1, not {size}")
    if isinstance(stream.source, files.RowFiles):
        _check_target(Path(path), stream.source)
    head = records.head(Contents(metric, width, False, (), 0), stream.columns)

    def parts() -> Iterator[storage.Record]:
        with track(progress, "Indexing", stream.total) as advance:
            for rows in regrouped(_checked(stream, size), size):
                segment = Segment(metric, rows, head.meta["next_number"])
                segment.expect(MANY_QUERIES, USUAL_K)
                head.meta["next_number"] += len(rows)
                yield records.part_record(Part(segment, None, len(rows)))
                advance(len(rows))
                del rows, segment
        if not head.meta["next_number"]:
            raise ValueError("rows has no rows")

    records.save(path, head, parts())


def usual_part_rows(width: int, itemsize: int) -> int:
    prepared = 8 if width <= planner.WIDEST_TREE else 1
    return max(_PART_BYTES // (64 + width * (itemsize + prepared)), 1)


def _checked(stream: Stream, size: int) -> Iterator[np.ndarray]:
    first, width = 0, stream.source.shape[1]
    for batch in stream.batches(size):
        name = f"the rows from {first:,}"
        batch = inputs.as_batch(inputs.in_order_of(batch, stream.columns), name, width, "the first")
        if not isinstance(stream.source, files.RowFiles):  # those name the file themselves
            inputs.check_finite(batch, "rows", first)
        first += batch.shape[0]
        yield batch.toarray() if inputs.is_sparse(batch) else batch
        del batch


def _check_target(path: Path, source: files.RowFiles) -> None:
    """Refuse now what would otherwise go wrong after hours."""
    if path.exists() and any(path.samefile(file.path) for file in source.files):
        raise ValueError(f"{path} is an input, and would be lost. Choose another output.")
    folder, needed = path.resolve().parent, math.prod(source.shape) * source.dtype.itemsize
    if folder.is_dir() and needed > (free := shutil.disk_usage(folder).free):
        sizes = f"the rows alone take {needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB are free"
        raise OSError(errno.ENOSPC, sizes, str(path))
