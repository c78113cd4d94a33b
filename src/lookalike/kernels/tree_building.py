"""Putting points in k-d order, and drawing the boxes around them.

The order need only be good, not exact: boxes are measured on the points that end up in them.
"""

import numpy as np

from lookalike.kernels.jit import jit, step
from lookalike.kernels.tree import FAN

# An item is a sort key above a 32-bit position, so no two are equal. Numba tests a signed index
# for being negative, which the unsigned ones here spare the inner loops.
_position, _index = np.uint32, np.uint64

_CLOSE_ENOUGH = 64  # a cut may leave one item in this many on the wrong side


@jit
def split(
    points: np.ndarray, items: np.ndarray, spare: np.ndarray, stack: np.ndarray, once: bool
) -> int:
    """Put the items in k-d order or, `once`, just halve them. Returns where they were halved."""
    bits, depth, middle = points.view(np.int32), 1, 0
    stack[0, 0], stack[0, 1] = 0, len(items)
    while depth:
        depth -= 1
        start, stop = stack[depth, 0], stack[depth, 1]
        some = items[start:stop]
        if len(some) <= FAN:
            continue
        column = _index(_widest_column(points, some, spare.view(np.float32)[: points.shape[1]]))
        for at in range(len(some)):
            position = _position(some[at])
            key = np.int64(bits[position, column])
            some[at] = ((key ^ ((key >> 31) & 0x7FFFFFFF)) << 32) | position  # sorts as the float
        # Cut between two whole subtrees, as near to the middle as that allows.
        subtree = FAN
        while subtree * FAN < len(some):
            subtree *= FAN
        middle = start + (len(some) + subtree) // (2 * subtree) * subtree
        _select(some, spare, middle - start)
        stack[depth, 0], stack[depth + 1, 0], stack[depth + 1, 1] = middle, start, middle
        depth = 0 if once else depth + 2
    return middle


@step
def _widest_column(points: np.ndarray, items: np.ndarray, spread: np.ndarray) -> int:
    """By the gaps between sampled points, which one outlier sways less than it does a range."""
    pairs = min(4 + len(items) // 32, 64)
    stride = len(items) // (2 * pairs)
    for column in range(len(spread)):
        spread[column] = 0
    for pair in range(pairs):
        a, b = (
            points[_position(items[pair * stride])],
            points[_position(items[(pair + pairs) * stride])],
        )
        for column in range(len(spread)):
            spread[column] += abs(a[column] - b[column])
    widest, most = 0, spread[0]
    for column in range(len(spread)):
        widest, most = column if spread[column] > most else widest, max(most, spread[column])
    return widest


@step
def _select(items: np.ndarray, spare: np.ndarray, middle: int) -> None:
    """Quickselect. Its loop has no branch to mispredict, and reads nothing that it has written."""
    seed, start, stop = middle, 0, len(items)
    while start < middle < stop and stop - start > len(items) // _CLOSE_ENOUGH:
        some = items[start:stop]
        seed = (seed * 1103515245 + 12345) & 0x7FFFFFFF  # signed overflow is undefined in Numba
        a, b = some[seed * len(some) >> 31], some[(seed & 0xFFFF) * len(some) >> 16]
        c = some[len(some) // 2]
        low, high = min(a, b), max(a, b)
        quarter = 4 * (middle - start) // len(some)  # aim the pivot at where the cut lies
        pivot = (
            min(low, c) + 1
            if quarter == 0
            else max(high, c)
            if quarter == 3
            else max(low, min(high, c))
        )
        less = 0
        for at in range(len(some)):
            item = some[at]
            some[_index(less)] = spare[_index(at - less)] = item
            less += item < pivot
        rest = some[less:]
        for at in range(len(rest)):
            rest[at] = spare[at]
        start, stop = (start + less, stop) if start + less <= middle else (start, start + less)


@jit
def fill_leaves(points: np.ndarray, order: np.ndarray, leaves: np.ndarray) -> None:
    """The last point fills up the last leaf."""
    for slot in range(len(leaves) * FAN):
        point = points[_position(order[min(slot, len(order) - 1)])]
        leaf, lane = _index(slot // FAN), _index(slot % FAN)
        for column in range(len(point)):
            leaves[leaf, column, 0, lane] = point[column]


@jit
def enclose(children: np.ndarray, parents: np.ndarray) -> None:
    """Both are (node, column, low or high, child). In a leaf, low and high are one."""
    high = children.shape[2] - 1
    for slot in range(len(parents) * FAN):
        child = min(slot, len(children) - 1)
        for column in range(children.shape[1]):
            least, most = children[child, column, 0, 0], children[child, column, high, 0]
            for lane in range(1, FAN):
                least = min(least, children[child, column, 0, lane])
                most = max(most, children[child, column, high, lane])
            parents[slot // FAN, column, 0, slot % FAN] = least
            parents[slot // FAN, column, 1, slot % FAN] = most
