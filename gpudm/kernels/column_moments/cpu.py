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
def _add(values: Array, origins: Array, unit: Array, weights: Array, codes: Array, powers: Array) -> None:
    """Without weights or codes a run may be several rows, so that narrow tables fill the vectors too."""
    width = len(unit)
    for number in range(-(-len(values) // width)):
        run = values[number * width : (number + 1) * width]
        weight, code = weights[number] if len(weights) else 1.0, codes[number] if len(codes) else 0
        origin, counts, sums, squares = origins[code], powers[0, code], powers[1, code], powers[2, code]
        for at in range(len(run)):
            known = run[at] == run[at]
            z = (run[at] - origin[at]) / unit[at] if known else 0.0
            counts[at] += weight if known else 0.0
            sums[at] += weight * z
            squares[at] += weight * z * z


def power_sums(
    table: Array, origins: Array, unit: Array, weights: Array | None, codes: Array | None
) -> Array:
    (n, d), k, table = table.shape, len(origins), read_only(table)
    fold = max(1, _RUN_CELLS // d) if weights is None and codes is None else 1
    origins, unit = np.tile(origins, fold), np.tile(unit, fold)
    weights = read_only(np.empty(0) if weights is None else weights)
    codes = read_only(np.empty(0, np.int64) if codes is None else codes)

    def of_task(task: tuple[int, int]) -> Array:
        rows, powers = slice(*task), np.zeros((3, k, fold * d))
        _add(table[rows].ravel(), origins, unit, weights[rows], codes[rows], powers)
        return powers.reshape(3, k, fold, d).sum(axis=2)

    return np.sum(parallel_map(of_task, spans(n, max(_TASK_ROWS * k, _TASK_CELLS // d))), axis=0)
