"""The latent layer of sparse and variational networks, in Numba. A row's code starts at `at`."""

import math

from gpudm.backend import Array
from gpudm.kernels._numba import simd
from gpudm.kernels._numba.jit import inline
from gpudm.kernels._numba.simd import load, store, where_less
from gpudm.kernels.dense_steps import LOG_VARIANCE_LIMIT
from gpudm.kernels.dense_steps.cpu_parts import LANES


@inline
def draw_code(at: int, width: int, normals: Array, weight: float, values: Array, kept: Array) -> float:
    """Replace a row's means by a draw, keep the terms of their deltas, and return the weighted divergence."""
    half, divergence = width // 2, 0.0
    for unit in range(half):
        mean, unclipped = values[at + unit], values[at + half + unit]
        log_variance = min(max(unclipped, -LOG_VARIANCE_LIMIT), LOG_VARIANCE_LIMIT)
        spread, factor = math.exp(log_variance / 2), 0.5 if log_variance == unclipped else 0.0
        offset, excess = spread * normals[unit], spread * spread - 1
        values[at + unit] = mean + offset
        kept[unit, 0], kept[unit, 1], kept[unit, 2] = weight * mean, factor * offset, factor * weight * excess
        divergence += mean * mean + excess - log_variance
    return weight * divergence / 2


@inline
def undraw_code(at: int, width: int, kept: Array, deltas: Array) -> None:
    """From the deltas at a row's draw to those at its means and log variances."""
    half = width // 2
    for unit in range(half):
        deltas[at + half + unit] = deltas[at + unit] * kept[unit, 1] + kept[unit, 2]
        deltas[at + unit] += kept[unit, 0]


@inline
def pull_code(at: int, width: int, pull: float, counting: Array, values: Array, deltas: Array) -> float:
    """Add `pull` to the deltas of a row's active units, and return the sum of its code."""
    total = simd.splat(values, 0)
    for unit in range(0, width, LANES):
        value = where_less(load(counting, 0), width - unit, load(values, at + unit), 0)
        store(deltas, at + unit, load(deltas, at + unit) + where_less(0, value, pull, 0))
        total += value
    return float(simd.total(total))
