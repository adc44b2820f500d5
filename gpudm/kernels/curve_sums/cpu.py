"""Curve sums in Numba, a run of rows side by side so that narrow tables fill the vectors too."""

import numpy as np

from gpudm.backend import Array
from gpudm.kernels._numba.jit import kernel
from gpudm.kernels._numba.panels import read_only

_RUN = 128


@kernel
def _add_curves(
    block: Array, columns: Array, frame: Array, curves: Array, base: Array, totals: Array
) -> None:
    cells, sums = np.zeros(_RUN), np.empty((len(base), _RUN))
    for start in range(0, len(block), _RUN):
        run = block[start : start + _RUN]
        for label in range(len(base)):
            for row in range(_RUN):
                sums[label, row] = base[label]
        for at in range(len(columns)):
            column, origin, scale, reach = np.uint64(columns[at]), frame[0, at], frame[1, at], frame[2, at]
            for row in range(len(run)):
                cells[row] = run[row, column]
            for row in range(_RUN):
                x = cells[row] - origin
                cells[row] = (reach if x > reach else -reach if x < -reach else x) * scale
            for label in range(len(base)):
                mean, steepness, height = curves[0, label, at], curves[1, label, at], curves[2, label, at]
                for row in range(_RUN):
                    gap = cells[row] - mean
                    sums[label, row] += height + steepness * gap * gap if gap == gap else 0.0
        for label in range(len(base)):
            for row in range(len(run)):
                totals[np.uint64(start + row), label] = sums[label, row]


def curve_sums(block: Array, columns: Array, frame: Array, curves: Array, base: Array) -> Array:
    totals = np.empty((len(block), len(base)))
    _add_curves(*map(read_only, (block, columns, frame, curves, base)), totals)
    return totals
