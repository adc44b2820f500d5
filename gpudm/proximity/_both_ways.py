"""Make a sparse graph of distances symmetric, by merging each row with the column of its number."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from gpudm.backend import Array
from gpudm.kernels._numba.jit import bare_kernel
from gpudm.kernels._numba.panels import read_only

_Parts = tuple[Array, Array, Array]  # of a CSR array: data, indices, indptr


@bare_kernel
def _merge(forward: _Parts, backward: _Parts, slack: float, merged: _Parts) -> tuple[int, int]:
    n, count = len(merged[2]) - 1, 0
    for row in range(n):
        one, other, own = np.int64(forward[2][row]), np.int64(backward[2][row]), row
        while True:
            ahead = forward[1][one] if one < forward[2][row + 1] else n
            behind = backward[1][other] if other < backward[2][row + 1] else n
            column: Any = min(np.int64(ahead), np.int64(behind), own)
            if column == n:
                break
            there = forward[0][one] if ahead == column else math.inf
            back = backward[0][other] if behind == column else math.inf
            if ahead == behind == column and there - back > slack:
                return row, column
            shorter = min(there, back)
            merged[0][count], merged[1][count] = 0.0 if column == row else shorter, column
            one, other, count = one + (ahead == column), other + (behind == column), count + 1
            own = n if column == row else own
        merged[2][row + 1] = count
    return -1, -1


def both_ways(graph: Any, slack: float) -> Any | tuple[int, int]:
    """A canonical CSR array with each pair's shorter distance both ways round, and zeros on its diagonal.

    In its place, the first cell that is over `slack` longer than its mirror.
    """
    n, room = graph.shape[0], 2 * graph.nnz + graph.shape[0]
    index = np.int32 if room < 2**31 else np.int64
    sides = (
        (
            read_only(side.data),
            *(read_only(part.astype(index, copy=False)) for part in (side.indices, side.indptr)),
        )
        for side in (graph, graph.T.tocsr())
    )
    data, indices, starts = merged = np.empty(room), np.empty(room, index), np.zeros(n + 1, index)
    cell = _merge(*sides, float(slack), merged)
    return (
        cell if cell[0] >= 0 else sparse.csr_array((data[: starts[n]], indices[: starts[n]], starts), (n, n))
    )
