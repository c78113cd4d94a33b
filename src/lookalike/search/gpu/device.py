"""Searching on one device within its memory: which blocks stay there, and the tiles' sizes."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from lookalike.kernels.collect import Sink, offer_all
from lookalike.progress import Advance
from lookalike.search import devices, inputs
from lookalike.search.collectors import Collector, Selection
from lookalike.search.gpu.blocks import FLOAT_BYTES, GROUP, Block
from lookalike.search.gpu.screens import SCREENS, TILE
from lookalike.search.metrics import Metric
from lookalike.search.segment import Segment
from lookalike.search.threads import Task

_MOST_BLOCK_ROWS = 2**20
_MOST_ELEMENTS = 2**30  # of one matrix: CUDA's libraries and grids count in 32 bits
_SPARE_SHARE = 0.25  # of a GPU's memory is left to searching and to other work

# torch can store these dtypes, but not index or reduce them on every device.
_STAND_INS = {
    "bool": torch.uint8,
    "uint16": torch.int32,
    "uint32": torch.int64,
    "uint64": torch.float64,
}


class Memory(NamedTuple):
    free: int
    total: int


class _Visit(NamedTuple):
    block: Block
    allowed: Tensor | None
    working: int
    start: int
    numbers_at: Callable[[np.ndarray], np.ndarray]


class Device:
    """Searches rows under one metric. It keeps a segment's blocks for as long as that lives."""

    def __init__(self, name: str, metric: Metric) -> None:
        self.name, self.metric = name, metric
        self._device = torch.device("cpu" if name == devices.TORCH_CPU else name)
        self._kept: WeakKeyDictionary[Segment, dict[int, Block]] = WeakKeyDictionary()

    def memory(self) -> Memory:
        if self._device.type == "cpu":
            return Memory(2**30, 2**30)
        free, total = torch.cuda.mem_get_info(self._device)
        cached = torch.cuda.memory_reserved(self._device)
        return Memory(free + cached - torch.cuda.memory_allocated(self._device), total)

    def kept(self, segment: Segment) -> dict[int, Block]:
        """The segment's blocks that are on the device, by their first position."""
        return self._kept.setdefault(segment, {})

    def plan(self, segment: Segment) -> str:
        held = _rows_in(self.kept(segment))
        return (
            f"screened scan on {self.name} for {len(segment):,} rows, {held:,} of them kept there"
        )

    def prepare(self, segment: Segment) -> None:
        """Put as much of the segment on the device as has room there."""
        kept, start = self.kept(segment), 0
        while start < len(segment):
            size = len(self._block(segment.rows, start, kept).rows)
            if start not in kept:
                return
            start += size

    def search(
        self,
        queries: inputs.Rows,
        collector: Collector,
        advance: Advance,
        rows: np.ndarray | Tensor,
        numbers_at: Callable[[np.ndarray], np.ndarray] = np.asarray,
        allowed: np.ndarray | None = None,
        kept: dict[int, Block] | None = None,
    ) -> None:
        """Pass all the queries over each block in turn. `advance` counts pairs."""
        start = 0
        while start < len(rows):
            block = self._block(rows, start, kept)
            stop, working = start + len(block.rows), _working_bytes(self.memory().free)
            mask = None if allowed is None else self._upload(allowed[start:stop]).bool()
            visit = _Visit(block, mask, working, start, numbers_at)
            size = _tile_size(block, collector.k, working)
            for some in (slice(at, at + size) for at in range(0, queries.shape[0], size)):
                for done in collector.fill(some, partial(self._find, visit, queries)):
                    advance(done * (stop - start))
            start = stop
            del block, visit  # one that is not kept makes room for the next

    def _find(self, visit: _Visit, queries: inputs.Rows, some: Selection, sink: Sink) -> Task:
        queries = queries[some]
        dense = self._upload(queries.toarray() if inputs.is_sparse(queries) else queries).double()
        k = sink.k + bool(sink.k and sink.own_rows.max() >= 0)  # one of the k may be the query
        limits = self._upload(sink.limits)
        for found in visit.block.find(dense, limits, k, visit.allowed, visit.working):
            owners, positions, distances = (x.cpu().numpy() for x in found)
            offer_all(sink, owners, distances, visit.numbers_at(visit.start + positions))
            yield 0
        yield len(dense)

    def _block(self, rows: np.ndarray | Tensor, start: int, kept: dict[int, Block] | None) -> Block:
        """The rows from `start`, as many as fit.

        Building takes a fifth of the free memory at most. A tile's matrix takes a sixteenth, as
        does each step after it. Kept blocks are an unbroken run from the first row, so a later
        search finds them at the same starts.
        """
        if kept and start in kept:
            return kept[start]
        (free, total), width = self.memory(), rows.shape[1]
        code_bytes = SCREENS[self.metric.name].code_bytes * width + 32
        fitting = free // 5 // (8 * width + 2 * code_bytes + 64)
        count = max(min(fitting, _MOST_ELEMENTS // code_bytes, _MOST_BLOCK_ROWS), GROUP)
        block = Block(self.metric, self._upload(rows[start : start + count]), _working_bytes(free))
        if kept is None or start != _rows_in(kept) or self.memory().free < _SPARE_SHARE * total:
            return block
        return kept.setdefault(start, block)

    def _upload(self, values: Any) -> Tensor:
        if isinstance(values, Tensor):
            tensor = values.detach().to(self._device)
        else:
            tensor = torch.tensor(np.ascontiguousarray(values), device=self._device)
        return tensor.to(_STAND_INS.get(str(tensor.dtype).removeprefix("torch."), tensor.dtype))


def is_sound(rows: Any) -> bool:
    """Whether these are a tensor of finite floats, with at least one row and column."""
    if not (isinstance(rows, Tensor) and rows.is_floating_point() and rows.ndim == 2):
        return False
    return bool(rows.numel() and torch.stack(rows.detach().aminmax()).isfinite().all())


def _rows_in(kept: dict[int, Block]) -> int:
    return sum(len(block.rows) for block in list(kept.values()))


def _working_bytes(free: int) -> int:
    return min(free // 16, 4 * _MOST_ELEMENTS)


def _tile_size(block: Block, k: int, working: int) -> int:
    """How many queries to compare with the block at once."""
    slots, values = len(block.codes), block.screen.code_bytes * block.rows.shape[1]
    size = working // max(4 * slots, FLOAT_BYTES * values, FLOAT_BYTES * min(k * GROUP, slots))
    return size - size % TILE or max(size, 1)
