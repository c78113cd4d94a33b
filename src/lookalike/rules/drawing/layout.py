"""Where a tree's nodes go, so that none overlaps another."""

from collections.abc import Mapping, Sequence

Outline = list[tuple[float, float]]  # a subtree's span at each depth, from its root's centre


def centres(
    children: Mapping[int, Sequence[int]], breadths: Mapping[int, float], gap: float
) -> dict[int, float]:
    """Each node's centre across the tree, with the whole starting at 0.

    Two subtrees are pushed together until they are `gap` apart at some depth, and their parent
    stands halfway between. `children` lists parents before their children.
    """
    outlines: dict[int, Outline] = {}
    offsets: dict[int, float] = {}
    for node in reversed(list(children)):
        outlines[node] = [(-breadths[node] / 2, breadths[node] / 2)]
        if children[node]:
            left, right = (outlines.pop(child) for child in children[node])
            half = (max(a[1] - b[0] for a, b in zip(left, right, strict=False)) + gap) / 2
            offsets |= dict(zip(children[node], (-half, half), strict=True))
            left = [(start - half, end - half) for start, end in left]
            right = [(start + half, end + half) for start, end in right]
            shared = [(a[0], b[1]) for a, b in zip(left, right, strict=False)]
            outlines[node] += shared + max(left, right, key=len)[len(shared) :]
    ((root, outline),) = outlines.items()
    places = {root: -min(start for start, _ in outline)}
    for node, below in children.items():
        places |= {child: places[node] + offsets[child] for child in below}
    return places
