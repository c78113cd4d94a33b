"""A learned vector for each column of a row, from raw numbers, category codes and gaps."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lookalike.nn.inputs import check_count

SOFT_LIMIT = 3.0  # scaled values level off at this many deviations
HARD_LIMIT = 1e15  # and are cut here first, so that their squares are finite in float32
ROWS_A_RAMP = 40  # fewer rows than this do not earn a ramp of their own
# Knots split the sum of (a value's count ** this) evenly. At 1 they are quantiles, and a column
# that is 90% zeros has few left for the rest; at 0 they ignore where the rows are.
COUNT_POWER = 0.4
ROWS_A_LEVEL = 30  # rarer levels share a vector, unless their column has few levels
FEW_LEVELS = 50
MOST_LEVELS = 1024  # with vectors of their own, in one column
SAMPLED_VALUES = 10_000_000  # scales are fitted on about this many at most


class ColumnEmbedding(nn.Module):
    """Raw (rows, columns) to (columns, size, rows): the layout that needs no copy to be made.

    A number is scaled by its column's median and quartiles, and mapped through a learned
    piecewise-linear function. That starts as a straight line, and can learn a step at any knot.
    A category adds its level's vector, and its number is how common the level is, which is all
    that can be learned of a rare one. NaN is a gap, and any other value is an unseen level.
    """

    def __init__(self, columns: int, size: int, ramps: int, categories: Mapping[int, int]) -> None:
        super().__init__()
        levels = torch.zeros(columns, dtype=torch.int64)
        for column, count in categories.items():
            if column not in range(columns):
                raise ValueError(f"categories names column {column!r}, of 0 to {columns - 1}")
            check_count(f"the number of levels of column {column}", count)
            levels[column] = count
        self.has_categories = bool(categories)
        self.register_buffer("fitted", torch.tensor(False))
        self.register_buffer("centre", torch.zeros(columns, 1, dtype=torch.float64))
        self.register_buffer("scale", torch.ones(columns, 1, dtype=torch.float64))
        self.register_buffer("knots", torch.zeros(columns, ramps, 1))
        self.register_buffer("slopes", torch.zeros(columns, ramps, 1))
        self.register_buffer("ramp_means", torch.zeros(columns, ramps, 1))
        self.ramp_weight = nn.Parameter(torch.zeros(columns, size, ramps))
        self.line_weight = nn.Parameter(torch.zeros(columns, size, 3))  # the value, a gap, and 1
        with torch.no_grad():
            self.line_weight[:, :, 0] = torch.randn(columns, size)
            self.line_weight[levels > 0] *= 0.3
        if self.has_categories:
            # Each column has an entry for each level, then one for anything else. An entry names
            # a row of `vectors`, in which each column has a block that starts with its shared row.
            blocks = levels.clamp(max=MOST_LEVELS) + 1
            self.register_buffer("levels", levels[:, None])
            self.register_buffer("first_entry", ((levels + 1).cumsum(0) - levels - 1)[:, None])
            self.register_buffer("slots", (blocks.cumsum(0) - blocks).repeat_interleave(levels + 1))
            self.register_buffer("commonness", torch.zeros(len(self.slots)))
            self.vectors = nn.Parameter(torch.zeros(int(blocks.sum()), size))

    def forward(self, rows: Tensor) -> Tensor:
        values, entries = self._read(rows)
        scaled = ((values - self.centre) / self.scale).to(self.knots.dtype)[:, None]
        gap = scaled.isnan()
        scaled = scaled.masked_fill(gap, 0).clamp(-HARD_LIMIT, HARD_LIMIT)
        softened = scaled / (1 + (scaled / SOFT_LIMIT) ** 2).sqrt()
        line = torch.cat([softened, gap.to(scaled.dtype), torch.ones_like(scaled)], 1)
        embedded = torch.baddbmm(self.line_weight @ line, self.ramp_weight, self._ramps(scaled))
        if entries is None:
            return embedded
        return embedded + F.embedding(self.slots[entries], self.vectors).transpose(1, 2)

    def _read(self, rows: Tensor) -> tuple[Tensor, Tensor | None]:
        """Each column's numbers, and its entries in the tables of levels, as (columns, rows)."""
        values = rows.t().contiguous().double()
        if not self.has_categories:
            return values, None
        levels = self.levels.double()
        codes = torch.where((values >= 0) & (values < levels), values, levels).long()
        entries = torch.where(codes.double() == values, codes, self.levels) + self.first_entry
        return torch.where(levels > 0, self.commonness[entries].double(), values), entries

    def _ramps(self, scaled: Tensor) -> Tensor:
        return (scaled - self.knots).mul_(self.slopes).clamp_(0, 1).sub_(self.ramp_means)

    @property
    def settled(self) -> bool:
        """Whether the scales must stay: they were fitted on purpose, or weights rest on them."""
        return bool(self.fitted) or self.has_learned

    @property
    def has_learned(self) -> bool:
        return bool(not self.ramp_weight.requires_grad or self.ramp_weight.any())

    @torch.no_grad()
    def fit(self, rows: Tensor) -> None:
        """Set the scales, knots and levels from training rows. No label is used."""
        if (count := SAMPLED_VALUES // rows.shape[1] + 1000) < len(rows):
            rows = rows[
                torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))[:count]
            ]
        rows = rows.to(self.centre.device)
        if (entries := self._read(rows)[1]) is not None:
            self._fit_levels(entries.flatten().bincount(minlength=len(self.slots)))
        most = min(self.knots.shape[1], max(1, len(rows) // ROWS_A_RAMP))
        fits = [_fit_numbers(values, most) for values in self._read(rows)[0].numpy(force=True)]
        centre, scale, knots, slopes, means = (
            torch.tensor(np.array(part)) for part in zip(*fits, strict=True)
        )
        self.centre[:, 0], self.scale[:, 0] = centre, scale
        self.slopes.zero_()
        self.ramp_means.zero_()
        self.knots[:, :most, 0], self.slopes[:, :most, 0] = knots, slopes
        self.ramp_means[:, :most, 0] = means

    def check(self) -> None:
        """Refuse loaded tables that point outside each other."""
        if not self.has_categories:
            return
        places = (self.slots, self.vectors), (self.first_entry + self.levels, self.slots)
        if any(numbers.min() < 0 or numbers.max() >= len(table) for numbers, table in places):
            raise ValueError("a category's levels do not fit their vectors")

    def _fit_levels(self, counts: Tensor) -> None:
        for first, levels in torch.cat([self.first_entry, self.levels], 1).tolist():
            own = counts[first : first + levels]
            self.commonness[first : first + levels] = own.clamp(min=1).log()
            least = 1 if own.count_nonzero() <= FEW_LEVELS else ROWS_A_LEVEL
            common = own.argsort(descending=True, stable=True)[:MOST_LEVELS]
            common = common[own[common] >= least]
            self.slots[first : first + levels] = int(self.slots[first + levels])
            self.slots[first + common] += torch.arange(1, len(common) + 1, device=own.device)


def _fit_numbers(values: np.ndarray, ramps: int) -> tuple[float, float, *tuple[np.ndarray, ...]]:
    """A column's centre and scale, and each ramp's start, slope and mean. A spare ramp is flat."""
    starts, slopes, means = np.zeros((3, ramps))
    values = np.sort(values[np.isfinite(values)])
    if not len(values):
        return 0.0, 1.0, starts, slopes, means
    low, centre, high = values[np.array([1, 2, 3]) * len(values) // 4]
    scale = (high - low) / 1.35 or (values - centre).std() or 1.0  # 1.35 for a normal column
    scaled = ((values - centre) / scale).clip(-HARD_LIMIT, HARD_LIMIT).astype(np.float32)
    distinct, counts = np.unique(scaled, return_counts=True)
    knots = distinct
    if len(distinct) > ramps + 1:
        mass = np.cumsum(counts**COUNT_POWER)
        knots = np.unique(distinct[np.searchsorted(mass, np.linspace(0, mass[-1], ramps + 1))])
    used = len(knots) - 1
    starts[:used], slopes[:used] = knots[:-1], 1 / np.diff(knots).clip(1 / HARD_LIMIT)
    # Centring only has to be near: a ramp is taken to be 1 for the rows above its middle.
    means[:used] = 1 - np.searchsorted(scaled, (knots[:-1] + knots[1:]) / 2) / len(scaled)
    return centre, scale, starts, slopes, means
