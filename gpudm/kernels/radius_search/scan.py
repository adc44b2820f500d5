"""Radius search among wide rows in Numba: every pair goes through the 8-bit screen.

Only a pair whose bounds lie on both sides of the radius is measured in float64.
"""

import math
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from gpudm.backend import Array
from gpudm.kernels._numba import simd
from gpudm.kernels._numba.int8_dot import LANES
from gpudm.kernels._numba.int8_screen import (
    CHUNK_ROWS,
    Log,
    fill_chunk,
    lane_terms,
    log_panel,
    scan,
    squared_limit,
    upper_bounds,
)
from gpudm.kernels._numba.jit import inline, kernel
from gpudm.kernels._numba.lane_moves import count_bits
from gpudm.kernels._numba.panels import exact_distance, read_only
from gpudm.kernels._numba.simd import at_most, load
from gpudm.kernels._numba.union_find import find, unite
from gpudm.kernels.column_bounds import ColumnBounds
from gpudm.kernels.k_nearest.coded import CodedPair, coded_pair
from gpudm.kernels.k_nearest.scan import nearest_by_scan
from gpudm.kernels.radius_search.lanes import add_where, holding


class _Radii(NamedTuple):
    exact: Array
    limits: Array  # their squares, in the frame
    widest: Array  # the largest of those, once for each query


def _radii(pair: CodedPair, radii: list[float]) -> _Radii:
    limits = np.array([squared_limit(radius, pair.scale) for radius in radii], np.float32)
    return _Radii(np.array(radii), limits, np.full(len(pair.queries), limits.max()))


@inline
def _hits(pair: CodedPair, log: Log, at: int, panel: int, wanted: int, radii: _Radii, ring: int) -> int:
    """Those of the `wanted` lanes that are within a radius of the chunk's row."""
    row, lowers = log.rows[at], load(log.lowers, at * LANES)
    near = wanted & at_most(lowers, radii.limits[ring])
    uppers = upper_bounds(lowers, pair.codes, row, lane_terms(pair.panels, panel))
    unsure = near & ~at_most(uppers, radii.limits[ring])
    while unsure:
        lane = trailing_zeros(unsure)
        unsure &= unsure - 1
        if exact_distance(pair.queries, row, pair.references, panel * LANES + lane, None) > radii.exact[ring]:
            near &= ~(1 << lane)
    return int(near)


@inline
def _weight_of(hits: int, weights: Array, first: int, column: int) -> float:
    if not weights.size:
        return float(count_bits(hits))
    total = 0.0
    while hits:
        total += weights[first + trailing_zeros(hits), column]
        hits &= hits - 1
    return total


@inline
def _retire(log: Log, count: int, sums: Array, enough: float) -> int:
    """Drop the chunk's rows that have counted enough at every radius. Returns how many are left."""
    left = 0
    for at in range(count):
        log.rows[left] = row = log.rows[at]
        is_short = False
        for ring in range(len(sums)):
            is_short |= sums[ring, row] < enough
        left += is_short
    return left


@kernel
def _count(
    blocks: Array, log: Log, pair: CodedPair, radii: _Radii, weights: Array, enough: float, sums: Array
) -> None:
    nobody, step = simd.splat(log.lowers, -math.inf), weights.shape[1] > 1
    for block in range(len(blocks)):
        for start in range(blocks[block, 0], blocks[block, 1], CHUNK_ROWS):
            left = min(CHUNK_ROWS, blocks[block, 1] - start)
            fill_chunk(log, start, start + left)
            for panel in range(blocks[block, 2], blocks[block, 3]):
                first = panel * LANES
                count = min(left, first + LANES - start) if pair.is_mutual else left
                length = log_panel(pair.codes, count, radii.widest, pair.panels, panel, nobody, log)
                for at in log.near[:length]:
                    row = log.rows[at]
                    for ring in range(len(sums)):
                        hits = _hits(pair, log, at, panel, -1, radii, ring)
                        sums[ring, row] += _weight_of(hits, weights, first, ring * step)
                        if pair.is_mutual and row < first:  # a panel's own rows meet from both sides
                            weight = weights[row, ring * step] if weights.size else 1.0
                            add_where(sums, ring * sums.shape[1] + first, hits, weight, log.lowers)
                if length and enough < math.inf and panel % 8 == 0:
                    left = _retire(log, left, sums, enough)


def counts(pair: CodedPair, radii: list[float], weights: Array | None, enough: float) -> Array:
    # A row that has counted enough can leave only if no other row needs to meet it.
    pair, m = pair._replace(is_mutual=pair.is_mutual and enough == math.inf), len(pair.queries)
    inputs = _radii(pair, radii), read_only(np.empty((0, 1)) if weights is None else weights), enough
    sums = np.zeros((len(radii), m + LANES))
    tables = pair.codes, pair.panels, pair.is_mutual
    scan(
        lambda blocks, log: _count(blocks, log, pair, *inputs, sums),
        *tables,
        in_fixed_order=weights is not None,
    )
    return sums[:, :m].T.copy()


@kernel
def _link(blocks: Array, log: Log, pair: CodedPair, radii: _Radii, parent: Array) -> None:
    nobody, roots = simd.splat(log.lowers, -math.inf), np.empty(LANES, np.int64)
    for block in range(len(blocks)):
        for start in range(blocks[block, 0], blocks[block, 1], CHUNK_ROWS):
            stop, linked = min(start + CHUNK_ROWS, blocks[block, 1]), start  # rows before this share a set
            fill_chunk(log, start, stop)
            for panel in range(blocks[block, 2], blocks[block, 3]):
                first = panel * LANES
                for lane in range(LANES):
                    roots[lane] = find(parent, min(first + lane, len(parent) - 1))
                while linked < stop and find(parent, linked) == find(parent, start):
                    linked += 1
                if linked == stop and count_bits(holding(roots, find(parent, start), log.lowers)) == LANES:
                    continue
                count = min(stop, first + LANES) - start
                for at in log.near[
                    : log_panel(pair.codes, count, radii.widest, pair.panels, panel, nobody, log)
                ]:
                    apart = ~holding(roots, find(parent, start + at), log.lowers)
                    hits = _hits(pair, log, at, panel, apart, radii, 0)
                    while hits:
                        lane = trailing_zeros(hits)
                        hits &= hits - 1
                        unite(parent, start + at, first + lane)
                        roots[lane] = find(parent, first + lane)


def _members(table: Array, members: Array) -> tuple[Array, Array]:
    rows = np.flatnonzero(members)
    return rows, table if len(rows) == len(table) else table[rows]


def components(table: Array, radius: float, members: Array, bounds: ColumnBounds) -> Array:
    rows, among = _members(table, members)
    pair, parent, found = coded_pair(among, among, bounds, {}), np.arange(len(rows)), np.arange(len(table))
    radii = _radii(pair, [radius])
    scan(lambda blocks, log: _link(blocks, log, pair, radii, parent), pair.codes, pair.panels, True)
    while not np.array_equal(above := parent[parent], parent):
        parent[:] = above
    found[rows] = rows[parent]
    return found


def nearest_member(
    queries: Array, references: Array, radius: float, members: Array, bounds: ColumnBounds
) -> Array:
    rows, among = _members(references, members)
    distances, indices = nearest_by_scan(coded_pair(queries, among, bounds, {}), None, 1)
    return np.where(distances[:, 0] <= radius, rows[indices[:, 0]], -1)
