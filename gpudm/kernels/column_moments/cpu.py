"""Power sums in Numba: one pass, on all threads."""

import numpy as np

from gpudm.backend import Array
from gpudm.backend.threads import parallel_map, spans
from gpudm.kernels._numba.jit import kernel
from gpudm.kernels._numba.panels import read_only

_TASK_CELLS = 1 << 19
_TASK_ROWS = 64
_RUN_CELLS = 256


@kernel
def _add(values: Array, origin: Array, unit: Array, counts: Array, sums: Array, squares: Array) -> None:
    """All but `values` hold several rows side by side, so that narrow tables fill the vectors too."""
    for start in range(0, len(values), len(origin)):
        run = values[start : start + len(origin)]
        for at in range(len(run)):
            known = run[at] == run[at]
            z = (run[at] - origin[at]) / unit[at] if known else 0.0
            counts[at] += 1.0 if known else 0.0
            sums[at] += z
            squares[at] += z * z


def column_moments(table: Array, origin: Array, unit: Array) -> Array:
    (n, d), table = table.shape, read_only(table)
    fold = max(1, _RUN_CELLS // d)
    origin, unit = np.tile(origin, fold), np.tile(unit, fold)

    def of_task(task: tuple[int, int]) -> Array:
        powers = np.zeros((3, fold * d))
        _add(table[slice(*task)].ravel(), origin, unit, *powers)
        return powers.reshape(3, fold, d).sum(axis=1)

    return np.sum(parallel_map(of_task, spans(n, max(_TASK_ROWS, _TASK_CELLS // d))), axis=0)
