"""Choosing how to search: a pure function from shapes and sampled statistics to a plan.

Times are estimates for one thread, fitted on a Zen 5 core with 512-bit and with 256-bit vectors.
Their ratios choose the method, and their size the number of threads. The width of its vectors is
all that they know of the processor.
"""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

from lookalike.kernels import isa, screen, tree
from lookalike.kernels.product_screen import SPAN
from lookalike.search.metrics import Metric

Method = Literal["direct", "float32 scan", "tree", "scan", "clustered scan", "inverted lists"]

NS = 1e-9
BYTE_SECONDS = 0.025 * NS  # from memory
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


def plan(metric: Metric, shape: Shape, queries: int, k: int, once: bool = False) -> Plan:
    """The quickest way to prepare the rows and answer this many queries.

    Statistics that are not known yet are taken at their most hopeful, so a plan that does not
    depend on them is final, and they need not be measured. Rows that are searched only
    `once` may also take a way that has to start over for each search.
    """
    return min(options(metric, shape, k, once), key=lambda option: option.seconds(queries))


def options(metric: Metric, shape: Shape, k: float, once: bool = False) -> list[Plan]:
    found = [direct(metric, shape, k)]
    if once and metric.by_products and shape.width <= screen.WIDEST:
        found.append(_rough(metric, shape, k))
    if metric.norm and shape.width <= min(WIDEST_TREE, tree.WIDEST):
        found.append(_tree(metric, shape, k))
    if metric.screen and shape.width <= screen.WIDEST:
        found.append(_scan(metric, shape, k))
    if metric.has_cells and shape.width <= WIDEST_CLUSTERED and shape.rows >= FEWEST_CLUSTERED:
        found.append(_clustered(metric, shape, k))
    return found


def estimate(method: Method, metric: Metric, shape: Shape, k: float) -> Plan:
    ways: dict[Method, Callable[[Metric, Shape, float], Plan]] = {
        "direct": direct,
        "float32 scan": _rough,
        "tree": _tree,
        "scan": _scan,
        "clustered scan": _clustered,
    }
    return ways[method](metric, shape, k)


def direct(metric: Metric, shape: Shape, k: float) -> Plan:
    """In tiles, for which the rows are packed first."""
    rows, width = shape.rows, shape.width
    pair = _in_vectors(0.27 + 0.028 * metric.score_cost * width)
    each = 50 + width + rows * pair + _seeding(shape) + _entrants(shape, k) * _listing(k)
    return Plan("direct", shape, rows * (3 + 0.27 * width) * NS, each * NS)


def _rough(metric: Metric, shape: Shape, k: float) -> Plan:
    """Queries go 16 at a time, so on average 8 more are multiplied than there are."""
    rows, width = shape.rows, shape.width
    pair = 0.16 + _multiplying(width)
    candidates = _entrants(shape, k) * (_listing(k) + _score(metric, shape) / 2)
    each = 700 + 3 * width + rows * pair + 2 * _seeding(shape) + candidates
    build = 200e3 + rows * (2.5 + 0.24 * width + 8 * pair)
    return Plan("float32 scan", shape, build * NS, each * NS)


def pair_by_pair(metric: Metric, shape: Shape) -> float:
    """The seconds that one query takes without tiles."""
    return shape.rows * _score(metric, shape) * NS


def allowance(
    metric: Metric, shape: Shape, queries: int, k: int, shares: int = 1
) -> tuple[float, float]:
    """How many pairs a screen may let through before tiles are quicker: a rate, and a head start.

    The head start covers the rows that enter the lists early on, and a tenth of the whole budget.
    """
    in_tiles = direct(metric, shape, 1).seconds(queries)
    budget = in_tiles / ((3 + _score(metric, shape)) * NS)
    return budget / (queries * shape.rows), queries * (200 + 8 * k) + budget / shares / 10


def _in_vectors(nanoseconds: float) -> float:
    """The time here of arithmetic that takes this long in 512-bit vectors."""
    return nanoseconds * 64 / isa.current().vector_bytes


def _multiplying(products: float) -> float:
    return _in_vectors(0.009 * products)


def _score(metric: Metric, shape: Shape) -> float:
    return 4 + 0.07 * metric.score_cost * shape.width


