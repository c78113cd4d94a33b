"""Low-precision comparisons of queries with a block of rows, each with its proven bound.

A screen gives every pair a *nearness*, and every row a *floor*. A pair's cost is floor − nearness.
From a query's limit it derives a *bar*: no row within the limit has a cost above the bar.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import pad

from lookalike.search.gpu.scores import cosine_length, scaled
from lookalike.search.metrics import Metric

Bars = Callable[[Tensor], Tensor]  # from the queries' limits

TILE = 32  # cuBLAS takes 8-bit matrices whose sides are multiples of this
_SAMPLE_VALUES = 2**21
_SCALES = (2.0**-1000, 2.0**900)
_OUTWARD = 1 + 2.0**-30  # covers every relative error of float64 arithmetic, the scorer's too
_SMALLEST = 2.0**-1022


class Screen(ABC):
    """Fitted to one block of rows, given in their own dtype."""

    code_bytes = 1  # a column

    def __init__(self, metric: Metric, rows: Tensor) -> None:
        self.metric, self.width = metric, rows.shape[1]

    @abstractmethod
    def encode(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The codes and the float64 floors of some of the block's rows, as float64."""

    @abstractmethod
    def compare(self, queries: Tensor, codes: Tensor) -> tuple[Tensor, Bars]:
        """The (queries, rows) matrix of nearness, once every row has been encoded."""


class Box:
    """Puts the bulk of a sample between −top and top, on one scale for all columns."""

    def __init__(self, sample: Tensor, top: float, margin: float) -> None:
        ranked, tail = sample.sort(0).values / 2, len(sample) // 100  # halves cannot overflow
        least, low, high, most = ranked[0], ranked[tail], ranked[-1 - tail], ranked[-1]
        half = min(margin * float((high - low).max()) or math.inf, float((most - least).max()))
        # Where a column's whole range fits, none of it is left outside.
        ends = 2 * least + half, 2 * most - half
        self.centre = (low + high).clamp(torch.minimum(*ends), torch.maximum(*ends)).nan_to_num()
        self.top, self.scale = top, min(max(top / (half or top), _SCALES[0]), _SCALES[1])

    def place(self, values: Tensor) -> Tensor:
        return (values - self.centre) * self.scale

    def clip(self, values: Tensor) -> Tensor:
        """Clipping both of two points to a box widens no column's gap between them."""
        return self.place(values).clamp(-self.top, self.top)


