"""The k-means++ step in Numba."""

import math

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from gpudm.backend import Array
from gpudm.backend.threads import parallel_map, spans
from gpudm.kernels._numba import simd
from gpudm.kernels._numba.int8_dot import LANES
from gpudm.kernels._numba.int8_screen import (
    CHUNK_ROWS,
    NO_LIMIT,
    Codes,
    Log,
    Panels,
    can_code,
    empty_log,
    encode,
    exact_square,
    fill_chunk,
    log_panel,
    prefetch_row,
    table_codes,
    to_panels,
)
from gpudm.kernels._numba.jit import inline, kernel
from gpudm.kernels._numba.panels import (
    QUAD,
    pack,
    packing,
    panel_length,
    quad_differences,
    read_only,
    to_quads,
    vectors,
)
from gpudm.kernels._numba.simd import lanes, load, store
from gpudm.kernels.column_bounds import ColumnBounds
from gpudm.kernels.dispatch import Memo
from gpudm.kernels.nearest_centre import MAY_COPY
from gpudm.kernels.seed_distances import CHUNK

_TASK_CELLS = 1 << 19
_FEWEST_CODED_COLUMNS = 192


@inline
def _sum_chunk(chunk: int, weights: Array, lowered: Array, sums: Array) -> None:
    for candidate in range(len(lowered)):
        summed = simd.splat(sums, 0)
        for at in range(chunk * CHUNK, (chunk + 1) * CHUNK, lanes(sums)):
            weight = load(weights, at) if weights.size else simd.splat(sums, 1)
            summed = simd.fma(load(lowered, candidate * lowered.shape[1] + at), weight, summed)
        sums[candidate, chunk] = simd.total(summed)


@kernel
def _lower_chunks(
    table: Array,
    first: int,
    last: int,
    frame: Array,
    quads: Array,
    closest: Array,
    weights: Array,
    panel: Array,
    lowered: Array,
    sums: Array,
) -> None:
    n, d = table.shape
    count, padded = lowered.shape
    rows = np.empty(CHUNK, np.int64)
    for chunk in range(first, last):
        for offset in range(CHUNK):
            rows[offset] = min(chunk * CHUNK + offset, n - 1)
        for offset in range(0, CHUNK, lanes(panel)):
            pack(table, rows, offset, frame, panel)
            at = chunk * CHUNK + offset
            for quad in range(-(-count // QUAD)):
                squares = quad_differences(panel, 0, quads, quad, d, None)
                for member in range(QUAD):
                    if quad * QUAD + member < count:
                        nearer = simd.minimum(squares[member], load(closest, at))
                        store(lowered, (quad * QUAD + member) * padded + at, nearer)
        _sum_chunk(chunk, weights, lowered, sums)


@kernel
def _lower_coded_chunks(
    table: Array,
    first: int,
    last: int,
    coded: tuple[Codes, Panels, float],
    candidates: Array,
    closest: Array,
    weights: Array,
    log: Log,
    limits: Array,
    lowered: Array,
    sums: Array,
) -> None:
    """Only the pairs that the 8-bit screen cannot rule out are measured."""
    (codes, panels, scale), nobody = coded, simd.splat(limits, -math.inf)
    for chunk in range(first, last):
        begin, end = chunk * CHUNK, (chunk + 1) * CHUNK
        for candidate in range(len(lowered)):
            for at in range(begin, end, lanes(closest)):
                store(lowered, candidate * len(closest) + at, load(closest, at))
        for at in range(begin, end):
            limits[np.uint64(at)] = min(closest[np.uint64(at)] * scale * scale, NO_LIMIT)
        for start in range(begin, min(end, len(table)), CHUNK_ROWS):
            count = min(CHUNK_ROWS, len(table) - start)
            fill_chunk(log, start, start + count)
            for panel in range(len(panels.words)):
                length = log_panel(codes, count, limits, panels, panel, nobody, log)
                for entry in range(length):
                    prefetch_row(table, start + log.near[min(entry + 2, length - 1)])
                    row = start + log.near[entry]
                    wanted = simd.at_most(load(log.lowers, log.near[entry] * LANES), limits[row])
                    while wanted:
                        candidate = panel * LANES + trailing_zeros(wanted)
                        wanted &= wanted - 1
                        lowered[candidate, row] = min(
                            exact_square(table, row, candidates, candidate), closest[row]
                        )
        _sum_chunk(chunk, weights, lowered, sums)


def seed_distances(
    table: Array, candidates: Array, closest: Array, weights: Array | None, bounds: ColumnBounds, memo: Memo
) -> tuple[Array, Array]:
    d, chunks = table.shape[1], len(closest) // CHUNK
    lowered = np.empty((len(candidates), len(closest)))
    sums = np.empty((len(candidates), chunks))
    table, costs = read_only(table), (closest, np.empty(0) if weights is None else weights)
    size = max(1, _TASK_CELLS // (CHUNK * panel_length(d)))
    if memo.get(MAY_COPY) and can_code(table, _FEWEST_CODED_COLUMNS):
        codes, shift = table_codes(table, bounds, memo)
        coded = (codes, to_panels(encode(candidates, shift)), shift[-1]), read_only(candidates), *costs
        limits = np.empty(len(closest), np.float32)
        parallel_map(
            lambda task: _lower_coded_chunks(table, *task, *coded, empty_log(), limits, lowered, sums),
            spans(chunks, 4 * size),
        )
    else:
        inputs = packing(table), to_quads(candidates), *costs
        parallel_map(
            lambda task: _lower_chunks(
                table, *task, *inputs, vectors(panel_length(d), np.float64), lowered, sums
            ),
            spans(chunks, size),
        )
    return lowered, sums