def _seeding(shape: Shape) -> float:
    return 0.4 * min(shape.rows, 1024)


def _entrants(shape: Shape, k: float) -> float:
    """How many rows in random order are among the best k so far, once seeds have been picked."""
    return min(shape.rows, k * (1.3 + math.log(max(shape.rows / max(k, 1024), 1))))


def _listing(k: float) -> float:
    """The nanoseconds that it takes to put a row into a query's list."""
    return 15 + 0.25 * min(k, 100)


def _sampling(shape: Shape) -> float:
    """A sample and a finder's set-up count twice, since other threads wait for them."""
    return 800e3 + 800 * shape.width


def _scan(metric: Metric, shape: Shape, k: float, share: float = 1) -> Plan:
    entrants = min(_entrants(shape, k), 30 + 3 * k)  # a large k is searched within a guess
    each = share * _sweep(metric, shape) + entrants * (_listing(k) + _candidate(metric, shape))
    build = _sampling(shape) + shape.rows * (32 + 0.6 * shape.width)
    return Plan("scan", shape, build * NS, each * NS)


def _sweep(metric: Metric, shape: Shape) -> float:
    pair = _in_vectors(0.04 + 0.0025 * metric.screen_cost * shape.width)
    return 150 + 1.5 * shape.width + _seeding(shape) + shape.rows * pair


def _candidate(metric: Metric, shape: Shape) -> float:
    """A row that passes the screen, and its share of those that only just do."""
    is_cached = shape.rows * shape.width < 2**20
    return 15 + (1.3 if is_cached else 3) * _score(metric, shape)


def joined(metric: Metric, shape: Shape, neighbours: int) -> Plan:
    """A self-join in which each row finds this many: a sample's sweep, and half of a whole one."""
    sweeps = _sweep(metric, shape) * 0.6 + _scan(metric, shape._replace(rows=1024), 4).each / NS
    each = sweeps + neighbours * (25 + _candidate(metric, shape) / 2)
    return Plan("scan", shape, _sampling(shape) * NS + copying(shape, in_order=False), each * NS)


def copying(shape: Shape, in_order: bool = True) -> float:
    """The seconds that it takes to copy these rows' codes out of a scan."""
    return 150e-6 + shape.rows * (20 + (0.15 if in_order else 0.5) * shape.width) * NS


def _clustered(metric: Metric, shape: Shape, k: float) -> Plan:
    rows, width, cells = shape.rows, shape.width, cell_count(shape.rows)
    scan = _scan(metric, shape, k, share=_unskipped(metric, shape))
    turning = _multiplying(width**2) if metric.by_products else 0
    axes = 1e7 + 0.25 * width**3 + 100 * width**2
    each_row = turning + cells * (0.15 + _multiplying(min(width, 64))) + 2 * width + 100
    to_centre = 4 + _multiplying(width) * (1 if metric.by_products else 3 * metric.score_cost)
    build = scan.build + (axes + 2 * rows * each_row) * NS
    return Plan("clustered scan", shape, build, scan.each + (turning + cells * to_centre) * NS)


def _unskipped(metric: Metric, shape: Shape) -> float:
    """The clustered scan's sweeping, over the plain scan's."""
    contrast, spans = shape.contrast or 0, max(shape.width / SPAN, 1) if metric.by_products else 1
    columns = min(max(contrast * spans + 0.5, 1) / spans, 1)
    return 1.2 * columns * min(0.1 + 10 * contrast**2, 1)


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
    visits = min(touched * loose, rows) * (1.2 + 0.08 * width)
    each = 300 + visits + min((16 + 3 * k) * loose, rows) * (10 + _score(metric, shape))
    build = _sampling(shape) + rows * (3.2 * math.log2(rows + 1) + 1.5 * width)
    return Plan("tree", shape, build * NS, each * NS)


def inverted_lists(shape: Shape, listed: float | None, entries: int) -> Plan:
    """For queries that meet `listed` entries of the lists, or that score every row if None."""
    each = 20 * shape.rows + 4 * entries if listed is None else 3000 + listed + 0.1 * shape.rows
    return Plan("inverted lists", shape, 0, each * NS)