class Products(Screen):
    """Points u and v are rounded to 8-bit û and v̂. Nearness is û·v̂, which is exact in int32."""

    def __init__(self, metric: Metric, rows: Tensor) -> None:
        super().__init__(metric, rows)
        self.top = min(127, math.isqrt((2**31 - 1) // (self.code_bytes * self.width)))
        self.residual = torch.zeros((), dtype=torch.float64, device=rows.device)  # of any row

    def _round(self, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Codes, their squared lengths, and bounds on ‖u − û‖ that cover the error in u too."""
        whole = points.clamp(-self.top, self.top).round()
        residuals = (points - whole).square().sum(1).sqrt() + 2.0**-20
        codes = pad(whole.to(torch.int8), (0, -whole.shape[1] % TILE))
        return codes, whole.square().sum(1), residuals

    def _round_rows(self, points: Tensor) -> tuple[Tensor, Tensor]:
        codes, squares, residuals = self._round(points)
        self.residual = self.residual.maximum(residuals.max())
        return codes, squares

    @staticmethod
    def _multiply(queries: Tensor, codes: Tensor) -> Tensor:
        # Row-major times column-major is the layout that tensor cores take 8-bit operands in.
        tall = pad(queries, (0, 0, 0, -len(queries) % TILE))
        return torch._int_mm(tall, codes.T)[: len(queries)]


class Euclidean(Products):
    """For rows whose distance d puts their points within `_reach(d)` of each other.

    Then ‖û − v̂‖ ≤ reach + r_u + r_v by the triangle inequality, and with ‖v̂‖² / 2 as the floor,
    the cost is (‖û − v̂‖² − ‖û‖²) / 2.
    """

    def __init__(self, metric: Metric, rows: Tensor) -> None:
        super().__init__(metric, rows)
        self.box = self._fit(self._geometry(_sample(rows)))

    def _fit(self, sample: Tensor) -> Box:
        return Box(sample, self.top, margin=1.5)

    def _geometry(self, rows: Tensor) -> Tensor:
        return rows

    def _points(self, rows: Tensor) -> Tensor:
        return self.box.clip(self._geometry(rows))

    def _reach(self, limits: Tensor) -> Tensor:
        return (limits + _SMALLEST) * self.box.scale

    def encode(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        codes, squares = self._round_rows(self._points(rows))
        return codes, squares / 2

    def compare(self, queries: Tensor, codes: Tensor) -> tuple[Tensor, Bars]:
        own, squares, residuals = self._round(self._points(queries))

        def bars(limits: Tensor) -> Tensor:
            apart = (self._reach(limits) + residuals + self.residual) * _OUTWARD
            return (apart * apart - squares) / 2 + 2.0**-10

        return self._multiply(own, codes), bars


class SquaredEuclidean(Euclidean):
    def _reach(self, limits: Tensor) -> Tensor:
        return super()._reach((limits + self.width * _SMALLEST).sqrt())


class Cosine(Euclidean):
    """Vectors a and b of length at most 1 have ‖a − b‖² ≤ 2 − 2 a·b, twice their distance."""

    def _geometry(self, rows: Tensor) -> Tensor:
        rows, sizes = scaled(rows)
        lengths = cosine_length(rows, sizes, self.metric.parameter).sqrt()
        return rows / lengths.clamp(min=_SMALLEST)[:, None]

    def _reach(self, limits: Tensor) -> Tensor:
        return super()._reach((2 * limits + (self.width + 16) * 2.0**-49).sqrt())


class Haversine(Euclidean):
    """On the unit sphere, an arc a spans the chord 2 sin(a / 2)."""

    def _geometry(self, rows: Tensor) -> Tensor:
        (circle, x), (z, y) = rows.cos().unbind(1), rows.sin().unbind(1)
        return torch.stack([circle * x, circle * y, z], 1)

    def _reach(self, limits: Tensor) -> Tensor:
        return super()._reach(2 * (limits.clamp(max=math.pi) / 2).sin() + 2.0**-23)


class Manhattan(Euclidean):
    """A sum of gaps, turned into a squared Euclidean distance so that tensor cores can take it.

    Each column's range is cut into cells. A value fills a share t of each: 1 below it, 0 above it.
    The gap between two values is the sum over the cells of |t − s|. Put t on a half circle, at
    (t, √(t − t²)). Two such points lie t + s − 2ts − 2√(t(1 − s)·s(1 − t)) apart when squared. For
    t ≤ s the root is at least t(1 − s), so that is at most s − t, and equal to it if either is 0
    or 1. The bound thus loses only in a cell that holds both values.
    """

    cells = 8
    code_bytes = 2 * cells

    def _fit(self, sample: Tensor) -> Box:
        return Box(sample, self.cells / 2, margin=1)

    def _points(self, rows: Tensor) -> Tensor:
        starts = torch.arange(self.cells, dtype=rows.dtype, device=rows.device) - self.cells / 2
        shares = (self.box.clip(rows)[:, :, None] - starts).clamp(0, 1).flatten(1)
        return torch.cat([shares - 0.5, (shares * (1 - shares)).sqrt()], 1) * (2 * self.top)

    def _reach(self, limits: Tensor) -> Tensor:
        return (super()._reach(limits) + self.width * 2.0**-45).sqrt() * (2 * self.top)


class Dot(Products):
    """With u = f·q and v = scale·(x − centre): −q·x ≤ t exactly when −u·v ≤ scale·(f·t + u·centre).

    Nothing is clipped, and |u·v − û·v̂| ≤ ‖û‖ r_v + r_u ‖v‖. The floors are zero.
    """

    def __init__(self, metric: Metric, rows: Tensor) -> None:
        super().__init__(metric, rows)
        self.box = Box(torch.stack([rows.amin(0), rows.amax(0)]).double(), self.top, margin=1)
        self.squares = torch.zeros_like(self.residual)  # the largest of any row's code

    def encode(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        codes, squares = self._round_rows(self.box.place(rows))
        self.squares = self.squares.maximum(squares.max())
        return codes, torch.zeros_like(squares)

    def compare(self, queries: Tensor, codes: Tensor) -> tuple[Tensor, Bars]:
        sizes = queries.abs().amax(1).clamp(min=_SMALLEST)
        points = queries / sizes[:, None] * self.top
        own, squares, residuals = self._round(points)
        slack = squares.sqrt() * self.residual + residuals * (self.squares.sqrt() + self.residual)
        terms, error = points * self.box.centre, (self.width + 16) * 2.0**-50
        shift = terms.sum(1) + terms.abs().sum(1) * error

        def bars(limits: Tensor) -> Tensor:
            own_limits = (limits + self.width * _SMALLEST) / sizes * self.top
            exact = (own_limits + own_limits.abs() * error + shift) * self.box.scale
            return (exact + slack * _OUTWARD + 1).nan_to_num(math.inf, math.inf, math.inf)

        return self._multiply(own, codes), bars


class Gaps(Screen):
    """For metrics that no product bounds closely. The cost is `torch.cdist` of float32 codes."""

    code_bytes = 4
    p: float

    @abstractmethod
    def _codes(self, rows: Tensor) -> Tensor: ...

    @abstractmethod
    def _bars(self, limits: Tensor) -> Tensor: ...

    def encode(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        return self._codes(rows), torch.zeros_like(rows[:, 0])

    def compare(self, queries: Tensor, codes: Tensor) -> tuple[Tensor, Bars]:
        costs = torch.cdist(self._codes(queries), codes, self.p, "donot_use_mm_for_euclid_dist")
        return costs.neg_(), self._bars


class Hamming(Gaps):
    """Equal values have equal codes, so the codes differ in no more columns than the rows."""

    p = 0

    def _codes(self, rows: Tensor) -> Tensor:
        return rows.clamp(-1e38, 1e38).float()

    def _bars(self, limits: Tensor) -> Tensor:
        return limits * self.width + 0.5


class Minkowski(Gaps):
    """Codes lie on a grid from −½ to ½, so their gaps are exact and no power of one overflows.

    Rounding widens a gap by at most a step. A norm (p ≥ 1) then grows by at most that of a vector
    of steps. Below p = 1, the same holds for the p-th powers.
    """

    step = 2.0**-15
    highest_p = 8  # a step to this power is still a normal float32; past it, Chebyshev's bound

    def __init__(self, metric: Metric, rows: Tensor) -> None:
        super().__init__(metric, rows)
        self.p = metric.p if metric.p and metric.p <= self.highest_p else math.inf
        self.box = Box(_sample(rows), 0.5 / self.step, margin=8)

    def _codes(self, rows: Tensor) -> Tensor:
        return (self.box.clip(rows).round() * self.step).float()

    def _bars(self, limits: Tensor) -> Tensor:
        low = min(self.p, 1)
        reach = (limits + _SMALLEST) * self.box.scale
        powers = reach**low + self.width ** (low / self.p) * 1.001
        # A float32 sum of the columns, and powers and a root whose logarithms are under 128.
        bars = (powers * (1 + (self.width + 512) * 2.0**-22)) ** (1 / low) * self.step
        return torch.where(bars < 1e38, bars, math.inf)


SCREENS: dict[str, type[Screen]] = {
    "euclidean": Euclidean,
    "sqeuclidean": SquaredEuclidean,
    "cosine": Cosine,
    "haversine": Haversine,
    "manhattan": Manhattan,
    "dot": Dot,
    "hamming": Hamming,
    "chebyshev": Minkowski,
    "minkowski": Minkowski,
}


def _sample(rows: Tensor) -> Tensor:
    size = min(max(_SAMPLE_VALUES // rows.shape[1], 128), 4096)
    return rows[:: len(rows) // size | 1].double()
