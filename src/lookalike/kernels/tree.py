"""A 16-way tree of boxes, for points that fill few dimensions.

Points are put in k-d order and the tree is implicit in that order: 16 points make a leaf, and 16
nodes a parent. One vector operation a column bounds all 16 children of a node at once, and a
query always opens the nearest child that is left.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from lookalike.kernels.candidates import Queue, Source, is_candidate, score_queue
from lookalike.kernels.collect import Sink
from lookalike.kernels.formulas import Formula
from lookalike.kernels.isa import Isa
from lookalike.kernels.jit import call_int, jit
from lookalike.kernels.routines import Float, Floats, Int, Ints, Longs, routine
from lookalike.kernels.vectors import (
    F32,
    F64,
    I32,
    I64,
    Pointer,
    Value,
    Variable,
    constant,
    count_of,
    either,
    intrinsic,
    loop,
    maximum,
    minimum,
    multiply_add,
    repeat,
    select,
    set_bits,
    when,
)

Norm = Literal["sum", "squares", "largest"]

FAN = 16
WIDEST = 256  # the margin below covers float32 sums of this many terms
_MARGIN = 1 + 2.0**-14
_ENOUGH = 6  # candidates, to be worth scoring before the walk goes on with a lower limit
_TAKEN = 2**31 - 1

# A walk's state is a row of 32-bit words for each level: its children's keys, and its node.
# A key is a bound's bits with the child's number in the last four, so the least is the next.
STATE_WORDS = 2 * FAN
_NODE, _LEVEL, _LENGTH = FAN, FAN + 1, FAN + 2  # the last two in the first row only


class Tree(NamedTuple):
    levels: np.ndarray  # from the leaves up: (address, number of children in all); then the root
    order: np.ndarray  # each slot's position among the rows
    advance: int  # the address of `walker`
    scale: float  # from a reach between rows to one between points, in the tree's norm


@routine
def walker(isa: Isa, formula: Formula, norm: Norm) -> Callable:
    """List the next slots whose points may be within the limit, and return how many.

    A level of −1 in the state starts a walk, and the walk leaves it so when it is over.
    """

    def advance(
        levels: Longs,
        top: Int,
        state: Ints,
        point: Floats,
        width: Int,
        row_width: Int,
        slots: Ints,
        scale: Float,
        limit: Float,
    ) -> Int:
        with when(state[_LEVEL] < 0):
            _start(state, top, point, width)
        # Rounding moved each of the two points by at most 2⁻²⁴ of its length.
        slack = state.view(F32)[_LENGTH].to(F64) * 2.0**-22 + 2.0**-60
        reach = (formula.reach(limit, row_width.to(F64)) * scale + slack) * _MARGIN
        reach = minimum(reach, 2.0**60)
        bar = (reach * reach if norm == "squares" else reach).to(F32).view(I32) | FAN - 1
        level, found = Variable(state[_LEVEL].to(I64)), Variable(constant(0))
        for _ in repeat(lambda: (level.value <= top) & (found.value < _ENOUGH)):
            here = state + level.value * STATE_WORDS
            keys = here.load(FAN)
            least = keys.fold(lambda a, b: intrinsic("smin", a, b))
            with either(least > bar) as (beyond, within):
                with beyond:
                    level.value += 1
                with within:
                    here.store(select(keys.equals(least), _TAKEN, keys))
                    child = here[_NODE].to(I64) * FAN + (least & FAN - 1).to(I64)
                    exists = child < levels[2 * level.value + 1]
                    boxes = levels.follow(2 * level.value - 2, F32)
                    with when(exists & level.value.equals(1)):
                        near = _keys(norm, boxes, child, point, width, leaf=True) <= bar
                        for lane in set_bits(near.bitmask()):
                            slots[found.value] = (child * FAN + lane).to(I32)
                            found.value += count_of(child * FAN + lane < levels[1])
                    with when(exists & (level.value > 1)):
                        below = here + -STATE_WORDS
                        below.store(_keys(norm, boxes, child, point, width, leaf=False))
                        below[_NODE] = child.to(I32)
                        level.value -= 1
        state[_LEVEL] = select(level.value > top, -1, level.value).to(I32)
        return found.value

    return advance


def _start(state: Pointer, top: Value, point: Pointer, width: Value) -> None:
    length = Variable(constant(0, F32))
    for column in loop(0, width):
        length.value += abs(point[column])
    state[_LENGTH], state[_LEVEL] = length.value.view(I32), top.to(I32)
    root = state + top * STATE_WORDS
    root.store(constant([0] + [_TAKEN] * (FAN - 1), I32))
    root[_NODE] = 0


def _keys(
    norm: Norm, boxes: Pointer, node: Value, point: Pointer, width: Value, leaf: bool
) -> Value:
    """A leaf is (column, point), and a node above is (column, low or high, child)."""
    line = FAN if leaf else 2 * FAN
    bound = Variable(constant(0, F32, FAN))
    for column in loop(0, width):
        at, value = boxes + (node * width + column) * line, point[column]
        low = at.load(FAN)
        gap = (low if leaf else minimum(maximum(low, value), (at + FAN).load(FAN))) - value
        if norm == "squares":
            bound.value = multiply_add(gap, gap, bound.value)
        else:
            bound.value = (
                bound.value + abs(gap) if norm == "sum" else maximum(abs(gap), bound.value)
            )
    return (bound.value.view(I32) & (_TAKEN - (FAN - 1))) | constant(range(FAN), I32)


@jit
def search_tree(
    source: Source,
    sink: Sink,
    queue: Queue,
    tree: Tree,
    points: np.ndarray,
    start: int,
    stop: int,
    state: np.ndarray,
) -> None:
    top, widths = len(tree.levels) - 1, (points.shape[1], queue.queries.shape[1])
    state[0, _LEVEL] = -1
    for query in range(start, stop):
        while True:
            walk = tree.levels, top, state, points[query], *widths, queue.positions
            found, queued = call_int(tree.advance, *walk, tree.scale, sink.limits[query]), 0
            for at in range(found):
                position = tree.order[np.uint32(queue.positions[at])]
                queue.owners[queued], queue.positions[queued] = query, position
                queued += is_candidate(source, position)
            score_queue(source, sink, queue, queued)
            if state[0, _LEVEL] < 0:
                break
