"""Nearest neighbours of wide rows in Numba: every pair goes through the 8-bit screen.

A query's *limit* is the k-th least upper bound that it has met. Rows whose lower bound is within it wait
in a short list, and are measured in float64 at the end, or whenever the list is full of them. So a loose
bound costs time, never the answer or more memory.
"""

import math
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from gpudm.backend import HOST, Array
from gpudm.backend.memory import budget
from gpudm.backend.threads import parallel_map, spans
from gpudm.kernels._numba import simd
from gpudm.kernels._numba.int8_dot import LANES
from gpudm.kernels._numba.int8_screen import (
    CHUNK_ROWS,
    NO_LIMIT,
    Codes,
    Log,
    Panels,
    bound_width,
    fill_chunk,
    log_panel,
    prefetch_row,
    scan,
    typical_width,
)
from gpudm.kernels._numba.jit import inline, kernel
from gpudm.kernels._numba.lane_moves import shift_in
from gpudm.kernels._numba.panels import exact_distance, read_only, vectors
from gpudm.kernels._numba.simd import at_most, load, load_splat, maximum, minimum, store
from gpudm.kernels.k_nearest.coded import CodedPair
from gpudm.kernels.rounding import FLOAT32, FLOAT32_UNDERFLOW

MOST_NEIGHBORS = 256  # past this, insertions cost more than the screen saves
_BATCH = 64  # hits are gathered first, so that their lists reach the cache in time
_BYTES_AHEAD = 2048
_SHORTEST_LIST = 8
_LIST_BYTES = 64 << 20  # for all queries together, unless their table or their answer is larger


class _Candidates(NamedTuple):
    """By query."""

    limits: Array
    uppers: Array  # the least upper bounds, ascending, in whole vectors
    counts: Array
    lowers: Array  # (m, 2 * room): the waiting rows' lower bounds, at even places
    rows: Array  # the same memory as integers: their indices, at odd places


class _Answer(NamedTuple):
    queries: Array
    references: Array
    scale: float
    distances: Array  # (m, k), ascending; infinite until found
    indices: Array


@inline
def _drop_beyond_limit(query: int, waiting: _Candidates) -> None:
    lowers, rows, limit = waiting.lowers[query], waiting.rows[query], waiting.limits[query]
    kept = np.uint64(0)
    for at in range(0, waiting.counts[query], 2):
        lower, row = lowers[np.uint64(at)], rows[np.uint64(at + 1)]
        lowers[kept], rows[kept + np.uint64(1)] = lower, row
        kept += np.uint64(2 * (lower <= limit))
    waiting.counts[query] = kept


@inline
def _insert(distance: float, row: int, distances: Array, indices: Array, filled: int) -> None:
    """Put a row in its place among the first `filled`, by distance and then index."""
    rank = filled
    while rank:
        ahead = np.uint64(rank - 1)
        if distances[ahead] < distance or (distances[ahead] == distance and indices[ahead] < row):
            break
        if rank < len(distances):
            distances[np.uint64(rank)], indices[np.uint64(rank)] = distances[ahead], indices[ahead]
        rank -= 1
    if rank < len(distances):
        distances[np.uint64(rank)], indices[np.uint64(rank)] = distance, row


@inline
def _verify(query: int, likely: float, waiting: _Candidates, answer: _Answer, batch: Array) -> None:
    """Measure the waiting rows. Those under `likely` go first, and may lower the limit past the others."""
    distances, indices, k = answer.distances[query], answer.indices[query], answer.distances.shape[1]
    filled, done = 0, -math.inf
    while filled < k and distances[filled] < math.inf:
        filled += 1
    while done < waiting.limits[query]:
        reach, size = likely if done < likely else waiting.limits[query], 0
        for at in range(0, waiting.counts[query], 2):
            lower = waiting.lowers[query, np.uint64(at)]
            batch[np.uint64(size)] = waiting.rows[query, np.uint64(at + 1)]
            size += (done < lower) & (lower <= reach)
        ahead = 1 + _BYTES_AHEAD // answer.references.strides[0]
        for at in range(-min(ahead, size), size):
            if at + min(ahead, size) < size:
                prefetch_row(answer.references, batch[at + min(ahead, size)])
            if at >= 0:
                distance = exact_distance(answer.queries, query, answer.references, batch[at], None)
                _insert(distance, batch[at], distances, indices, filled)
                filled = min(filled + 1, k)
        kth = (distances[k - 1] * answer.scale) ** 2 * (1 + 2 * FLOAT32) + FLOAT32_UNDERFLOW
        waiting.limits[query], done = min(waiting.limits[query], kth), reach
    waiting.counts[query] = 0


@kernel
def _settle(start: int, stop: int, spare: int, codes: Codes, waiting: _Candidates, answer: _Answer) -> None:
    """Shorten these queries' lists to at most `spare` places."""
    batch = np.empty(waiting.rows.shape[1], np.int64)
    for query in range(start, stop):
        _drop_beyond_limit(query, waiting)
        if waiting.counts[query] > spare:
            _verify(query, waiting.limits[query] - typical_width(codes, query), waiting, answer, batch)


