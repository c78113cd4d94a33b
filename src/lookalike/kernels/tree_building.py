"""Putting points in k-d order, and drawing the boxes around them."""

import numpy as np

from lookalike.kernels.jit import jit, step
from lookalike.kernels.tree import FAN

POSITION_BITS = 0xFFFFFFFF  # an item is a sort key above a position, so no two are equal


@jit
def split(
    points: np.ndarray, items: np.ndarray, stack: np.ndarray, spread: np.ndarray, once: bool
) -> int:
    """Put the stretch `stack[0]` of items in k-d order or, `once`, just halve it and say where."""
    bits, depth = points.view(np.int32), 1
    while depth:
        depth -= 1
        start, stop = stack[depth, 0], stack[depth, 1]
        size = stop - start
        if size <= FAN:
            continue
        column = _widest_column(points, items, start, stop, spread)
        for at in range(start, stop):
            position = items[at] & POSITION_BITS
            key = np.int64(bits[position, column])
            items[at] = ((key ^ ((key >> 31) & 0x7FFFFFFF)) << 32) | position  # sorts as the float
        # Cut between two whole subtrees, as near to the middle as that allows.
        subtree = FAN
        while subtree * FAN < size:
            subtree *= FAN
        middle = start + (size + subtree) // (2 * subtree) * subtree
        _select(items, start, stop, middle)
        if once:
            return middle
        stack[depth, 0], stack[depth + 1, 0], stack[depth + 1, 1] = middle, start, middle
        depth += 2
    return stack[0, 1]


@step
def _widest_column(
    points: np.ndarray, items: np.ndarray, start: int, stop: int, spread: np.ndarray
) -> int:
    """By the gaps between sampled points, which one outlier sways less than it does a range."""
    stride = max(4, (stop - start) // 48)
    for column in range(len(spread)):
        spread[column] = 0
    for at in range(start + stride, stop, stride):
        a, b = items[at] & POSITION_BITS, items[at - stride] & POSITION_BITS
        for column in range(len(spread)):
            spread[column] += abs(points[a, column] - points[b, column])
    widest = 0
    for column in range(len(spread)):
        widest = column if spread[column] > spread[widest] else widest
    return widest


@step
def _select(items: np.ndarray, start: int, stop: int, middle: int) -> None:
    """Quickselect, whose partition loop has no branch to mispredict."""
    seed = middle
    while start < middle < stop:
        seed = seed * 6364136223846793005 + 1442695040888963407
        size = stop - start
        a = items[start + (((seed >> 43) & 0xFFFFF) * size >> 20)]
        b = items[start + (((seed >> 23) & 0xFFFFF) * size >> 20)]
        c = items[start + size // 2]
        pivot = max(min(a, b), min(max(a, b), c))
        less = start
        for at in range(np.uint64(start), np.uint64(stop)):
            item = items[at]
            items[at] = items[np.uint64(less)]
            items[np.uint64(less)] = item
            less += item < pivot
        start, stop = (less, stop) if less <= middle else (start, less)


@jit
def fill_leaves(
    points: np.ndarray, order: np.ndarray, leaves: np.ndarray, start: int, stop: int
) -> None:
    """The last point fills up the last leaf."""
    for leaf in range(start, stop):
        for lane in range(FAN):
            position = order[min(leaf * FAN + lane, len(order) - 1)]
            for column in range(points.shape[1]):
                leaves[leaf, column, 0, lane] = points[position, column]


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
