"""Distance sums in Numba: by direct differences, or for wide rows by products where those lose few digits.

A block of rows that share a label meets about half of the other rows, and each distance is added to
both ends. That needs every row's sums at hand, no unions, and labels that fill the lanes; otherwise a
block meets all rows, one way.
"""

import math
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
    accumulate,
    lane_count,
    pack,
    packing,
    panel_length,
    read_only,
    root,
    screen_scale,
    vectors,
)
from gpudm.kernels._numba.simd import Vec, fma, lanes, load, load_splat, store
from gpudm.kernels.dispatch import Memo
from gpudm.kernels.distance_sums import PassPlan, label_means
from gpudm.kernels.pairwise import direct_distances

# Running sums move to float64 this often, which bounds their rounding.
_FLUSH_QUADS = 32
_BLOCK_BYTES = 576 << 10  # with a run of references, it stays in the second-level cache
# A panel meets a run of quads this many features at a time. That keeps it in the first-level cache,
# and keeps the rounding of a long sum within the tolerance.
_SLAB = 96
# Products take half the operations, and err by about _SLAB * 2**-24 of the two squared norms. They stand
# for pairs whose squared distance is this share of those norms or more; the others are measured again.
_LEAST_SHARE = 0.6
_PRODUCT_COLUMNS = 64
# A label's rows may be rounded about a point this many times their mean distance away.
_REMOTENESS = 16
# How a block meets a label.
_SKIP, _ONE_WAY, _BOTH_WAYS = range(3)


class _References(NamedTuple):
    """Every label is padded to whole quads with rows of weight 0."""

    quads: Array
    weights: Array
    norms: Array  # squared
    first_quad: Array  # by label, and the end
    frames: Array  # as `pack` takes them: one for each label, or one for all
    by_products: bool


class _Block(NamedTuple):
    panels: Array
    weights: Array  # by lane; 0 for padding
    running: Array  # by lane
    norms: Array  # squared, by lane
    partial: Array  # a panel's powers over the earlier slabs, for each reference of a run
    mirrored: Array  # the block's sums by lane, for each reference of a run


@inline
def _slab_powers(
    panel: Array, at: int, quads: Array, offset: int, features: int, p: float | None
) -> tuple[Vec, ...]:
    a0 = a1 = a2 = a3 = simd.splat(panel, 0)
    for feature in range(features):
        values, here = load(panel, at + feature * lanes(panel)), offset + feature * QUAD
        a0 = accumulate(a0, values - load_splat(quads, here), p)
        a1 = accumulate(a1, values - load_splat(quads, here + 1), p)
        a2 = accumulate(a2, values - load_splat(quads, here + 2), p)
        a3 = accumulate(a3, values - load_splat(quads, here + 3), p)
    return a0, a1, a2, a3


@inline
def _slab_products(panel: Array, at: int, quads: Array, offset: int, features: int) -> tuple[Vec, ...]:
    a0 = a1 = a2 = a3 = simd.splat(panel, 0)
    for feature in range(features):
        values, here = load(panel, at + feature * lanes(panel)), offset + feature * QUAD
        a0, a1 = fma(values, load_splat(quads, here), a0), fma(values, load_splat(quads, here + 1), a1)
        a2, a3 = fma(values, load_splat(quads, here + 2), a2), fma(values, load_splat(quads, here + 3), a3)
    return a0, a1, a2, a3


@inline
def _square(product: Vec, norms: Vec) -> tuple[Vec, int]:
    """The squared distance, and the lanes in which too much of it cancelled."""
    square = fma(product, -2, norms)
    return square, simd.at_most(square, norms * _LEAST_SHARE)


@inline
def _joined(powers: Vec, partial: Array, at: int, p: float | None) -> Vec:
    if p is not None and p == math.inf:
        return simd.maximum(powers, load(partial, at))
    return powers + load(partial, at)


