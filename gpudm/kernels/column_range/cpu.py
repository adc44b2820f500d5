"""Column ranges in Numba: one pass, on all threads."""

import numpy as np

from gpudm.backend import Array
from gpudm.backend.threads import parallel_map, spans
from gpudm.kernels._numba.jit import kernel
from gpudm.kernels._numba.panels import read_only

_TASK_CELLS = 1 << 21
_TASK_ROWS = 64
_RUN_CELLS = 1024


@kernel
def _widen(values: Array, low: Array, high: Array) -> None:
    """`low` and `high` hold several rows side by side, so that narrow tables fill the vectors too."""
    for start in range(0, len(values), len(low)):
        run = values[start : start + len(low)]
        for at in range(len(run)):
            value = run[at]
            low[at] = value if (value < low[at]) | (value != value) else low[at]
            high[at] = value if (value > high[at]) | (value != value) else high[at]


def column_range(table: Array) -> tuple[Array, Array]:
    (n, d), table = table.shape, read_only(table)

    def of_task(task: tuple[int, int]) -> tuple[Array, Array]:
        low = np.tile(table[task[0]], (max(1, _RUN_CELLS // d), 1))
        high = low.copy()
        _widen(table[slice(*task)].ravel(), low.ravel(), high.ravel())
        return low.min(axis=0), high.max(axis=0)

    lows, highs = zip(*parallel_map(of_task, spans(n, max(_TASK_ROWS, _TASK_CELLS // d))), strict=True)
    return np.min(lows, axis=0), np.max(highs, axis=0)


@kernel
def _widen_stored(values: Array, columns: Array, ranges: Array) -> None:
    for entry in range(len(values)):
        column, value = np.uint64(columns[entry]), values[entry]
        ranges[column, 0] = min(ranges[column, 0], value)
        ranges[column, 1] = max(ranges[column, 1], value)
        ranges[column, 2] += 1


def stored_range(table: Array) -> tuple[Array, Array, Array]:
    ranges = np.tile([np.inf, -np.inf, 0], (table.shape[1], 1))
    _widen_stored(read_only(table.data), read_only(table.indices), ranges)
    return ranges[:, 0], ranges[:, 1], ranges[:, 2].astype(np.int64)
