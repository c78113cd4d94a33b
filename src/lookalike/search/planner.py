"""Choosing how to search: a pure function from shapes and sampled statistics to a plan.

Times are estimates for one thread, fitted on a 3 GHz Zen 3 core. Only their ratios matter.
"""

import math
from typing import Literal, NamedTuple

from lookalike.kernels import screen, tree
from lookalike.kernels.product_screen import SPAN, ProductScreen
from lookalike.search.metrics import Metric

Method = Literal["direct", "tree", "scan", "clustered scan", "inverted lists"]

NS = 1e-9
LEAST_BUILD = 1200e-6  # for taking a sample and setting a finder up
WIDEST_TREE = 31  # a tree keeps 4 bytes a value, where a scan keeps 1
WIDEST_CLUSTERED = 2048  # the rotation grows with the square of the width
FEWEST_CLUSTERED = 8192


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
    rotates = isinstance(metric.screen, ProductScreen) and shape.width <= WIDEST_CLUSTERED
    if rotates and shape.rows >= FEWEST_CLUSTERED:
        found.append(_clustered(metric, shape, k))
    return found


def estimate(method: Method, metric: Metric, shape: Shape, k: float) -> Plan:
    return {"direct": direct, "tree": _tree, "scan": _scan, "clustered scan": _clustered}[method](
        metric, shape, k
    )


def direct(metric: Metric, shape: Shape, k: float) -> Plan:
    """In tiles. Packing the rows for them takes about as long as two queries."""
    pair = 1.7 + metric.score_cost * shape.width * (0.8 if metric.score_cost < 1 else 1)
    each = shape.rows * pair + _entrants(shape, k) * 25
    return Plan("direct", shape, 2 * shape.rows * pair * NS, each * NS)


def pair_by_pair(metric: Metric, shape: Shape) -> float:
    """The seconds that one query takes without tiles."""
    return shape.rows * _score(metric, shape) * NS


def _score(metric: Metric, shape: Shape) -> float:
    return 7 + 1.3 * metric.score_cost * shape.width


def _entrants(shape: Shape, k: float) -> float:
    """How many rows in random order are among the best k so far."""
    return min(shape.rows, k * (1 + math.log(max(shape.rows / k, 1))))


def _scan(metric: Metric, shape: Shape, k: float, share: float = 1) -> Plan:
    rows, width = shape.rows, shape.width
    sweep = share * rows * (0.11 + metric.screen_cost * width)
    each = 400 + 5 * width + sweep + _entrants(shape, k) * (60 + 1.7 * _score(metric, shape))
    return Plan("scan", shape, LEAST_BUILD + rows * (45 + width) * NS, each * NS)


def _clustered(metric: Metric, shape: Shape, k: float) -> Plan:
    rows, width, cells = shape.rows, shape.width, cell_count(shape.rows)
    scan = _scan(metric, shape, k, share=_unskipped(shape))
    axes = (2e7 + 0.5 * width**3 + 200 * width**2) * NS
    each_row = (
        0.025 * width * (width + 64) + cells * (0.3 + 0.04 * min(width, 64)) + 2 * width + 200
    )
    each = scan.each + (0.03 * width * (width + cells) + 8 * cells) * NS
    return Plan("clustered scan", shape, scan.build + axes + 2 * rows * each_row * NS, each)


def _unskipped(shape: Shape) -> float:
    """The clustered scan's sweeping, over the plain scan's."""
    contrast, spans = shape.contrast or 0, max(shape.width / SPAN, 1)
    columns = min(math.ceil(contrast * spans + 0.1) / spans, 1)
    return 1.5 * columns * min(0.1 + 3 * contrast, 1)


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
