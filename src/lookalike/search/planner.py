"""Choosing how to search: a pure function from shapes and sampled statistics to a plan.

Times are estimates for one thread, fitted on a 3 GHz Zen 3 core. Only their ratios matter.
"""

import math
from typing import Literal, NamedTuple

from lookalike.kernels import screen, tree
from lookalike.kernels.product_screen import SPAN
from lookalike.search.metrics import Metric

Method = Literal["direct", "tree", "scan", "clustered scan", "inverted lists"]

NS = 1e-9
LEAST_BUILD = 1200e-6  # for taking a sample and setting a finder up
WIDEST_TREE = 31  # a tree keeps 4 bytes a value, where a scan keeps 1
WIDEST_CLUSTERED = 2048  # the rotation grows with the square of the width
FEWEST_CLUSTERED = 8192
NO_CONTRAST = 1.0  # stands in for a contrast that is not measured: no skipping is expected


class Shape(NamedTuple):
    rows: int
    width: int
    dimension: float | None = None  # intrinsic; None before a sample is taken
    # A query's k-th squared distance over that of a random row. None before a search is tried.
    contrast: float | None = None


class Plan(NamedTuple):
    method: Method
    shape: Shape
    build: float  # seconds
    each: float  # seconds a query

    def seconds(self, queries: int) -> float:
        return self.build + queries * self.each

    def __str__(self) -> str:
        rows, width, dimension, _ = self.shape
        filling = "" if dimension is None else f" that fill about {dimension:.0f} dimensions"
        return (
            f"{self.method} for {rows:,} rows of {width:,} columns{filling}: "
            f"about {self.each * 1e6:,.1f} µs a query on one thread"
        )


def plan(metric: Metric, shape: Shape, queries: int, k: int) -> Plan:
    """The quickest way to prepare the rows and answer this many queries.

    Statistics that are not known yet are taken at their most hopeful, so a plan that does not
    depend on them is final, and they need not be measured.
    """
    return min(options(metric, shape, k), key=lambda option: option.seconds(queries))


def options(metric: Metric, shape: Shape, k: float) -> list[Plan]:
    found = [direct(metric, shape, k)]
    if metric.norm and shape.width <= min(WIDEST_TREE, tree.WIDEST):
        found.append(_tree(metric, shape, k))
    if metric.screen and shape.width <= screen.WIDEST:
        found.append(_scan(metric, shape, k))
    if metric.has_cells and shape.width <= WIDEST_CLUSTERED and shape.rows >= FEWEST_CLUSTERED:
        found.append(_clustered(metric, shape, k))
    return found


def estimate(method: Method, metric: Metric, shape: Shape, k: float) -> Plan:
    return {"direct": direct, "tree": _tree, "scan": _scan, "clustered scan": _clustered}[method](
        metric, shape, k
    )


def direct(metric: Metric, shape: Shape, k: float) -> Plan:
    """In tiles. Packing the rows for them takes about as long as two queries."""
    rows, width = shape.rows, shape.width
    pair = (0.8 if width <= 16 else 1.5) + metric.score_cost * width * (
        0.8 if metric.score_cost < 1 else 1
    )
    each = 300 + rows * pair + _entrants(shape, k) * _listing(k)
    return Plan("direct", shape, 2 * rows * pair * NS, each * NS)


def pair_by_pair(metric: Metric, shape: Shape) -> float:
    """The seconds that one query takes without tiles."""
    return shape.rows * _score(metric, shape) * NS


def _score(metric: Metric, shape: Shape) -> float:
    return 7 + 1.3 * metric.score_cost * shape.width


def _entrants(shape: Shape, k: float) -> float:
    """How many rows in random order are among the best k so far, once seeds have been picked."""
    return min(shape.rows, k * (1.3 + math.log(max(shape.rows / max(k, 1024), 1))))


def _listing(k: float) -> float:
    """The nanoseconds that it takes to put a row into a query's list."""
    return 12 + 0.5 * min(k, 100)


