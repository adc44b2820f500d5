"""The working-set solve on the Array API. The problems of a batch take their steps together."""

import math

from gpudm.backend import HOST, Array, placement_of, to_host
from gpudm.backend.ops import arange, as_float64, gather, scatter
from gpudm.kernels.working_set import FLAT

# A step is some forty array operations and a wait. On so few rows NumPy takes less than their launches.
_MOST_ROWS_ON_HOST = 1 << 15


def solve_working_set(
    block: Array, state: Array, tolerance: float, reduction: float, limit: int
) -> tuple[Array, Array]:
    place, (problems, q, _) = placement_of(block), block.shape
    if place != HOST and problems * q <= _MOST_ROWS_ON_HOST:
        moved, report = solve_working_set(to_host(block), to_host(state), tolerance, reduction, limit)
        return place.put(moved), place.put(report)
    xp = place.xp
    rows, starts = xp.reshape(block, (-1, q)), q * arange(problems, block)
    diagonal = xp.astype(xp.reshape(block, (problems, -1))[:, :: q + 1], xp.float64)
    coefficients, residuals, lower, upper = xp.unstack(xp.asarray(state, copy=True))
    zeros = steps = xp.zeros(problems, dtype=xp.float64, device=block.device)
    zero, flat = zeros[:, None], zeros[:, None] + FLAT

    def at(values: Array, positions: Array) -> Array:
        return gather(xp.reshape(values, (-1,)), positions)

    for step in range(limit + 1):
        rising = xp.where(coefficients < upper, residuals, -math.inf)
        i = starts + xp.argmax(rising, axis=1)
        excess = at(rising, i)[:, None] - xp.where(coefficients > lower, residuals, math.inf)
        gap = xp.max(excess, axis=1)
        if step == 0:
            first_gap = gap
            goal = xp.where(gap >= tolerance, reduction * gap if reduction else zeros + tolerance, math.inf)
        moving = gap >= goal
        if step == limit or not bool(xp.any(moving)):
            break
        row_i, excess = as_float64(gather(rows, i)), xp.maximum(excess, zero)
        ideal = excess / xp.maximum(at(diagonal, i)[:, None] + diagonal - 2 * row_i, flat)
        j = starts + xp.argmax(ideal * excess, axis=1)
        old_i, old_j, top, bottom = at(coefficients, i), at(coefficients, j), at(upper, i), at(lower, j)
        length = xp.where(moving, xp.minimum(at(ideal, j), xp.minimum(top - old_i, old_j - bottom)), zeros)
        written = scatter(
            xp.reshape(coefficients, (-1,)), i, xp.where(length == top - old_i, top, old_i + length)
        )
        written = scatter(written, j, xp.where(length == old_j - bottom, bottom, old_j - length))
        coefficients = xp.reshape(written, (problems, q))
        residuals = residuals - length[:, None] * (row_i - as_float64(gather(rows, j)))
        steps = steps + xp.astype(moving, xp.float64)
    return xp.stack([coefficients, residuals]), xp.stack([first_gap, steps])
