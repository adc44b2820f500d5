"""The working-set solve on the Array API. The problems of a batch take their steps together."""

import math

from gpudm.backend import Array, namespace
from gpudm.backend.ops import arange, as_float64, gather, scatter
from gpudm.kernels.working_set import FLAT


def solve_working_set(
    block: Array, state: Array, tolerance: float, reduction: float, limit: int
) -> tuple[Array, Array]:
    xp = namespace(block)
    problems, q, _ = block.shape
    rows, starts = xp.reshape(block, (-1, q)), q * arange(problems, block)
    diagonal = as_float64(xp.reshape(block, (problems, -1))[:, :: q + 1])
    flat_diagonal = xp.reshape(xp.asarray(diagonal, copy=True), (-1,))
    coefficients, lower, upper = (
        xp.asarray(xp.reshape(state[part, ...], (-1,)), copy=True) for part in (0, 2, 3)
    )
    residuals = state[1, ...]
    steps = xp.zeros(problems, dtype=xp.float64, device=block.device)
    for step in range(limit + 1):
        rising = xp.where(xp.reshape(coefficients < upper, (problems, q)), residuals, -math.inf)
        falling = xp.where(xp.reshape(coefficients > lower, (problems, q)), residuals, math.inf)
        i = starts + xp.argmax(rising, axis=1)
        excess = gather(xp.reshape(rising, (-1,)), i)[:, None] - falling
        gap = xp.max(excess, axis=1)
        if step == 0:
            first_gap, goal = gap, xp.clip(reduction * xp.clip(gap, min=0.0), min=tolerance)
        moving = gap >= goal
        if step == limit or not bool(xp.any(moving)):
            break
        row_i = as_float64(gather(rows, i))
        curvature = xp.clip(gather(flat_diagonal, i)[:, None] + diagonal - 2 * row_i, min=FLAT)
        ideal = xp.where(excess > 0, excess, 0.0) / curvature
        j = starts + xp.argmax(ideal * xp.where(excess > 0, excess, 0.0), axis=1)
        old_i, old_j, top, bottom = (
            gather(coefficients, i),
            gather(coefficients, j),
            gather(upper, i),
            gather(lower, j),
        )
        length = xp.minimum(gather(xp.reshape(ideal, (-1,)), j), xp.minimum(top - old_i, old_j - bottom))
        length = xp.where(moving, length, 0.0)
        coefficients = scatter(coefficients, i, xp.where(length == top - old_i, top, old_i + length))
        coefficients = scatter(coefficients, j, xp.where(length == old_j - bottom, bottom, old_j - length))
        residuals = residuals - length[:, None] * (row_i - as_float64(gather(rows, j)))
        steps = steps + xp.astype(moving, xp.float64)
    return xp.stack([xp.reshape(coefficients, (problems, q)), residuals]), xp.stack([first_gap, steps])
