"""A scan that skips work: whole cells by their radius, and later columns once the first decide.

Rows are clustered into cells and, for products, rotated to their principal axes. Both come from a
sample and may be poor without harm: every radius and residual is measured on the rows themselves.
"""

from functools import cache
from typing import Any, Self

import numpy as np
from threadpoolctl import ThreadpoolController

from lookalike.kernels.jit import frozen
from lookalike.kernels.points import FAR, padded, panels_of, product_error
from lookalike.kernels.product_screen import SPAN
from lookalike.kernels.scan import ROUNDS, bound_centres, rank_cells
from lookalike.kernels.screen import PANEL
from lookalike.search import threads
from lookalike.search.dense_distances import distance_matrix, pair_distances
from lookalike.search.finders.base import stored
from lookalike.search.finders.codes import CodeBook, Rotation, multiply
from lookalike.search.finders.scan import Scan
from lookalike.search.metrics import Metric
from lookalike.search.placement import for_codes
from lookalike.search.planner import Plan, Shape, cell_count
from lookalike.search.sampling import Sample, sample_places
from lookalike.storage import Record

_NEAR_CELLS = 8  # visited before the rest
_SAMPLE_BYTES = 2**24
_LLOYD_STEPS = 5
_COARSE_ROWS = 768  # in a cell, unless smaller cells are this much tighter:
_TIGHTER = 1.45  # in the mean squared distance to a centre
_ROUNDING = 2.0**-20  # to float32, with room to spare
_BLOCK = 256  # points whose distances to every centre stay in cache


