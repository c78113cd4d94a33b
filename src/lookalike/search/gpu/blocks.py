"""A block of rows on the device, and the search of it by one tile of queries."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

from lookalike.search.gpu.scores import score
from lookalike.search.gpu.screens import SCREENS
from lookalike.search.metrics import Metric

GROUP = 128  # slots that are ruled out together, by the nearest of them
FLOAT_BYTES = 64  # of working memory for one value, through a formula's float64 steps


class Block:
    """Rows, and their codes in slots by ascending floor.

    A group's floors are then nearly equal, so its first can stand for all. That leaves one pass
    over a tile's large matrix, for each group's greatest nearness; all else is done on those.
    """

    def __init__(self, metric: Metric, rows: Tensor, working: int) -> None:
        self.metric, self.rows = metric, rows
        self.screen = screen = SCREENS[metric.name](metric, rows)
        step = _at_once(working, screen.code_bytes * rows.shape[1])
        encoded = (screen.encode(some.double()) for some in rows.split(step))
        codes, floors = map(torch.cat, zip(*encoded, strict=True))
        floors, order = floors.sort()
        slots = torch.arange(len(rows) + -len(rows) % GROUP, device=rows.device)
        slots = slots.clamp(max=len(rows) - 1)  # the last row fills up the last group
        self.positions, self.floors = order[slots], floors[slots].view(-1, GROUP)
        self.codes = codes.index_select(0, self.positions)

    def find(
        self, queries: Tensor, limits: Tensor, k: int, allowed: Tensor | None, working: int
    ) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """The queries, positions and distances of the pairs that are within the limits.

        Unless k is 0, the limits are first lowered to what k rows of this block are within.
        Each step after the screen takes about `working` bytes at most.
        """
        exact = partial(self._score, queries, _at_once(working, queries.shape[1]))
        nearness, bars_for = self.screen.compare(queries, self.codes)
        usable = torch.arange(len(self.codes), device=queries.device) < len(self.rows)
        if allowed is not None:
            usable &= allowed[self.positions]
        first = len(self.rows) if allowed is None else 0
        lowest = -math.inf if nearness.is_floating_point() else torch.iinfo(nearness.dtype).min
        nearness[:, first:].masked_fill_(~usable[first:], lowest)

        grouped = nearness.view(len(queries), -1, GROUP)
        costs = self.floors[:, 0] - grouped.amax(2)
        if 0 < k <= len(self.rows):
            limits = limits.minimum(self._kth_at_most(exact, grouped, costs, k, usable))
        bars = bars_for(limits)
        for hits in (costs <= bars[:, None]).nonzero().split(_at_once(working, GROUP)):
            owners, groups = hits.unbind(1)
            near = self.floors[groups] - grouped[owners, groups] <= bars[owners, None]
            hit, place = (near & usable.view(-1, GROUP)[groups]).nonzero().unbind(1)
            owners, positions = owners[hit], self.positions[groups[hit] * GROUP + place]
            distances = exact(owners, positions)
            kept = (distances <= limits[owners]).nonzero()[:, 0]
            yield owners[kept], positions[kept], distances[kept]

    def _kth_at_most(
        self, exact: Callable[..., Tensor], grouped: Tensor, costs: Tensor, k: int, usable: Tensor
    ) -> Tensor:
        """The largest distance to the k rows that look nearest: any k rows bound the k-th."""
        owners = torch.arange(len(costs), device=costs.device)[:, None]
        groups = costs.topk(min(k, costs.shape[1]), largest=False, sorted=False).indices
        members = (self.floors[groups] - grouped[owners, groups]).flatten(1)
        best = members.topk(k, largest=False, sorted=False).indices
        slots = groups.gather(1, best // GROUP) * GROUP + best % GROUP
        distances = exact(owners.expand(-1, k).flatten(), self.positions[slots].flatten())
        return torch.where(usable[slots], distances.view(-1, k), math.inf).amax(1)

    def _score(self, queries: Tensor, step: int, owners: Tensor, positions: Tensor) -> Tensor:
        pairs = zip(owners.split(step), positions.split(step), strict=True)
        return torch.cat([score(self.metric, queries[q], self.rows[x].double()) for q, x in pairs])


def _at_once(working: int, values_each: int) -> int:
    return max(working // (FLOAT_BYTES * values_each), 1)
