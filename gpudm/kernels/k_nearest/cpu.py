"""Nearest neighbours in Numba: a panel of nearby queries walks the tree together.

Each lane keeps its k best screened scores, and from them a *limit* that no true neighbour's score
can pass. Boxes beyond every limit are skipped, and scores within one are logged. Only logged rows
still within the final limit are measured in float64, so ties and a loose screen cost time, never
the answer.
"""

import math
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from gpudm.backend import Array
from gpudm.backend.memory import map_tiles
from gpudm.backend.threads import parallel_map, spans, thread_count
from gpudm.kernels import rounding, simd
from gpudm.kernels.dispatch import Memo
from gpudm.kernels.frame import Frame
from gpudm.kernels.jit import inline, kernel
from gpudm.kernels.k_nearest.splits import WIDE, Splits, split_rows
from gpudm.kernels.k_nearest.tree import Tree, build_tree
from gpudm.kernels.panels import (
    QUAD,
    accumulate,
    exact_distance,
    lane_count,
    pack,
    packing,
    panel_length,
    panel_powers,
    quad_differences,
    quad_products,
    read_only,
    root,
    screen_scale,
    vectors,
)
from gpudm.kernels.rounding import FLOAT32
from gpudm.kernels.simd import Vec, at_most, lanes, load, load_splat, maximum, minimum, store

_LOG_LENGTH = 2048
_TASK_WORK = 1 << 33


class _Bounds(NamedTuple):
    unit: float
    error: float
    underflow: float
    no_limit: float  # finite, so that padding, which scores infinity, never passes it


class _Scratch(NamedTuple):
    panel: Array
    shifted: Array  # the panel, relative to a leaf's centre
    best: Array  # each lane's least upper bounds, ascending
    log: Array  # vectors of lower bounds
    logged: Array  # their slots in the tree
    pending: Array  # a stack of nodes
    gaps: Array  # each lane's bound for those nodes
    distances: Array  # (lanes, k) verified so far
    indices: Array


@inline
def _box_gap(panel: Array, tree: Tree, node: int, d: int, p: float | None) -> Vec:
    gap = simd.splat(panel, 0)
    for feature in range(d):
        values = load(panel, feature * lanes(panel))
        at = node * d + feature
        inside = minimum(maximum(values, load_splat(tree.low, at)), load_splat(tree.high, at))
        gap = accumulate(gap, values - inside, p)
    return gap


@inline
def _left_first(panel: Array, tree: Tree, left: int, d: int, gaps: tuple[Vec, Vec]) -> bool:
    """In many columns most boxes hold the query, so the nearer centre decides."""
    if d <= WIDE:
        return bool(simd.total(gaps[0] - gaps[1]) <= 0)
    preference = simd.splat(panel, 0)
    for feature in range(d):
        values = load(panel, feature * lanes(panel))
        to_left = values - load_splat(tree.centre, left * d + feature)
        to_right = values - load_splat(tree.centre, (left + 1) * d + feature)
        preference = simd.fma(to_left - to_right, to_left + to_right, preference)
    return bool(simd.total(preference) <= 0)


@inline
def _log_leaf(
    tree: Tree, node: int, d: int, p: float | None, limit: Vec, scratch: _Scratch, length: int
) -> int:
    """Log the leaf's rows that some lane might want; returns the log's new length."""
    width = lanes(scratch.panel)
    base = simd.splat(scratch.panel, 0)
    if p is None:
        for feature in range(d):
            values = load(scratch.panel, feature * width) - load_splat(tree.centre, node * d + feature)
            store(scratch.shifted, feature * width, values)
            base = simd.fma(values, values, base)
        if d > WIDE:  # where a ball bounds more tightly than a box
            outside = maximum(simd.sqrt(base) * (1 - (d + 8) * FLOAT32) - tree.radius[node], 0)
            if not at_most(outside * outside, limit):
                return length
    for quad in range(tree.first_quad[node], tree.first_quad[node + 1]):
        if p is None:
            a0, a1, a2, a3 = quad_products(scratch.shifted, tree.quads, tree.norms, quad, d)
        else:
            a0, a1, a2, a3 = quad_differences(scratch.panel, 0, tree.quads, quad, d, p)
            a1 += load_splat(tree.norms, quad * QUAD + 1)
            a2 += load_splat(tree.norms, quad * QUAD + 2)
            a3 += load_splat(tree.norms, quad * QUAD + 3)
        if at_most(minimum(minimum(a0, a1), minimum(a2, a3)) + base, limit):
            scores = (a0 + base, a1 + base, a2 + base, a3 + base)
            for member in range(QUAD):
                store(scratch.log, length * width, scores[member])
                scratch.logged[np.uint64(length)] = quad * QUAD + member
                length += at_most(scores[member], limit) != 0
    return length