@inline
def _meet(
    block: _Block,
    panel: int,
    references: _References,
    run: tuple[int, int],
    d: int,
    p: float | None,
    both: bool,
    by_products: bool,
) -> int:
    """Set a panel's running sums to a run of quads, and with `both` add the panel's distances to theirs.

    Returns how many quads' products had to be measured again.
    """
    width, partial, mirrored, theirs = lanes(block.panels), block.partial, block.mirrored, references.weights
    ours, quads = panel * (len(block.panels) // (len(block.running) // width)), references.quads
    summed, weight, redone = simd.splat(partial, 0), load(block.weights, panel * width), 0
    for low in range(0, d, _SLAB):
        for quad in range(run[0], run[1]):
            at, row = (quad - run[0]) * QUAD * width, quad * QUAD
            left, right, features = ours + low * width, row * d + low * QUAD, min(_SLAB, d - low)
            if by_products:
                a0, a1, a2, a3 = _slab_products(block.panels, left, quads, right, features)
            else:
                a0, a1, a2, a3 = _slab_powers(block.panels, left, quads, right, features, p)
            at1, at2, at3 = at + width, at + 2 * width, at + 3 * width
            if low:
                a0, a1 = _joined(a0, partial, at, p), _joined(a1, partial, at1, p)
                a2, a3 = _joined(a2, partial, at2, p), _joined(a3, partial, at3, p)
            if low + _SLAB < d:
                store(partial, at, a0)
                store(partial, at1, a1)
                store(partial, at2, a2)
                store(partial, at3, a3)
                continue
            if by_products:
                own, norms = load(block.norms, panel * width), references.norms
                (a0, c0), (a1, c1) = _square(a0, own + norms[row]), _square(a1, own + norms[row + 1])
                (a2, c2), (a3, c3) = _square(a2, own + norms[row + 2]), _square(a3, own + norms[row + 3])
                if c0 | c1 | c2 | c3:
                    redone += 1
                    a0 = a1 = a2 = a3 = simd.splat(partial, 0)
                    for again in range(0, d, _SLAB):
                        left, right = ours + again * width, row * d + again * QUAD
                        more = _slab_powers(block.panels, left, quads, right, min(_SLAB, d - again), p)
                        a0, a1, a2, a3 = a0 + more[0], a1 + more[1], a2 + more[2], a3 + more[3]
            a0, a1, a2, a3 = root(a0, p), root(a1, p), root(a2, p), root(a3, p)
            near = fma(a0, load_splat(theirs, row), a1 * load_splat(theirs, row + 1))
            summed += near + fma(a2, load_splat(theirs, row + 2), a3 * load_splat(theirs, row + 3))
            if both:
                store(mirrored, at, fma(a0, weight, load(mirrored, at)))
                store(mirrored, at1, fma(a1, weight, load(mirrored, at1)))
                store(mirrored, at2, fma(a2, weight, load(mirrored, at2)))
                store(mirrored, at3, fma(a3, weight, load(mirrored, at3)))
    store(block.running, panel * width, summed)
    return redone


@inline
def _find_norms(block: _Block, d: int, squares: Array) -> None:
    """Summed in `squares`, a float64 for each lane of a panel."""
    width = lanes(block.panels)
    for first in range(0, len(block.norms), width):
        panel = block.panels[first * (len(block.panels) // len(block.norms)) :]
        for lane in range(width):
            squares[lane] = 0
        for feature in range(d):
            values = panel[feature * width :]
            for lane in range(width):
                squares[lane] += np.float64(values[lane]) * np.float64(values[lane])
        for lane in range(width):
            block.norms[first + lane] = squares[lane]


@kernel
def _sum_block(
    table: Array,
    weights: Array,
    start: int,
    references: _References,
    meetings: Array,
    own_quad: int,
    p: float | None,
    block: _Block,
    unions: Array,
    sums: Array,
    mirrored: Array,
) -> None:
    """`sums` is (unions, rows of the block). The label that holds `own_quad` is met from there on."""
    count, width = sums.shape[1], lanes(block.panels)
    rows = np.empty(len(block.running), np.int64)
    for lane in range(len(rows)):
        rows[lane] = start + min(lane, count - 1)
        block.weights[lane] = weights[rows[lane]] if lane < count else 0
    for slot in range(_FLUSH_QUADS * QUAD):
        store(block.mirrored, slot * width, simd.splat(block.panels, 0))
    panels, packed = len(rows) // width, -1
    squares = np.empty(width)
    stride = len(block.panels) // panels
    for label in range(len(meetings)):
        if meetings[label] == _SKIP:
            continue
        if packed != min(label, len(references.frames) - 1):
            packed = min(label, len(references.frames) - 1)
            for panel in range(panels):
                pack(table, rows, panel * width, references.frames[packed], block.panels[panel * stride :])
        begin, end = references.first_quad[label], references.first_quad[label + 1]
        both = meetings[label] == _BOTH_WAYS
        by_products = references.by_products and end - begin >= _FLUSH_QUADS
        if by_products:
            _find_norms(block, table.shape[1], squares)
        for first in range(own_quad if begin <= own_quad < end else begin, end, _FLUSH_QUADS):
            last = min(first + _FLUSH_QUADS, end)
            for panel in range(panels):
                redone = _meet(block, panel, references, (first, last), table.shape[1], p, both, by_products)
                by_products = by_products and 2 * redone <= _FLUSH_QUADS
            for union in unions[label]:
                total = sums[union]
                for lane in range(count):
                    total[lane] += block.running[lane]
            for slot in range((last - first) * QUAD if both else 0):
                mirrored[first * QUAD + slot] = simd.total(load(block.mirrored, slot * width))
                store(block.mirrored, slot * width, simd.splat(block.panels, 0))


@kernel
def _interleave(table: Array, labels: Array, slots: Array, frames: Array, quads: Array, norms: Array) -> None:
    for row in range(len(table)):
        frame, quad = frames[min(labels[row], len(frames) - 1)], quads[slots[row] // QUAD]
        member, norm = slots[row] % QUAD, 0.0
        for feature in range(table.shape[1]):
            quad[feature, member] = (table[row, feature] - frame[feature]) * frame[-1]
            norm += np.float64(quad[feature, member]) ** 2
        norms[slots[row]] = norm


def _lay_out(
    table: Array, weights: Array, plan: PassPlan, scale: float, dtype: type
) -> tuple[_References, Array]:
    """The references, and each row's slot among them. Rows that need no centring share one origin."""
    by_products = plan.in_float32 and plan.p == 2 and table.shape[1] >= _PRODUCT_COLUMNS
    sizes, is_centred = np.diff(plan.edges), by_products or table.itemsize > np.dtype(dtype).itemsize
    origins = label_means(table, weights, plan) if is_centred else [plan.bounds.constants]
    frames = np.stack([packing(table, origin, scale, dtype) for origin in origins])
    first_quad = np.concatenate([[0], np.cumsum(-(-sizes // QUAD))])
    labels = np.repeat(np.arange(len(sizes)), sizes)
    slots = np.arange(len(table)) + (first_quad[:-1] * QUAD - plan.edges[:-1])[labels]
    quads: Array = np.zeros((first_quad[-1], table.shape[1], QUAD), dtype)
    padded_weights: Array = np.zeros(len(quads) * QUAD, dtype)
    padded_weights[slots] = weights
    norms = np.zeros_like(padded_weights)
    _interleave(table, labels, slots, frames, quads, norms)
    return _References(quads, padded_weights, norms, first_quad, frames, by_products), slots


def _meetings(references: _References, p: float) -> Array:
    """How the blocks of each label a meet each label b, so that few pairs are measured twice.

    They are rounded about b's mean. That serves b's sums to a as well, unless some row of b lies much
    nearer to a's rows than that mean does.
    """
    quads, weights, norms, first_quad, frames, _ = references
    serves = np.ones((len(first_quad) - 1,) * 2, bool)
    if len(frames) > 1:
        starts = first_quad[:-1] * QUAD
        radii = np.sqrt(norms) if p == 2 else np.linalg.norm(quads, p, axis=1).ravel()
        usual = np.add.reduceat(radii * weights, starts) / np.add.reduceat(weights, starts)
        apart = direct_distances(frames[:, :-1], frames[:, :-1], p) * frames[0, -1]
        nearest = np.maximum(usual[:, None] / 2, apart - np.maximum.reduceat(radii, starts))
        serves = apart <= _REMOTENESS * nearest
    leads = serves & ~np.tril(serves.T, -1)
    return np.where(leads, _BOTH_WAYS, np.where(leads.T, _SKIP, _ONE_WAY))


def distance_sums(
    table: Array,
    weights: Array,
    start: int,
    stop: int,
    plan: PassPlan,
    memo: Memo,
    unions: Array | None = None,
) -> Array:
    (n, d), n_labels, p = table.shape, len(plan.edges) - 1, plan.p
    table, weights = read_only(table), read_only(weights)
    dtype = np.float32 if plan.in_float32 else np.float64
    scale = screen_scale(plan.bounds, table, p, dtype)
    if "quads" not in memo:
        memo["quads"] = _lay_out(table, weights, plan, scale, dtype)
    references, slots = memo["quads"]

    width = lane_count(dtype)
    block_rows = width * min(max(_BLOCK_BYTES // (d * simd.VECTOR_BYTES), 4), 16)
    both_ways = unions is None and stop - start == n and n >= 2 * width * n_labels
    meetings = _meetings(references, p) if both_ways else np.full((1, n_labels), _ONE_WAY)
    runs = list(pairwise(plan.edges)) if both_ways else [(start, stop)]
    blocks = [
        (label, first + low, first + high)
        for label, (first, last) in enumerate(runs)
        for low, high in spans(last - first, block_rows)
    ]
    targets = np.arange(n_labels)[:, None].copy() if unions is None else unions
    sums = np.empty((stop - start, targets.max() + 1))

    def sum_block(task: tuple[int, int, int]) -> Array:
        label, first, last = task
        panels, run = -(-(last - first) // width), _FLUSH_QUADS * QUAD
        block = _Block(
            *(vectors(size, dtype) for size in (panels * panel_length(d), panels, panels, panels, run, run))
        )
        mirrored = np.zeros(len(references.weights) if both_ways else 0, dtype)
        own_quad = slots[first] // QUAD if both_ways else 0
        norm = None if p == 2 else float(p)
        own = np.zeros((sums.shape[1], last - first))
        _sum_block(
            table, weights, first, references, meetings[label], own_quad, norm, block, targets, own, mirrored
        )
        sums[first - start : last - start] = own.T
        if both_ways:  # pairs inside the block were already counted from both ends
            mirrored[slots[first] : slots[last - 1] + 1] = 0
        return mirrored

    mirrored_sums = np.zeros((len(runs), len(references.weights) if both_ways else 0))
    wave = tile_rows(HOST, references.weights.nbytes, at_least=16 * thread_count())
    for low, high in spans(len(blocks), wave):
        for (label, _, _), mirrored in zip(
            blocks[low:high], parallel_map(sum_block, blocks[low:high]), strict=True
        ):
            mirrored_sums[label] += mirrored
    if both_ways:
        for label in range(n_labels):
            sums[:, label] += mirrored_sums[label, slots]
    sums /= scale
    return sums
