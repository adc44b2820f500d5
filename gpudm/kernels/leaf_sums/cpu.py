"""Leaf sums in Numba. A batch of rows takes each step together, so that no load waits for another."""

import numpy as np

from gpudm.backend import Array
from gpudm.backend.threads import parallel_map, spans
from gpudm.kernels._numba.jit import kernel
from gpudm.kernels._numba.panels import read_only

_BATCH = 64
_TASK_WALKS = 1 << 18


@kernel
def _add_leaves(
    cells: Array,
    d: int,
    roots: Array,
    column: Array,
    threshold: Array,
    child: Array,
    value: Array,
    depth: int,
    sums: Array,
) -> None:
    nodes = np.empty(_BATCH, np.uint32)
    for start in range(0, len(sums), _BATCH):
        own, totals = cells[start * d :], sums[start : start + _BATCH]
        for root in roots:
            nodes[:] = root
            for _ in range(depth):
                for row in range(len(totals)):
                    node = nodes[row]
                    nodes[row] = child[node] + (own[np.uint64(row * d + column[node])] > threshold[node])
            for row in range(len(totals)):
                totals[row] += value[nodes[row]]


def leaf_sums(
    block: Array, roots: Array, column: Array, threshold: Array, child: Array, value: Array, depth: int
) -> Array:
    forest, sums = [read_only(one) for one in (roots, column, threshold, child, value)], np.zeros(len(block))

    def add(span: tuple[int, int]) -> None:
        cells = read_only(block[slice(*span)]).reshape(-1)
        _add_leaves(cells, block.shape[1], *forest, depth, sums[slice(*span)])

    parallel_map(add, spans(len(block), max(_BATCH, _TASK_WALKS // len(roots))))
    return sums
