"""The k-means++ step in Numba."""

import numpy as np

from gpudm.backend import Array
from gpudm.backend.threads import parallel_map, spans
from gpudm.kernels._numba import simd
from gpudm.kernels._numba.jit import kernel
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
from gpudm.kernels.dispatch import Memo
from gpudm.kernels.frame import Frame
from gpudm.kernels.seed_distances import CHUNK

_TASK_CELLS = 1 << 19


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
        for candidate in range(count):
            summed = simd.splat(panel, 0)
            for at in range(chunk * CHUNK, (chunk + 1) * CHUNK, lanes(panel)):
                weight = load(weights, at) if weights.size else simd.splat(panel, 1)
                summed = simd.fma(load(lowered, candidate * padded + at), weight, summed)
            sums[candidate, chunk] = simd.total(summed)


def seed_distances(
    table: Array, candidates: Array, closest: Array, weights: Array | None, frame: Frame, memo: Memo
) -> tuple[Array, Array]:
    d, chunks = table.shape[1], len(closest) // CHUNK
    lowered = np.empty((len(candidates), len(closest)))
    sums = np.empty((len(candidates), chunks))
    table = read_only(table)
    inputs = (packing(table), to_quads(candidates), closest, np.empty(0) if weights is None else weights)

    def lower(task: tuple[int, int]) -> None:
        _lower_chunks(table, *task, *inputs, vectors(panel_length(d), np.float64), lowered, sums)

    parallel_map(lower, spans(chunks, max(1, _TASK_CELLS // (CHUNK * panel_length(d)))))
    return lowered, sums
