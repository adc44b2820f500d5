"""Swap sums in Triton."""

import numpy as np
import torch
import triton.language as tl

from gpudm.backend import Array
from gpudm.kernels._triton import launcher
from gpudm.kernels._triton.launcher import ceil_div, empty, jit
from gpudm.kernels.medoid_sums import Terms

_ROWS, _COLUMNS, _PIECE = 16, 128, 512


@jit("n")
def _sum_pieces(
    matrix: tl.tensor,
    rows: tl.tensor,
    limits: tl.tensor,
    bounds: tl.tensor,
    sums: tl.tensor,
    n: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """Add up min(v, upper) - min(v, lower) over one piece of entries, for a run of columns."""
    piece, columns = tl.program_id(1), tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)
    stop = tl.load(bounds + piece + 1)
    summed = tl.zeros((ROWS, COLUMNS), tl.float64)
    for first in range(tl.load(bounds + piece), stop, ROWS):
        entries = first + tl.arange(0, ROWS)
        starts = tl.load(rows + entries, entries < stop, 0) * n
        found = tl.load(matrix + starts[:, None] + columns[None, :], (columns < n)[None, :], 0.0)
        lower = tl.load(limits + 2 * entries, entries < stop, 0.0)[:, None]
        upper = tl.load(limits + 2 * entries + 1, entries < stop, 0.0)[:, None]
        summed += tl.minimum(found, upper) - tl.minimum(found, lower)
    tl.store(sums + piece.to(tl.int64) * n + columns, tl.sum(summed, 0), columns < n)


def sums_of_matrix(matrix: Array, terms: Terms) -> Array:
    """A term is three entries, for its two groups and the last sum. Sorted, they need no atomics."""
    n, m = matrix.shape[1], len(terms.rows)
    groups = np.concatenate([*terms.groups.T, np.full(m, terms.n_groups)])
    limits = np.concatenate([terms.limits[:, pair] for pair in ([0, 1], [3, 2], [2, 0])])
    order = np.argsort(groups, kind="stable")
    order = order[limits[order, 0] != limits[order, 1]]
    groups = groups[order]
    starts = np.flatnonzero((np.diff(groups, prepend=-1) > 0) | (np.arange(len(order)) % _PIECE == 0))
    shares = np.arange(terms.n_groups + 1)[:, None] == groups[starts]
    on_host = (np.tile(terms.rows, 3)[order], limits[order], np.append(starts, len(order)), shares * 1.0)
    *entries, weights = (torch.from_numpy(np.ascontiguousarray(part)).to(matrix.device) for part in on_host)
    pieces = empty((len(starts), n), torch.float64, matrix)
    if len(starts):
        grid = (ceil_div(n, _COLUMNS), len(starts))
        launcher.launch(
            _sum_pieces, grid, matrix.contiguous(), *entries, pieces, n, ROWS=_ROWS, COLUMNS=_COLUMNS
        )
    return weights @ pieces