def _scan(metric: Metric, shape: Shape, k: float, share: float = 1) -> Plan:
    rows, width = shape.rows, shape.width
    entrants = min(_entrants(shape, k), 30 + 3 * k)  # a large k is searched within a guess
    each = share * _sweep(metric, shape) + entrants * (_listing(k) + _candidate(metric, shape))
    return Plan("scan", shape, LEAST_BUILD + rows * (55 + width) * NS, each * NS)


def _sweep(metric: Metric, shape: Shape) -> float:
    seeding = min(shape.rows, 1024)
    return 300 + 5 * shape.width + seeding + shape.rows * (0.13 + metric.screen_cost * shape.width)


def _candidate(metric: Metric, shape: Shape) -> float:
    """A row that passes the screen, and its share of those that only just do."""
    return 35 + 2 * _score(metric, shape)


def joined(metric: Metric, shape: Shape, neighbours: int) -> Plan:
    """A self-join in which each row finds this many: a sample's sweep, and half of a whole one."""
    sweeps = _sweep(metric, shape) * 0.6 + _scan(metric, shape._replace(rows=1024), 4).each / NS
    each = sweeps + neighbours * (50 + _candidate(metric, shape) / 2)
    return Plan("scan", shape, LEAST_BUILD + copying(shape, in_order=False), each * NS)


def copying(shape: Shape, in_order: bool = True) -> float:
    """The seconds that it takes to copy these rows' codes out of a scan."""
    return 300e-6 + shape.rows * (40 + (0.3 if in_order else 1) * shape.width) * NS


def _clustered(metric: Metric, shape: Shape, k: float) -> Plan:
    rows, width, cells = shape.rows, shape.width, cell_count(shape.rows)
    scan = _scan(metric, shape, k, share=_unskipped(metric, shape))
    turning = 0.025 * width**2 if metric.by_products else 0
    axes = 2e7 + 0.5 * width**3 + 200 * width**2
    each_row = turning + cells * (0.3 + 0.04 * min(width, 64)) + 4 * width + 200
    to_centre = 8 + width * (0.03 if metric.by_products else metric.score_cost)
    build = scan.build + (axes + 2 * rows * each_row) * NS
    return Plan("clustered scan", shape, build, scan.each + (turning + cells * to_centre) * NS)


def _unskipped(metric: Metric, shape: Shape) -> float:
    """The clustered scan's sweeping, over the plain scan's."""
    contrast, spans = shape.contrast or 0, max(shape.width / SPAN, 1) if metric.by_products else 1
    columns = min(math.ceil(contrast * spans + 0.1) / spans, 1)
    return 1.6 * columns * min(0.1 + 10 * contrast**2, 1)


def cell_count(rows: int) -> int:
    return min(rows // 128, int(1.5 * math.sqrt(rows)), 4096)


def _tree(metric: Metric, shape: Shape, k: float) -> Plan:
    rows, width = shape.rows, shape.width
    # Boxes lie along the columns, so they fit a surface worse than its dimension alone suggests.
    dimension = math.sqrt(max(shape.dimension, 1) * width) if shape.dimension else 1
    # The leaves that a ball of k points touches hold about this many points.
    touched = (k ** (1 / dimension) + 16 ** (1 / dimension)) ** dimension
    # Where the tree's norm is not the metric's own, its ball is larger and lets more rows through.
    loose = 1.5**dimension if metric.p else 1
    visits = min(touched * loose, rows) * (0.5 + 0.05 * width)
    each = 700 + visits + min((16 + 3 * k) * loose, rows) * (30 + _score(metric, shape))
    build = LEAST_BUILD + rows * (6 * math.log2(rows + 1) + 5 * width) * NS
    return Plan("tree", shape, build, each * NS)


def inverted_lists(shape: Shape, listed: float | None, entries: int) -> Plan:
    """For queries that meet `listed` entries of the lists, or that score every row if None."""
    each = 20 * shape.rows + 4 * entries if listed is None else 3000 + listed + 0.1 * shape.rows
    return Plan("inverted lists", shape, 0, each * NS)
