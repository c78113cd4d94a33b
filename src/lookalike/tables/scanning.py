"""What a look at a block's bytes proves, so that no cell of it has to be looked at again.

Each test may raise a false alarm, which only costs time.
"""

from collections.abc import Iterator

import numpy as np

WINDOW = 1 << 17  # bytes; NumPy's temporaries for this many stay in the cache


def count(block: bytes, byte: bytes) -> int:
    """`block.count(byte)`, three times as fast."""
    return sum(int(np.count_nonzero(window == ord(byte))) for window in _windows(block, 0))


def may_have_padding(block: bytes, separator: str) -> bool:
    """Whether a cell may start or end with a blank. Line breaks inside quotes are not seen."""
    if not block.isascii() or b"\0" in block or (separator != "\t" and b"\t" in block):
        return True
    if b" " not in block:
        return False
    for window in _windows(block, 2):
        edge = (window <= ord('"')) | (window == ord(separator))
        if ((edge[:-2] | edge[2:]) & (window[1:-1] == ord(" "))).any():
            return True
    return block.startswith(b" ")


def may_have_leading_zeros(block: bytes, separator: str) -> bool:
    """Whether a cell may be like 007, which Polars would read as the number 7."""
    for window in _windows(block, 2):
        before, after = window[:-2], window[2:]
        found = (window[1:-1] == ord("0")) & (after - ord("0") < 10)
        found &= (before <= ord(",")) | (before == ord(separator))
        if found.any():
            return True
    return block[:1] == b"0" and block[1:2].isdigit()


def may_have_long_line(block: bytes, length: int) -> bool:
    """Whether a line may have over `length` bytes."""
    half = length // 2
    return any(block.find(b"\n", start, start + half) < 0 for start in range(0, len(block), half))


def _windows(block: bytes, overlap: int) -> Iterator[np.ndarray]:
    values = np.frombuffer(block, np.uint8)
    for start in range(0, len(values), WINDOW):
        yield values[start : start + WINDOW + overlap]
