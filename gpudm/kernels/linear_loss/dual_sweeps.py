"""Coordinate ascent on a hinge's dual, over CSR rows. It is sequential, so it has a Numba body only."""

import numpy as np

from gpudm.backend import Array
from gpudm.kernels._numba.jit import kernel
from gpudm.kernels._numba.simd import prefetch

_AHEAD = 4


@kernel
def dual_sweeps(
    values: Array,
    columns: Array,
    starts: Array,
    signs: Array,
    caps: Array,
    softness: Array,
    order: Array,
    gain: float,
    intercept_gain: float,
    multipliers: Array,
    coefficients: Array,
) -> None:
    """Visit `order`, keeping coefficients = gain · Σ multiplier · sign · row, the intercept last."""
    for visit in range(len(order)):
        row, coming = order[visit], order[min(visit + _AHEAD, len(order) - 1)]
        prefetch(starts, order[min(visit + 2 * _AHEAD, len(order) - 1)])
        for ahead in range(starts[coming], starts[coming + 1] + 7, 8):
            prefetch(values, ahead)
            prefetch(columns, ahead)
        first, last = np.uint64(starts[row]), np.uint64(starts[row + 1])
        score, squares = coefficients[-1], 0.0
        for entry in range(first, last):
            score += values[entry] * coefficients[np.uint64(columns[entry])]
            squares += values[entry] * values[entry]
        # An empty row without an intercept divides 1 by 0, which rightly sends it to its cap.
        slope = 1 - signs[row] * score - softness[row] * multipliers[row]
        wanted = multipliers[row] + slope / (gain * squares + intercept_gain + softness[row])
        wanted = min(max(wanted, 0.0), caps[row])
        move = signs[row] * (wanted - multipliers[row])
        if move != 0:
            multipliers[row] = wanted
            coefficients[-1] += move * intercept_gain
            for entry in range(first, last):
                coefficients[np.uint64(columns[entry])] += move * gain * values[entry]