@inline
def _offer(query: int, row: int, lower: float, upper: float, k: int, waiting: _Candidates) -> bool:
    """Returns whether the query's list is now full."""
    own, previous = np.uint64(query), np.float32(0)
    first = query * waiting.uppers.shape[1]
    for at in range(0, k, LANES):  # a sorted insertion that takes no branch
        held, last = load(waiting.uppers, first + at), waiting.uppers[own, np.uint64(at + LANES - 1)]
        store(waiting.uppers, first + at, maximum(shift_in(previous, held), minimum(held, upper)))
        previous = last
    count, limit = np.uint64(waiting.counts[own]), waiting.limits[own]
    waiting.lowers[own, count], waiting.rows[own, count + np.uint64(1)] = lower, row
    waiting.counts[own] = filled = np.int64(count) + 2 * (lower <= limit)
    waiting.limits[own] = min(limit, waiting.uppers[own, np.uint64(k - 1)])
    return bool(filled == waiting.rows.shape[1])


@inline
def _prefetch_lists(query: int, waiting: _Candidates) -> None:
    simd.prefetch(waiting.uppers, query * waiting.uppers.shape[1])
    simd.prefetch(waiting.uppers, query * waiting.uppers.shape[1] + LANES - 1)
    simd.prefetch(waiting.rows, query * waiting.rows.shape[1] + waiting.counts[np.uint64(query)])


@kernel
def _meet(
    blocks: Array,
    log: Log,
    codes: Codes,
    panels: Panels,
    is_mutual: bool,
    own: Array,
    waiting: _Candidates,
    answer: _Answer,
) -> None:
    k, limits, nobody = answer.distances.shape[1], waiting.limits, simd.splat(log.lowers, -math.inf)
    pairs, bounds = np.empty((_BATCH + 2 * LANES, 2), np.int64), np.empty((_BATCH + 2 * LANES, 2), np.float32)
    for block in range(len(blocks)):
        for start in range(blocks[block, 0], blocks[block, 1], CHUNK_ROWS):
            stop = min(start + CHUNK_ROWS, blocks[block, 1])
            fill_chunk(log, start, stop)
            for panel in range(max(blocks[block, 2], start // LANES * is_mutual), blocks[block, 3]):
                first = panel * LANES
                count = (min(stop, first + LANES) if is_mutual else stop) - start
                lane_limits = load(limits, first) if is_mutual else nobody
                entry, length = 0, log_panel(codes, count, limits, panels, panel, lane_limits, log)
                while entry < length:
                    hits, lane_limits = np.uint64(0), load(limits, first) if is_mutual else nobody
                    while entry < length and hits < _BATCH:
                        at, entry = log.near[np.uint64(entry)], entry + 1
                        row, lowers = start + at, load(log.lowers, at * LANES)
                        wanted = at_most(lowers, load_splat(limits, row))
                        if row < first:  # a panel's own rows meet twice, once from each side
                            wanted |= at_most(lowers, lane_limits) << 32
                        while wanted:
                            bit = trailing_zeros(wanted)
                            wanted &= wanted - 1
                            lane = bit & 31
                            turned = (row ^ (first + lane)) & -(bit >> 5)
                            pairs[hits, 0], pairs[hits, 1] = row ^ turned, (first + lane) ^ turned
                            bounds[hits, 0] = lower = log.lowers[np.uint64(at * LANES + lane)]
                            bounds[hits, 1] = lower + bound_width(codes, row, panels, panel, lane)
                            _prefetch_lists(row ^ turned, waiting)
                            hits += np.uint64(1)
                    for hit in range(hits):
                        query, other = pairs[hit, 0], pairs[hit, 1]
                        if own[np.uint64(query)] != other and _offer(
                            query, other, bounds[hit, 0], bounds[hit, 1], k, waiting
                        ):
                            _settle(query, query + 1, 3 * waiting.rows.shape[1] // 4, codes, waiting, answer)


def _list_length(m: int, d: int, k: int) -> int:
    """Under about 3 k, a list keeps filling, and rows are measured that a later limit would have dropped."""
    list_bytes = min(max(_LIST_BYTES, m * d * 2, 8 * m * 3 * k), budget(HOST) // 8)
    return max(_SHORTEST_LIST, min(6 * k + d // 4, list_bytes // (8 * m)))


def nearest_by_scan(pair: CodedPair, own: Array | None, k: int) -> tuple[Array, Array]:
    m, d = pair.queries.shape
    room = _list_length(m, d, k)
    rows, uppers = np.empty((m, 2 * room), np.int32), vectors(m * -(-k // LANES), np.float32).reshape(m, -1)
    uppers[:] = NO_LIMIT
    limits = np.full(m + LANES, NO_LIMIT, np.float32)
    limits[m:] = -math.inf
    waiting = _Candidates(limits, uppers, np.zeros(m, np.int32), rows.view(np.float32), rows)
    found = np.full((m, k), math.inf), np.empty((m, k), np.int64)
    answer = _Answer(pair.queries, pair.references, pair.scale, *found)
    inputs = (pair.codes, pair.panels, pair.is_mutual, read_only(np.full(m, -1) if own is None else own))
    scan(lambda blocks, log: _meet(blocks, log, *inputs, waiting, answer), *inputs[:3])
    parallel_map(lambda span: _settle(*span, 0, pair.codes, waiting, answer), spans(m, 4 * CHUNK_ROWS))
    return found
