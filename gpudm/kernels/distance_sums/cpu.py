"""Distance sums in Numba, by direct differences in the input's precision.

A block of rows that share a label meets only the rows after it: each distance is added to both
ends. That needs every row's sums at hand, no unions, and labels that fill the lanes; otherwise a
block meets all rows, one way.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gpudm.backend import HOST, Array
from gpudm.backend.memory import tile_rows
from gpudm.backend.threads import parallel_map, spans, thread_count
from gpudm.kernels._numba import simd
from gpudm.kernels._numba.jit import inline, kernel
from gpudm.kernels._numba.panels import (
    QUAD,
    lane_count,
    pack,
    packing,
    panel_length,
    quad_differences,
    read_only,
    root,
    screen_scale,
    to_quads,
    vectors,
)
from gpudm.kernels._numba.simd import fma, lanes, load, load_splat, store
from gpudm.kernels.dispatch import Memo
from gpudm.kernels.distance_sums import needs_float64
from gpudm.kernels.frame import Frame

# Running sums move to float64 this often, which bounds their rounding.
_FLUSH_QUADS = 32
_BLOCK_BYTES = 1 << 15


class _References(NamedTuple):
    """Every label is padded to whole quads with rows of weight 0."""

    quads: Array
    weights: Array
    first_quad: Array  # by label, and the end


class _Block(NamedTuple):
    panels: Array
    weights: Array  # by lane; 0 for padding
    running: Array  # by lane


@inline
def _meet(
    block: _Block, references: _References, quad: int, d: int, p: float | None, mirrored: Array
) -> None:
    """Add a quad's distances to the block's running sums, and the block's to the quad's `mirrored` sums."""
    width, at = lanes(block.panels), quad * QUAD
    stride = len(block.panels) // (len(block.running) // width)
    c0 = c1 = c2 = c3 = simd.splat(block.panels, 0)
    for panel in range(len(block.running) // width):
        a0, a1, a2, a3 = quad_differences(block.panels, panel * stride, references.quads, quad, d, p)
        a0, a1, a2, a3 = root(a0, p), root(a1, p), root(a2, p), root(a3, p)
        near = fma(a0, load_splat(references.weights, at), a1 * load_splat(references.weights, at + 1))
        far = fma(a2, load_splat(references.weights, at + 2), a3 * load_splat(references.weights, at + 3))
        store(block.running, panel * width, load(block.running, panel * width) + (near + far))
        weight = load(block.weights, panel * width)
        c0, c1, c2, c3 = fma(a0, weight, c0), fma(a1, weight, c1), fma(a2, weight, c2), fma(a3, weight, c3)
    if mirrored.size:
        mirrored[at], mirrored[at + 1] = simd.total(c0), simd.total(c1)
        mirrored[at + 2], mirrored[at + 3] = simd.total(c2), simd.total(c3)


@kernel
def _sum_block(
    table: Array,
    weights: Array,
    start: int,
    frame: Array,
    references: _References,
    from_quad: int,
    p: float | None,
    block: _Block,
    unions: Array,
    sums: Array,
    mirrored: Array,
) -> None:
    """`sums` is (unions, rows of the block)."""
    count, width = sums.shape[1], lanes(block.panels)
    rows = np.empty(len(block.running), np.int64)
    for lane in range(len(rows)):
        rows[lane] = start + min(lane, count - 1)
        block.weights[lane] = weights[rows[lane]] if lane < count else 0
        block.running[lane] = 0
    stride = len(block.panels) // (len(rows) // width)
    for panel in range(len(rows) // width):
        pack(table, rows, panel * width, frame, block.panels[panel * stride :])
    for label in range(len(references.first_quad) - 1):
        end = references.first_quad[label + 1]
        for first in range(max(references.first_quad[label], from_quad), end, _FLUSH_QUADS):
            for quad in range(first, min(first + _FLUSH_QUADS, end)):
                _meet(block, references, quad, table.shape[1], p, mirrored)
            for union in unions[label]:
                total = sums[union]
                for lane in range(count):
                    total[lane] += block.running[lane]
            block.running[:] = 0


def _lay_out(
    table: Array, weights: Array, edges: list[int], frame: Array, dtype: type
) -> tuple[_References, Array]:
    """The references, and each row's slot among them."""
    sizes = np.diff(edges)
    first_quad = np.concatenate([[0], np.cumsum(-(-sizes // QUAD))])
    slots = np.arange(len(table)) + np.repeat(first_quad[:-1] * QUAD - edges[:-1], sizes)
    padded = np.zeros((first_quad[-1] * QUAD, table.shape[1]), dtype)
    padded_weights: Array = np.zeros(len(padded), dtype)
    padded[slots], padded_weights[slots] = (table - frame[:-1]) * frame[-1], weights
    return _References(to_quads(padded), padded_weights, first_quad), slots


def distance_sums(
    table: Array,
    weights: Array,
    edges: list[int],
    start: int,
    stop: int,
    p: float,
    frame: Frame,
    memo: Memo,
    unions: Array | None = None,
) -> Array:
    (n, d), n_labels = table.shape, len(edges) - 1
    dtype = np.float64 if needs_float64(table, frame, p) else np.float32
    scale = screen_scale(frame, table, p, dtype)
    scaling = packing(table, frame.constants, scale, dtype)
    if "quads" not in memo:
        memo["quads"] = _lay_out(table, weights, edges, scaling, dtype)
    references, slots = memo["quads"]

    width = lane_count(dtype)
    block_rows = width * min(max(_BLOCK_BYTES // (d * simd.VECTOR_BYTES), 4), 16)
    both_ways = unions is None and stop - start == n and n >= 2 * width * n_labels
    runs = list(pairwise(edges)) if both_ways else [(start, stop)]
    blocks = [
        (label, first + low, first + high)
        for label, (first, last) in enumerate(runs)
        for low, high in spans(last - first, block_rows)
    ]
    table, weights = read_only(table), read_only(weights)
    targets = np.arange(n_labels)[:, None].copy() if unions is None else unions
    sums = np.empty((stop - start, targets.max() + 1))

    def sum_block(task: tuple[int, int, int]) -> Array:
        _, first, last = task
        panels = -(-(last - first) // width)
        block = _Block(*(vectors(count, dtype) for count in (panels * panel_length(d), panels, panels)))
        mirrored = np.empty(len(references.weights) if both_ways else 0, dtype)
        from_quad = slots[first] // QUAD if both_ways else 0
        norm = None if p == 2 else float(p)
        own = np.zeros((sums.shape[1], last - first))
        _sum_block(table, weights, first, scaling, references, from_quad, norm, block, targets, own, mirrored)
        sums[first - start : last - start] = own.T
        return mirrored

    mirrored_sums = np.zeros((n_labels, len(references.weights)) if both_ways else 0)
    wave = tile_rows(HOST, references.weights.nbytes, at_least=16 * thread_count())
    for low, high in spans(len(blocks), wave):
        for (label, _, last), mirrored in zip(
            blocks[low:high], parallel_map(sum_block, blocks[low:high]), strict=True
        ):
            if both_ways:  # pairs inside the block were already counted from both ends
                after = slots[last - 1] + 1
                mirrored_sums[label, after:] += mirrored[after:]
    if both_ways:
        for label in range(n_labels):
            sums[:, label] += mirrored_sums[label, slots]
    sums /= scale
    return sums
