"""Grouped sums in Numba: fixed blocks of rows, merged in order."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from gpudm.backend import HOST, Array
from gpudm.backend.memory import tile_rows
from gpudm.backend.threads import parallel_map, spans
from gpudm.kernels._numba import simd
from gpudm.kernels._numba.jit import inline, kernel
from gpudm.kernels._numba.panels import read_only
from gpudm.kernels.column_bounds import ColumnBounds
from gpudm.kernels.dispatch import Memo

_BLOCK_CELLS = 1 << 19
_STRIDE = 1024


@inline
def _add_row(table: Array, row: int, origin: Array, weight: float, sums: Array, group: int) -> None:
    d = table.shape[1]
    source, target = np.uint64(row), np.uint64(group)
    for feature in range(d):
        sums[target, feature] += weight * (table[source, feature] - origin[feature])
    sums[target, d] += weight
    sums[target, d + 1] += np.sign(weight)


@kernel
def _add_block(
    table: Array,
    start: int,
    stop: int,
    labels: Array,
    previous: Array,
    weights: Array,
    origin: Array,
    sums: Array,
) -> None:
    """Empty `previous` or `weights` stand for none."""
    moved = np.empty(_STRIDE, np.int64)
    d = table.shape[1]
    for first in range(start, stop, _STRIDE):
        count = 0
        for run in range(first, min(first + _STRIDE, stop), 64):
            if previous.size and run + 64 <= stop:
                changed = simd.differing(labels, previous, run)
                while changed:
                    moved[count] = row = run + trailing_zeros(changed)
                    simd.prefetch(table, row * d)
                    simd.prefetch(table, row * d + d - 1)
                    count += 1
                    changed &= changed - 1
            else:
                for row in range(run, min(run + 64, stop)):
                    moved[count] = row
                    count += previous.size == 0 or labels[row] != previous[row]
        for position in range(count):
            row = moved[position]
            weight = weights[row] if weights.size else 1.0
            _add_row(table, row, origin, weight, sums, labels[row])
            if previous.size:
                _add_row(table, row, origin, -weight, sums, previous[row])


def grouped_sums(
    table: Array,
    labels: Array,
    previous: Array | None,
    weights: Array | None,
    n_groups: int,
    bounds: ColumnBounds,
    memo: Memo,
) -> Array:
    n, d = table.shape
    inputs = (
        read_only(labels),
        read_only(labels[:0] if previous is None else previous),
        read_only(np.empty(0) if weights is None else weights),
    )
    table = read_only(table)

    def add_block(block: tuple[int, int]) -> Array:
        sums = np.zeros((n_groups, d + 2))
        _add_block(table, *block, *inputs, bounds.origin, sums)
        return sums

    # Few rows move, so their blocks are longer. A block also outweighs the sums that it returns.
    cost_per_row = d + 2 if previous is None else 2 + d // 8
    size = max(_BLOCK_CELLS // cost_per_row, 32 * n_groups)
    if previous is not None and n_groups * d > n:  # then it pays to count the rows that move
        size = max(size, 4 * n_groups * n // (1 + np.count_nonzero(labels != previous)))
    blocks = spans(n, size)
    if len(blocks) == 1:
        return add_block(blocks[0])
    total = np.zeros((n_groups, d + 2))
    for start, stop in spans(len(blocks), tile_rows(HOST, total.nbytes, at_least=64)):
        for sums in parallel_map(add_block, blocks[start:stop]):
            total += sums
    return total
