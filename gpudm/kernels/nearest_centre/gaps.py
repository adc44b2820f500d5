"""Gaps between centres, by which the Numba body skips whole quads of them.

A centre more than twice as far from a row's own centre as the row is cannot be the row's nearest.
"""

import math

import numpy as np

from gpudm.backend import Array
from gpudm.kernels._numba import simd
from gpudm.kernels._numba.jit import inline, kernel
from gpudm.kernels._numba.panels import QUAD, exact_distance
from gpudm.kernels._numba.simd import lanes, load, store
from gpudm.kernels.rounding import FLOAT32

# A little over 2, so that a skipped quad still leaves the row a useful lead.
SKIP_FACTOR = 2.125


@kernel
def measure_gaps(centres: Array, scale: float, order: Array, gaps: Array) -> None:
    """Chain the centres by nearness into `order`, so that quads are compact.

    gaps[i, q] becomes a lower bound on the scaled distance from the i-th in that order to quad q.
    """
    k = len(centres)
    apart = np.empty((k, k), np.float32)
    for first in range(k):
        for second in range(first + 1):
            distance = exact_distance(centres, first, centres, second, None) * scale * (1 - 4 * FLOAT32)
            apart[first, second] = apart[second, first] = distance
    for position in range(1, k):
        last, nearest = order[position - 1], position
        for other in range(position + 1, k):
            if apart[last, order[other]] < apart[last, order[nearest]]:
                nearest = other
        order[position], order[nearest] = order[nearest], order[position]
    for position in range(k):
        for quad in range(gaps.shape[1]):
            gap = np.float32(math.inf)
            for other in range(quad * QUAD, min(quad * QUAD + QUAD, k)):
                gap = min(gap, apart[order[position], order[other]])
            gaps[position, quad] = gap


@inline
def find_clearance(gaps: Array, positions: Array, reaches: Array, clearance: Array) -> None:
    """For each quad, the least over lanes of its gap from the lane's centre, less the lane's reach."""
    width = lanes(gaps)
    for at in range(0, gaps.shape[1], width):
        least = simd.splat(gaps, math.inf)
        for lane in range(width):
            gap = load(gaps, np.int64(positions[lane]) * gaps.shape[1] + at)
            least = simd.minimum(least, gap - reaches[lane])
        store(clearance, at, least)


@inline
def sort_by_centre(rows: Array, labels: Array, positions: Array, starts: Array, ordered: Array) -> None:
    """A counting sort, after which a panel's rows share few centres."""
    for position in range(len(starts)):
        starts[position] = 0
    for row in rows:
        starts[positions[labels[row]] + 1] += 1
    for position in range(1, len(starts)):
        starts[position] += starts[position - 1]
    for row in rows:
        position = positions[labels[row]]
        ordered[starts[position]] = row
        starts[position] += 1