class ClusteredScan(Scan):
    method = "clustered scan"
    overhead = 200e-6
    has_cells = True

    def _with_cells(self, starts: np.ndarray, centres: np.ndarray) -> Self:
        self.starts, self.centres, self.sampled = frozen(starts), centres, 0
        self._panels, self._squares = panels_of(centres.T), _squares(centres)
        return self

    @classmethod
    def build(cls, rows: np.ndarray, positions: np.ndarray, sample: Sample, shape: Shape) -> Self:
        placed, width, cells = for_codes(sample), padded(shape.width), cell_count(shape.rows)

        def points_at(some: np.ndarray) -> np.ndarray:
            points = np.zeros((len(some), width), np.float32)
            placed.place(rows, some, points)
            return points

        size = min(shape.rows, max(24 * cells, 4096), _SAMPLE_BYTES // (4 * width))
        examples = points_at(positions[sample_places(shape.rows, size)])
        rotation, leading = _principal_axes(examples[:8192, : shape.width])
        most = min(cells, 1 + size // 4)
        centres = _centres(examples, leading, most, min(-(-shape.rows // _COARSE_ROWS), most))
        del examples

        nearest = _Assigner(multiply(centres, leading))
        homes, radii = np.empty(shape.rows, np.int16), np.empty(shape.rows, np.float32)

        def assign(start: int, stop: int) -> None:
            points = points_at(positions[start:stop])
            homes[start:stop] = home = nearest(multiply(points, leading))
            radii[start:stop] = _radii(points, centres[home], sample.metric)

        threads.in_pieces(shape.rows, (3 * width + 2 * len(centres)) * 1e-9, assign, most=_BLOCK)
        order, starts, panel_radii, used = _lay_out(positions, homes, radii)
        turned = rotation if sample.metric.by_products else None
        book = CodeBook(sample.metric, placed, order, turned, panel_radii).encode_rows(rows)
        return cls(shape, book)._with_cells(starts, centres[used])

    def narrowed(self, allowed: np.ndarray) -> Self:
        slots = self._slots_of(allowed)
        homes = np.searchsorted(self.starts, slots, "right") - 1
        order, starts, radii, used = _lay_out(slots, homes, self.book.radii[slots // PANEL])
        finder = type(self)(self.shape._replace(rows=len(slots)), self.book.picked(order, radii))
        return finder._with_cells(starts, self.centres[used])

    def narrowed_plan(self, kept: int, k: float) -> Plan:
        """Every cell stays, and costs as much as a panel more."""
        return super().narrowed_plan(kept + len(self.centres) * PANEL, k)

    def bytes_each(self) -> int:
        return super().bytes_each() + (9 if self.metric.by_products else 17) * len(self.centres)

    def _itinerary(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        away = self._by_products(points) if self.metric.by_products else self._by_norm(points)
        rounds = np.full(away.shape, ROUNDS - 1, np.uint8)
        nearest = np.empty((len(points), min(_NEAR_CELLS, len(away))), np.int32)
        rank_cells(away, rounds, nearest, np.empty(len(points), np.float32))
        return away, rounds

    def _by_products(self, points: np.ndarray) -> np.ndarray:
        if len(points) < PANEL:  # too few to fill a panel, so the centres are the panels
            away = np.ascontiguousarray(multiply(points, self._panels)[:, : len(self.centres)].T)
        else:
            away = multiply(self.centres, panels_of(points.T))
        error = product_error(points.shape[1]) + _ROUNDING
        bound_centres(away, _squares(points), self._squares, error, self.metric.is_dot)
        return away

    def _by_norm(self, points: np.ndarray) -> np.ndarray:
        with threads.using_threads(1):
            distances = distance_matrix(self.metric, self.centres, points)
            return (distances * (1 - _ROUNDING) - _moved(self.metric, points)).astype(np.float32)

    def to_record(self) -> Record:
        arrays = {"starts": self.starts, "centres": self.centres}
        return Record("clustered scan", arrays=arrays, parts={"codes": self.book.to_record()})

    @classmethod
    def from_record(cls, record: Record, metric: Metric, shape: Shape) -> Self:
        finder = super().from_record(record, metric, shape)
        slots, starts = len(finder.book.order), stored(record, "starts", np.int64, None)
        inside = (starts >= 0) & (starts <= slots) & (starts % PANEL == 0)
        cut = len(starts) > 1 and inside.all() and (np.diff(starts) > 0).all()
        if not (cut and metric.has_cells and len(finder.book.radii) == slots // PANEL):
            raise ValueError("its cells do not divide its slots")
        centres = stored(record, "centres", np.float32, len(starts) - 1, padded(shape.width))
        return finder._with_cells(starts.copy(), centres)


def _squares(points: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", points, points, dtype=np.float64).astype(np.float32)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _principal_axes(points: np.ndarray) -> tuple[Rotation, np.ndarray]:
    """The rotation, and the panels of its first span alone."""
    lengths = np.sqrt(np.einsum("ij,ij->i", points, points)) + 1e-20
    tamed = points * np.minimum(1, 3 * np.median(lengths) / lengths)[:, None]  # outliers count less
    random = np.random.default_rng(0)
    # BLAS's threads go on spinning after their work, which only wide rows make up for.
    blas_threads = threads.get_threads() if points.shape[1] > 512 else 1
    # Its limit is the whole process's, and must be put back in order.
    with threads.lock_of(_blas), _blas().limit(limits=blas_threads), np.errstate(all="ignore"):
        variances, axes = np.linalg.eigh((tamed.T @ tamed).astype(np.float64))
        variances, axes, spreads = variances[::-1], axes[:, ::-1].copy(), []
        for start in range(0, len(axes), SPAN):
            # Mixing a span's axes evens its columns out, so that they share one step well.
            span = axes[:, start : start + SPAN]
            span[:] = span @ np.linalg.qr(random.standard_normal((span.shape[1],) * 2))[0]
            spreads.append(np.sqrt(max(variances[start : start + SPAN].mean(), 1e-60)))
    shares = np.clip(np.array(spreads) / spreads[0], 1 / 16, 1).astype(np.float32)
    return Rotation(panels_of(axes), shares), panels_of(axes[:, :SPAN])


class _Assigner:
    """Each point's nearest centre, near enough."""

    def __init__(self, centres: np.ndarray) -> None:
        self.panels = panels_of(centres.T * -2)
        self.squares = np.full(padded(len(centres)), np.inf, np.float32)
        self.squares[: len(centres)] = np.einsum("ij,ij->i", centres, centres)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        scores = multiply(points, self.panels)
        scores += self.squares
        return scores.argmin(1)


def _centres(points: np.ndarray, leading: np.ndarray, most: int, fewest: int) -> np.ndarray:
    """Centres in all the columns, from clusters on the leading axes.

    A cell costs each query a bound and a part-filled tile, which only tight ones earn back.
    """
    short = multiply(points, leading)
    fine, tight = _clusters(short, most)
    coarse, loose = _clusters(short, fewest) if 2 * fewest < most else (fine, tight)
    return (fine if loose > _TIGHTER * tight else coarse) @ points


def _clusters(points: np.ndarray, count: int) -> tuple[Any, float]:
    """Lloyd's k-means: a matrix that averages each cluster, and the mean squared radius."""
    from scipy.sparse import csr_array

    centres, homes = points[:count], np.empty(len(points), np.int64)
    for _ in range(_LLOYD_STEPS):
        nearest = _Assigner(centres)

        def assign(start: int, stop: int, nearest: _Assigner = nearest) -> None:
            homes[start:stop] = nearest(points[start:stop])

        threads.in_pieces(len(points), 2e-9 * count, assign, most=_BLOCK)
        _, cells, sizes = np.unique(homes, return_inverse=True, return_counts=True)
        means = csr_array(((1 / sizes[cells]).astype(np.float32), (cells, np.arange(len(cells)))))
        centres = means @ points
    squares = _squares(points - centres[cells])
    return means, float(np.minimum(squares, 30 * np.median(squares)).mean())  # outliers count less


def _radii(points: np.ndarray, centres: np.ndarray, metric: Metric) -> np.ndarray:
    """Distances to the centres, rounded up to cover their own error and the points' rounding."""
    if not metric.by_products:
        with threads.using_threads(1):
            radii = pair_distances(metric, points, centres)
            return radii * (1 + _ROUNDING) + _moved(metric, points)
    lengths = np.sqrt(np.einsum("ij,ij->i", points, points))
    points -= centres
    radii = np.sqrt(np.einsum("ij,ij->i", points, points)) * 1.001 + lengths * 2.0**-20 + 2.0**-50
    return np.where(lengths < FAR / 2, radii, np.inf) if metric.is_dot else radii


def _moved(metric: Metric, points: np.ndarray) -> np.ndarray:
    """More than rounding has moved each point, in a norm."""
    origin = np.broadcast_to(np.zeros(points.shape[1], np.float32), points.shape)
    return pair_distances(metric, points, origin) * _ROUNDING + 2.0**-50


def _lay_out(
    positions: np.ndarray, homes: np.ndarray, radii: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Slots by (cell, radius) with each cell in whole panels; starts; panels' radii; cells used."""
    ranked = np.argsort(homes.astype(np.int64) << 32 | radii.view(np.int32))
    sizes = np.bincount(homes)
    used = np.flatnonzero(sizes)
    ends = np.cumsum(sizes[used])
    starts = np.append(0, np.cumsum(-(-sizes[used] // PANEL) * PANEL))
    order, slot_radii = np.full(starts[-1], -1, np.int32), np.zeros(starts[-1], np.float32)
    slots = np.arange(len(ranked)) + np.repeat(starts[:-1] - (ends - sizes[used]), sizes[used])
    order[slots], slot_radii[slots] = positions[ranked], radii[ranked]
    return order, starts, slot_radii.reshape(-1, PANEL).max(1), used
