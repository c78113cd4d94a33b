"""Finding equal rows, so that they can be scored once."""

import numpy as np

from lookalike.kernels.jit import jit

_word = np.uint64  # hashing overflows, which is undefined for Numba's signed integers


@jit
def link_twins(words: np.ndarray, salts: np.ndarray, table: np.ndarray, twins: np.ndarray) -> None:
    """Point each row at the next equal one, or at 0. `table` is left holding the first of each.

    Rows are given as integers, and `salts` are odd and unsigned: one a column, and one more. The
    table starts as −1, and its length is a power of two.
    """
    for position in range(len(words) - 1, -1, -1):
        digest = _word(0)
        for column in range(words.shape[1]):
            mixed = (_word(words[position, column]) + _word(1)) * salts[column]
            digest += mixed ^ (mixed >> _word(29))
        at = np.int64(digest * salts[-1] >> _word(31)) & (len(table) - 1)
        while table[at] >= 0:
            differences = 0
            for column in range(words.shape[1]):
                differences |= words[position, column] ^ words[table[at], column]
            if not differences:
                break
            at = (at + 1) & (len(table) - 1)
        twins[position], table[at] = max(table[at], 0), position
