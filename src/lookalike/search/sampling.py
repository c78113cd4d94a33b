"""What a sample of the rows says about them. It decides speed alone, never the answer."""

from functools import cached_property, lru_cache

import numpy as np

from lookalike.search.dense_distances import distance_matrix, pair_distances
from lookalike.search.metrics import METRICS, Metric

_PROBES = 32
_NEIGHBOURS = 8
_FAR = 24  # times the bulk's radius: from there, 8 bits no longer tell a group's rows apart


@lru_cache(maxsize=64)
def sample_places(count: int, size: int) -> np.ndarray:
    """One seeded random place from each of `size` equal stretches, shuffled."""
    random = np.random.default_rng(0)
    edges = np.arange(size + 1) * count // size
    return random.permutation(random.integers(edges[:-1], edges[1:]))


class Sample:
    """A few hundred rows as float64, and the Euclidean distances from some of them to all."""

    def __init__(self, metric: Metric, rows: np.ndarray, positions: np.ndarray) -> None:
        self.metric, self.count = metric, len(positions)
        fewest = 128 if rows.shape[1] <= 256 else 64
        size = min(self.count, max(fewest, min(self.count // 64, 1024, 2**15 // rows.shape[1])))
        self.values = comparable(metric, rows[positions[sample_places(self.count, size)]])
        self.distances = distance_matrix(METRICS["euclidean"], self.values[:_PROBES], self.values)
        self.ranked = np.sort(self.distances)
        # The bulk lies around the probe that has a quarter of the sample nearest. Copies of the
        # probe are left out of that count, or a common row would make a bulk of its own.
        self.equal = (self.ranked == 0).sum(1)
        quarter = np.minimum(self.equal + (size - self.equal) // 4, size - 1)
        radii = self.ranked[np.arange(len(quarter)), quarter]
        self.middle = int(radii.argmin())
        self.far = min(float(radii[self.middle]) * _FAR, 1e308)

    @cached_property
    def bulk(self) -> np.ndarray:
        return self.values[self.distances[self.middle] <= self.far]

    @property
    def far_share(self) -> float:
        return 1 - len(self.bulk) / len(self.values)

    @property
    def twins_each(self) -> float:
        """About how many other rows equal a row."""
        return (self.equal.mean() - 1) * self.count / len(self.values)

    @cached_property
    def dimension(self) -> float:
        """The intrinsic dimension, from how fast the distances to the first neighbours grow."""
        width, size = self.values.shape[1], len(self.values)
        places = np.minimum(self.equal[:, None] + np.arange(_NEIGHBOURS), size - 1)
        near = np.log(np.clip(np.take_along_axis(self.ranked, places, 1), 1e-300, 1e300))
        growth = (near[:, -1:] - near[:, :-1]).mean()
        return float(1 / max(growth, 1 / width))

    def is_far(self, rows: np.ndarray) -> np.ndarray:
        values = comparable(self.metric, rows)
        middle = np.broadcast_to(self.values[self.middle], values.shape)
        return pair_distances(METRICS["euclidean"], middle, values) > self.far


def comparable(metric: Metric, rows: np.ndarray) -> np.ndarray:
    """Rows as float64 vectors whose Euclidean distances say what is near under the metric."""
    values = np.ascontiguousarray(metric.geometry(rows), np.float64)
    return values * unit_factors(values)[:, None] if metric.form == "unit" else values


def unit_factors(values: np.ndarray) -> np.ndarray:
    """For each float64 row, a factor that brings its length to 1, or at the extremes under it."""
    origin = np.broadcast_to(np.zeros(values.shape[1]), values.shape)
    lengths = np.maximum(pair_distances(METRICS["euclidean"], origin, values), 1e-300)
    return np.where(lengths < np.inf, 1 / lengths, 2.0**-1024 / values.shape[1] ** 0.5)
