"""An index's contents as a `storage.Record`, and back.

Nothing in a file is trusted. Every array's dtype and shape is checked here or by its finder, and
positions, which are too many to check when a file is opened, are checked by kernels as they go.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from lookalike import storage
from lookalike.kernels.jit import frozen
from lookalike.search import inputs
from lookalike.search.building import FINDERS, NO_TWINS, Prepared
from lookalike.search.contents import Contents
from lookalike.search.finders.base import Finder, stored
from lookalike.search.finders.direct import Direct
from lookalike.search.metrics import Metric, resolve
from lookalike.search.paging import Pages
from lookalike.search.parts import Part
from lookalike.search.planner import Shape
from lookalike.search.segment import Segment
from lookalike.storage import Record


def to_record(contents: Contents, columns: list[str] | None) -> Record:
    return replace(head(contents, columns), parts=dict(_named(part_records(contents))))


def save(path: storage.StrPath, record: Record, parts: Iterable[Record]) -> None:
    """Write one part at a time, and last the head, which may change until then."""
    storage.save(path, record, _named(parts))


def _named(parts: Iterable[Record]) -> Iterator[tuple[str, Record]]:
    return ((str(at), part) for at, part in enumerate(parts))


def head(contents: Contents, columns: list[str] | None) -> Record:
    """The record without its parts."""
    metric = contents.metric
    meta = {
        "metric": metric.name,
        "parameter": metric.parameter,
        "width": contents.width,
        "sparse": contents.is_sparse,
        "next_number": contents.next_number,
        "columns": columns,
    }
    return Record("index", meta)


def part_records(contents: Contents) -> Iterator[Record]:
    # Rows that were removed must not outlive that in a file, which may be handed on.
    return (part_record(contents.compacted(part)) for part in contents.parts)


def part_record(part: Part) -> Record:
    segment = part.segment
    arrays, finders = {"numbers": segment.numbers}, {}
    if segment.is_sparse:
        rows = segment.rows
        arrays |= {"values": rows.data, "columns": rows.indices, "offsets": rows.indptr}
    else:
        prepared = segment.prepared
        arrays |= {"rows": segment.rows, "twins": prepared.twins}
        for at, finder in enumerate(prepared.finders):
            record = finder.to_record()
            finders[str(at)] = replace(record, meta=record.meta | {"shape": list(finder.shape)})
    return Record("segment", {"first": segment.first}, arrays, finders)


def some_parts(record: Record, places: range, first: int, end: int) -> Record:
    """An index of the parts at `places`, whose row numbers are lowered by `first`."""

    def lowered(part: Record) -> Record:
        arrays = part.arrays | {"numbers": part.arrays["numbers"] - first}
        return replace(part, meta={"first": part.meta["first"] - first}, arrays=arrays)

    parts = dict(_named(lowered(record.parts[str(at)]) for at in places))
    return Record(record.kind, record.meta | {"next_number": end - first}, parts=parts)


def from_record(record: Record) -> tuple[Contents, list[str] | None]:
    meta = record.meta
    if record.kind != "index":
        raise ValueError(f"it holds a {record.kind!r} where an index should be")
    name, parameter = meta["metric"], float(meta["parameter"])
    metric = resolve(name, parameter) if name == "minkowski" else resolve(name, eps=parameter)
    width, sparse, end = int(meta["width"]), bool(meta["sparse"]), int(meta["next_number"])
    metric.check(width, sparse)
    parts, taken = [], 0
    for at in range(len(record.parts)):
        segment = _segment(record.parts[str(at)], metric, width, sparse)
        numbers = segment.numbers
        first, last = (
            numbers[[0, -1]] if len(numbers) else (segment.first, segment.first + len(segment) - 1)
        )
        if not taken <= first <= last < end < 2**62 or (numbers[1:] <= numbers[:-1]).any():
            raise ValueError("its row numbers do not ascend")
        parts.append(Part(segment, None, len(segment), Pages.of(segment.rows)))
        taken = last + 1
    columns = meta["columns"] and [str(column) for column in meta["columns"]]
    return Contents(metric, width, sparse, tuple(parts), end), columns


def _segment(record: Record, metric: Metric, width: int, sparse: bool) -> Segment:
    if sparse:
        from scipy.sparse import csr_array

        arrays = tuple(np.array(record.arrays[name]) for name in ("values", "columns", "offsets"))
        rows = inputs.as_rows(csr_array(arrays, (len(arrays[2]) - 1, width)))
    else:
        dtype = inputs.as_rows(record.arrays["rows"]).dtype
        rows = stored(record, "rows", dtype, None, width)
    count = rows.shape[0]
    numbers = _all_or_none(record, "numbers", np.int64, count)
    segment = Segment(metric, rows, int(record.meta["first"]), numbers)
    if sparse:
        return segment
    twins = _all_or_none(record, "twins", np.int32, count)
    finders = [_finder(part, metric, count, width, rows.dtype) for part in record.parts.values()]
    if not finders:
        raise ValueError("a part of it has no way to be searched")
    if twins is None and len(finders) == 1 and isinstance(finders[0], Direct):
        return segment
    return segment.settle(Prepared(finders, NO_TWINS if twins is None else twins))


def _all_or_none(record: Record, name: str, dtype: Any, count: int) -> np.ndarray | None:
    return stored(record, name, dtype, count) if record.arrays[name].size else None


def _finder(record: Record, metric: Metric, count: int, width: int, dtype: np.dtype) -> Finder:
    rows, _, *statistics = record.meta["shape"]
    known = (None if x is None else min(max(float(x), 0), width) for x in statistics)
    shape = Shape(int(rows), width, *known)
    if not 0 < shape.rows <= count or any(x != x for x in shape):
        raise ValueError("a finder's shape does not fit its rows")
    if record.kind != "direct":
        return FINDERS[record.kind].from_record(record, metric, shape)
    positions = _all_or_none(record, "positions", np.int32, shape.rows)
    if positions is not None:
        positions = frozen(positions.copy())
        if positions.min() < 0 or positions.max() >= count:
            raise ValueError("its positions lie outside its rows")
    return Direct(metric, shape, dtype, positions)