@inline
def _tighten(tree: Tree, scratch: _Scratch, first: int, last: int, keep: int) -> Vec:
    """Sort log entries into every lane's best list at once; returns the worst that is kept."""
    width = lanes(scratch.best)
    for entry in range(first, last):
        upper = load(scratch.log, entry * width) + load_splat(tree.margins, scratch.logged[np.uint64(entry)])
        if at_most(upper, load(scratch.best, (keep - 1) * width)):
            previous = simd.splat(upper, 0)
            for rank in range(keep):
                held = load(scratch.best, rank * width)
                store(scratch.best, rank * width, maximum(previous, minimum(held, upper)))
                previous = held
    return load(scratch.best, (keep - 1) * width)


@inline
def _limit(kth: Vec, slack: Vec, bounds: _Bounds, p: float | None) -> Vec:
    """The highest score of a row that is truly no further than the k-th."""
    reach = root(kth + bounds.underflow, p) * (1 + 4 * bounds.error) + slack
    return minimum(accumulate(simd.splat(kth, 0), reach, p) + bounds.underflow, bounds.no_limit)


@inline
def _verify(
    tables: tuple[Array, Array],
    rows: Array,
    own: Array,
    tree: Tree,
    p: float | None,
    limit: Vec,
    scratch: _Scratch,
    length: int,
) -> None:
    """Measure the logged rows that are within the limit, and sort them into the exact lists."""
    distances, indices = scratch.distances, scratch.indices
    last = distances.shape[1] - 1
    for entry in range(length):
        wanted = at_most(load(scratch.log, entry * lanes(scratch.log)), limit) & ((1 << len(rows)) - 1)
        index = tree.rows[scratch.logged[entry]] if wanted else 0
        while wanted:
            lane = np.uint64(trailing_zeros(wanted))
            wanted &= wanted - 1
            if own.size and own[rows[lane]] == index:
                continue
            distance = exact_distance(tables[0], rows[lane], tables[1], index, p)
            # The spare last column counts the entries, and takes what falls off the end.
            rank = filled = indices[lane, last]
            while rank > 0:
                ahead = np.uint64(rank - 1)
                held = distances[lane, ahead]
                if held < distance or (held == distance and indices[lane, ahead] < index):
                    break
                distances[lane, np.uint64(rank)], indices[lane, np.uint64(rank)] = held, indices[lane, ahead]
                rank -= 1
            distances[lane, np.uint64(rank)], indices[lane, np.uint64(rank)] = distance, index
            indices[lane, last] = min(filled + 1, last)


@kernel
def _search(
    tables: tuple[Array, Array],
    order: Array,
    own: Array,
    frame: Array,
    tree: Tree,
    p: float | None,
    bounds: _Bounds,
    scratch: _Scratch,
    found: tuple[Array, Array],
) -> None:
    d, k, width = tables[0].shape[1], found[0].shape[1], lanes(scratch.panel)
    keep = k + (own.size > 0)
    padded = np.empty(width, np.int64)
    for first in range(0, len(order), width):
        rows = order[first : first + width]
        for lane in range(width):
            padded[lane] = rows[min(lane, len(rows) - 1)]
            scratch.indices[lane, k] = 0
        pack(tables[0], padded, 0, frame, scratch.panel)
        # Rounding moved the query, and any row near it, by up to unit * |query|; that counts twice.
        slack = root(panel_powers(scratch.panel, d, p) + bounds.underflow, p) * (5 * bounds.unit)
        limit = simd.splat(slack, bounds.no_limit)
        for rank in range(keep):
            store(scratch.best, rank * width, limit)
        scratch.pending[0] = 0
        store(scratch.gaps, 0, simd.splat(slack, 0))
        depth, length = np.int64(1), np.int64(0)
        while depth:
            depth -= 1
            node = scratch.pending[depth]
            if at_most(load(scratch.gaps, depth * width), limit):
                left = tree.child[node]
                if left:
                    gaps = (
                        _box_gap(scratch.panel, tree, left, d, p),
                        _box_gap(scratch.panel, tree, left + 1, d, p),
                    )
                    on_top = np.int64(_left_first(scratch.panel, tree, left, d, gaps))
                    scratch.pending[depth + on_top], scratch.pending[depth + 1 - on_top] = left, left + 1
                    store(scratch.gaps, (depth + on_top) * width, gaps[0])
                    store(scratch.gaps, (depth + 1 - on_top) * width, gaps[1])
                    depth += 2
                else:
                    before, length = length, _log_leaf(tree, node, d, p, limit, scratch, length)
                    if length > before:
                        limit = _limit(_tighten(tree, scratch, before, length, keep), slack, bounds, p)
            if length >= _LOG_LENGTH or depth == 0:
                _verify(tables, rows, own, tree, p, limit, scratch, length)
                length = np.int64(0)
        for lane in range(len(rows)):
            for rank in range(k):
                found[0][rows[lane], rank] = scratch.distances[lane, rank]
                found[1][rows[lane], rank] = scratch.indices[lane, rank]


