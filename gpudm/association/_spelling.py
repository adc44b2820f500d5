"""Decode the nodes of an itemset tree into lists of items."""

import numpy as np

from gpudm.backend import Array
from gpudm.kernels._numba.jit import kernel

_BEYOND = np.iinfo(np.int32).max


@kernel
def spell(
    nodes: Array, offsets: Array, parent: Array, item: Array, spelling: Array, work: Array, letters: Array
) -> None:
    """Row k of `work` holds a 0, then the sorted letters of the last node of length k; its end, that node.

    Neighbouring nodes share most of their ancestors, so few rows change.
    """
    held = work.shape[1] - 1
    for at in range(len(nodes)):
        start, node = offsets[at], nodes[at]
        fresh = length = offsets[at + 1] - start
        while fresh and work[fresh, held] != node:
            work[fresh, held] = node
            node = parent[np.uint32(node)]
            fresh -= 1
        for row in range(fresh + 1, length + 1):
            letter = spelling[np.uint32(item[np.uint32(work[row, held])])]
            above, here = np.uint64(row - 1), np.uint64(row)
            work[above, here] = _BEYOND
            before = work[above, 0]
            for column in range(1, row + 1):  # an insertion without branches
                after = work[above, np.uint64(column)]
                work[here, np.uint64(column)] = max(before, min(letter, after))
                before = after
        for column in range(length):
            letters[np.uint64(start + column)] = work[np.uint64(length), np.uint64(column + 1)]
