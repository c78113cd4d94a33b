"""Finding equal rows, so that they can be scored once."""

import numpy as np

from lookalike.kernels.jit import jit


@jit
def link_twins(words: np.ndarray, salts: np.ndarray, table: np.ndarray, twins: np.ndarray) -> None:
    """Point each row at the next equal one, or at 0. `table` is left holding the first of each.

    Rows are given as integers. The table starts as −1, and its length is a power of two.
    """
    for position in range(len(words) - 1, -1, -1):
        digest = 0
        for column in range(words.shape[1]):
            mixed = (words[position, column] + 1) * salts[column]
            digest += mixed ^ (mixed >> 29)
        at = (digest * 0x61C8864680B583EB >> 31) & (len(table) - 1)
        while table[at] >= 0:
            differences = 0
            for column in range(words.shape[1]):
                differences |= words[position, column] ^ words[table[at], column]
            if not differences:
                break
            at = (at + 1) & (len(table) - 1)
        twins[position], table[at] = max(table[at], 0), position
