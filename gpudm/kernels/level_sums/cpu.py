"""Level sums in Numba, a vector of classes at a time."""

import numpy as np

from gpudm.backend import Array
from gpudm.kernels._numba import simd
from gpudm.kernels._numba.jit import kernel
from gpudm.kernels._numba.panels import read_only

_PADDING = simd.VECTOR_BYTES // 8


@kernel
def _add_entries(
    block: Array, columns: Array, n_levels: Array, entries: Array, k: int, totals: Array
) -> None:
    """A row's last vector spills into the next row, which then overwrites it, or into the padding."""
    starts, nowhere = np.empty(len(columns), np.int64), n_levels.sum()
    for row in range(len(block)):
        first = 0
        for at in range(len(columns)):
            x = block[row, np.uint64(columns[at])]
            is_level = 0 <= x < n_levels[at] and x == np.floor(x)
            starts[at] = k * (first + np.int64(x) if is_level else nowhere)
            first += n_levels[at]
        for label in range(0, k, simd.lanes(entries)):
            total = simd.splat(entries, 0.0)
            for start in starts:
                total += simd.load(entries, start + label)
            simd.store(totals, row * k + label, total)


def level_sums(block: Array, columns: Array, n_levels: Array, entries: Array) -> Array:
    k, padded = entries.shape[1], np.append(entries, np.zeros(_PADDING))
    totals = np.empty(len(block) * k + _PADDING)
    _add_entries(*map(read_only, (block, columns, n_levels, padded)), k, totals)
    return totals[:-_PADDING].reshape(-1, k)