class _Prepared(NamedTuple):
    shift: Array  # the references' `packing`
    dtype: type
    bounds: _Bounds
    splits: Splits
    tree: Tree
    depth: int


def _leaf_rows(d: int) -> int:
    """Boxes prune less and cost more as columns are added, so leaves grow."""
    return 32 if d <= 4 else 64 if d <= 16 else 128 if d <= 64 else 512


def _in_frame(table: Array, shift: Array, dtype: type) -> Array:
    """The values that `pack` gives, row-major."""
    return map_tiles(lambda tile: ((tile - shift[:-1]) * shift[-1]).astype(dtype, copy=False), table)


def _prepare(references: Array, frame: Frame, p: float, dtype: type = np.float32) -> _Prepared:
    d = references.shape[1]
    unit = float(np.finfo(dtype).epsneg)
    bounds = _Bounds(unit, rounding.dot_error(d, unit), *rounding.SCREEN_RANGES[dtype.__name__][1:])
    shift = packing(references, frame.origin, screen_scale(frame, references, p, dtype), dtype)
    points = _in_frame(references, shift, dtype)
    splits = split_rows(points, max(lane_count(dtype), 2 * QUAD))
    tree = build_tree(points, splits, _leaf_rows(d), bounds.error if p == 2 else 0.0)
    if dtype is np.float32:
        # Where float32 blurs a leaf's rows together or underflows, every one would be verified.
        low, high = tree.low[tree.child == 0], tree.high[tree.child == 0]
        smallest = 2 * (2**20 * bounds.underflow) ** (1 / p) if p < math.inf else 2**20 * bounds.underflow
        blur = np.maximum(16 * unit * np.max(np.abs(high), axis=1), smallest)
        if np.mean(np.max(high - low, axis=1) < blur) > 0.1:
            return _prepare(references, frame, p, np.float64)
    depth, level = 1, np.zeros(1, np.int64)
    while (level := tree.child[level][tree.child[level] > 0]).size:
        depth, level = depth + 1, np.concatenate([level, level + 1])
    return _Prepared(shift, dtype, bounds, splits, tree, depth)


def k_nearest(
    queries: Array, references: Array, own: Array | None, k: int, p: float, frame: Frame, memo: Memo
) -> tuple[Array, Array]:
    if "tree" not in memo:
        memo["tree"] = _prepare(references, frame, p)
    shift, dtype, bounds, splits, tree, depth = memo["tree"]
    shift = shift.astype(np.result_type(shift.dtype, queries.dtype))  # it may widen, but must never round
    (m, d), width = queries.shape, lane_count(dtype)
    if queries.__array_interface__ != references.__array_interface__:
        splits = split_rows(_in_frame(queries, shift, dtype), max(width, 2 * QUAD))

    tables = read_only(queries), read_only(references)
    inputs = (
        read_only(np.empty(0, np.int64) if own is None else own),
        shift,
        tree,
        None if p == 2 else float(p),
        bounds,
    )
    found = np.empty((m, k)), np.empty((m, k), np.int64)
    log_length = _LOG_LENGTH + _leaf_rows(d) + QUAD

    def search(task: tuple[int, int]) -> None:
        scratch = _Scratch(
            vectors(panel_length(d), dtype),
            vectors(d, dtype),
            vectors(k + 1, dtype),
            vectors(log_length, dtype),
            np.empty(log_length, np.int64),
            np.empty(depth + 1, np.int64),
            vectors(depth + 1, dtype),
            np.empty((width, k + 1)),
            np.empty((width, k + 1), np.int64),
        )
        _search(tables, splits.order[task[0] : task[1]], *inputs, scratch, found)

    panels = min(_TASK_WORK // (width * references.size), math.ceil(m / (8 * width * thread_count())))
    parallel_map(search, spans(m, width * max(1, panels)))
    return found
