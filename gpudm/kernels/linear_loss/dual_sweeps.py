"""Coordinate ascent on the hinge's dual, over CSR rows. It is sequential, so it has a Numba body only."""

import numpy as np

from gpudm.backend import Array
from gpudm.kernels.jit import kernel


@kernel
def dual_sweeps(
    values: Array,
    columns: Array,
    starts: Array,
    signs: Array,
    caps: Array,
    order: Array,
    gain: float,
    intercept_gain: float,
    multipliers: Array,
    coefficients: Array,
) -> None:
    """Visit the rows in `order`, keeping coefficients = gain · Σ multiplier · sign · row, the intercept last."""
    for row in order:
        first, last = np.uint64(starts[row]), np.uint64(starts[row + 1])
        score, squares = coefficients[-1], 0.0
        for entry in range(first, last):
            score += values[entry] * coefficients[np.uint64(columns[entry])]
            squares += values[entry] * values[entry]
        # An empty row without an intercept divides 1 by 0, which rightly sends it to its cap.
        wanted = multipliers[row] + (1 - signs[row] * score) / (gain * squares + intercept_gain)
        wanted = min(max(wanted, 0.0), caps[row])
        move = signs[row] * (wanted - multipliers[row])
        if move != 0:
            multipliers[row] = wanted
            coefficients[-1] += move * intercept_gain
            for entry in range(first, last):
                coefficients[np.uint64(columns[entry])] += move * gain * values[entry]
