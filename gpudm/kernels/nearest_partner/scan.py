"""Nearest partners of wide rows in Numba: every pair goes through the 8-bit screen.

An outsider is measured in float64 if its lower bound and its core distance are within the best so far.
"""

import math

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from gpudm.backend import Array
from gpudm.kernels._numba import simd
from gpudm.kernels._numba.int8_dot import LANES
from gpudm.kernels._numba.int8_screen import NO_LIMIT, Log, fill_chunk, log_panel, scan
from gpudm.kernels._numba.jit import inline, kernel
from gpudm.kernels._numba.panels import exact_distance
from gpudm.kernels._numba.simd import at_most, load, load_splat
from gpudm.kernels.k_nearest.coded import CodedPair
from gpudm.kernels.rounding import FLOAT32, FLOAT32_UNDERFLOW


@inline
def _limit(distance: float, scale: float) -> float:
    return min((distance * scale) ** 2 * (1 + 2 * FLOAT32) + FLOAT32_UNDERFLOW, NO_LIMIT)


@kernel
def _meet(
    blocks: Array,
    log: Log,
    pair: CodedPair,
    marks: tuple[Array, Array, Array],
    limits: Array,
    found: tuple[Array, Array],
) -> None:
    """`marks` are the queries' groups, and the references' groups and core distances."""
    (own, groups, cores), (apart, partners), nobody = marks, found, simd.splat(log.lowers, -math.inf)
    for block in range(len(blocks)):
        start, stop = blocks[block, 0], blocks[block, 1]
        fill_chunk(log, start, stop)
        for query in range(start, stop):
            limits[query] = _limit(apart[query], pair.scale)
        for panel in range(blocks[block, 2], blocks[block, 3]):
            for entry in range(log_panel(pair.codes, stop - start, limits, pair.panels, panel, nobody, log)):
                at = log.near[entry]
                query = start + at
                wanted = at_most(load(log.lowers, at * LANES), load_splat(limits, query))
                while wanted:
                    other = panel * LANES + trailing_zeros(wanted)
                    wanted &= wanted - 1
                    if groups[other] == own[query] or cores[other] > apart[query]:
                        continue
                    length = max(
                        exact_distance(pair.queries, query, pair.references, other, None), cores[other]
                    )
                    if length < apart[query] or (length == apart[query] and partners[query] < 0):
                        apart[query], partners[query], limits[query] = (
                            length,
                            other,
                            _limit(length, pair.scale),
                        )


def partners_by_scan(
    pair: CodedPair, own: Array, groups: Array, cores: Array, limits: Array
) -> tuple[Array, Array]:
    found, screen_limits = (limits.copy(), np.full(len(own), -1)), np.empty(len(own), np.float32)
    marks = own, groups, cores
    scan(
        lambda blocks, log: _meet(blocks, log, pair, marks, screen_limits, found),
        pair.codes,
        pair.panels,
        False,
    )
    return found
