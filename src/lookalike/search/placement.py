"""Where the rows' points lie: a scale and an offset, fitted to the bulk of a sample."""

from typing import NamedTuple

import numpy as np

from lookalike.kernels import isa
from lookalike.kernels.grid_screens import GridScreen
from lookalike.kernels.points import Form, placer
from lookalike.search.metrics import Metric
from lookalike.search.sampling import Sample

_SCALES = (2.0**-1000, 2.0**900)


class Placement(NamedTuple):
    """point = scale · row − offset. Any finite values give right answers."""

    form: Form
    scale: float
    offset: np.ndarray
    shortest: float = 0.0  # rows shorter than this are not stretched to unit length

    def place(self, rows: np.ndarray, positions: np.ndarray, points: np.ndarray) -> None:
        """Write the points of C-ordered rows at int32 positions into a float32 array."""
        placer(isa.current(), rows.dtype, self.form)(
            rows,
            rows.shape[1],
            positions,
            len(positions),
            self.offset,
            points,
            points.shape[1],
            self.scale,
            self.shortest,
        )

    @np.errstate(over="ignore")
    def centre(self, coordinate: float = 0) -> np.ndarray:
        """The row whose point has this coordinate in every column."""
        return np.clip((self.offset + coordinate) / self.scale, -1e308, 1e308)

    def points(self, rows: np.ndarray, width: int) -> np.ndarray:
        """The points of all the rows, with zeros up to `width`."""
        points = np.zeros((len(rows), width), np.float32)
        self.place(rows, np.arange(len(rows), dtype=np.int32), points)
        return points


def placement(metric: Metric, scale: float, offset: np.ndarray) -> Placement:
    if not (np.isfinite(offset).all() and _SCALES[0] <= scale <= _SCALES[1]):
        raise ValueError("the scale or offset of its points is out of range")
    return Placement(metric.form, float(scale), offset, metric.parameter * (metric.form == "unit"))


def for_codes(sample: Sample) -> Placement:
    screen = sample.metric.screen
    return _boxed(sample, screen.top) if isinstance(screen, GridScreen) else centred(sample)


@np.errstate(all="ignore")
def centred(sample: Sample) -> Placement:
    """The bulk around the origin, about 1 across."""
    centre = (sample.bulk / len(sample.bulk)).sum(0)
    return _fitted(sample.metric, 16 / np.float64(sample.far), centre)


@np.errstate(all="ignore")
def around(metric: Metric, queries: np.ndarray) -> Placement:
    """Without a look at the rows: about a typical query, or for dot about the origin."""
    few = queries[:: -(-len(queries) // 7)] * (metric.form == "plain")
    size, centre = np.sort(abs(few).max(1))[len(few) // 2], np.sort(few, 0)[len(few) // 2]
    return _fitted(metric, 1 / size, centre * (not metric.is_dot))


@np.errstate(all="ignore")
def _boxed(sample: Sample, top: int) -> Placement:
    """The bulk inside a box from 0 to `top`, with tails beyond it left to be clipped."""
    if sample.metric.form == "hashed":
        return placement(sample.metric, 1.0, np.zeros(sample.values.shape[1]))
    ranked = np.sort(sample.bulk, 0) / 4  # a quarter, so that no difference overflows
    tail = len(ranked) // 100
    least, low, high, most = ranked[[0, tail, -1 - tail, -1]]
    side = min(1.5 * (high - low).max() or np.inf, (most - least).max())
    ends = least, most - side
    corner = np.clip((low + high - side) / 2, np.minimum(*ends), np.maximum(*ends)) * 4
    scale = top / side / 4
    if scale >= 1 and (sample.bulk[:16] % 1 == 0).all():  # whole numbers then lose nothing
        scale = np.floor(scale)
    # With its median on the grid, a column much narrower than a step adds little to a residual.
    median = ranked[len(ranked) // 2] * 4
    return _fitted(sample.metric, scale, median - np.round((median - corner) * scale) / scale)


def _fitted(metric: Metric, scale: float, origin: np.ndarray) -> Placement:
    scale = float(np.clip(scale, *_SCALES)) if scale < np.inf else 1.0
    return placement(metric, scale, np.nan_to_num(origin * scale))
