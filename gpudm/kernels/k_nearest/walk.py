"""A panel of nearby queries walks the tree together: what the Numba searches share."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpudm.backend import Array
from gpudm.backend.memory import map_tiles
from gpudm.backend.threads import parallel_map, spans, thread_count
from gpudm.kernels import rounding
from gpudm.kernels._numba import simd
from gpudm.kernels._numba.jit import inline
from gpudm.kernels._numba.panels import (
    QUAD,
    accumulate,
    lane_count,
    pack,
    packing,
    panel_length,
    panel_powers,
    quad_differences,
    quad_products,
    root,
    screen_scale,
    vectors,
)
from gpudm.kernels._numba.simd import Vec, at_most, lanes, load, load_splat, maximum, minimum, store
from gpudm.kernels.column_bounds import ColumnBounds
from gpudm.kernels.dispatch import Memo
from gpudm.kernels.k_nearest.splits import WIDE, TreeNodes, split_rows
from gpudm.kernels.k_nearest.tree import Tree, build_tree
from gpudm.kernels.rounding import FLOAT32

_TASK_WORK = 1 << 33


class Bounds(NamedTuple):
    unit: float
    error: float
    underflow: float
    no_limit: float  # finite, so that padding, which scores infinity, never passes it


class Walk(NamedTuple):
    rows: Array  # the panel's, the last one repeated to fill it
    panel: Array
    shifted: Array  # the panel, relative to a leaf's centre
    log: Array  # vectors of lower bounds
    logged: Array  # their slots in the tree
    pending: Array  # a stack of nodes
    gaps: Array  # each lane's bound for those nodes


@inline
def begin(table: Array, rows: Array, frame: Array, p: float | None, bounds: Bounds, walk: Walk) -> Vec:
    """Fill the panel and put the root on the stack. Returns how far rounding may move each lane's scores."""
    for lane in range(lanes(walk.panel)):
        walk.rows[lane] = rows[min(lane, len(rows) - 1)]
    pack(table, walk.rows, 0, frame, walk.panel)
    walk.pending[0] = 0
    store(walk.gaps, 0, simd.splat(walk.panel, 0))
    # Rounding moved the query, and any row near it, by up to unit * |query|; that counts twice.
    return root(panel_powers(walk.panel, table.shape[1], p) + bounds.underflow, p) * (5 * bounds.unit)


@inline
def box_gap(panel: Array, tree: Tree, node: int, d: int, p: float | None) -> Vec:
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
def push_children(tree: Tree, left: int, d: int, p: float | None, walk: Walk, depth: int) -> None:
    """Fill two places of the stack from `depth`, the nearer child on top."""
    gaps = box_gap(walk.panel, tree, left, d, p), box_gap(walk.panel, tree, left + 1, d, p)
    on_top = np.int64(_left_first(walk.panel, tree, left, d, gaps))
    walk.pending[depth + on_top], walk.pending[depth + 1 - on_top] = left, left + 1
    store(walk.gaps, (depth + on_top) * lanes(walk.gaps), gaps[0])
    store(walk.gaps, (depth + 1 - on_top) * lanes(walk.gaps), gaps[1])


@inline
def log_leaf(tree: Tree, node: int, d: int, p: float | None, limit: Vec, walk: Walk, length: int) -> int:
    """Log the leaf's rows that some lane might want; returns the log's new length."""
    width = lanes(walk.panel)
    base = simd.splat(walk.panel, 0)
    if p is None:
        for feature in range(d):
            values = load(walk.panel, feature * width) - load_splat(tree.centre, node * d + feature)
            store(walk.shifted, feature * width, values)
            base = simd.fma(values, values, base)
        if d > WIDE:  # where a ball bounds more tightly than a box
            outside = maximum(simd.sqrt(base) * (1 - (d + 8) * FLOAT32) - tree.radius[node], 0)
            if not at_most(outside * outside, limit):
                return length
    for quad in range(tree.first_quad[node], tree.first_quad[node + 1]):
        if p is None:
            a0, a1, a2, a3 = quad_products(walk.shifted, tree.quads, tree.norms, quad, d)
        else:
            a0, a1, a2, a3 = quad_differences(walk.panel, 0, tree.quads, quad, d, p)
            a1 += load_splat(tree.norms, quad * QUAD + 1)
            a2 += load_splat(tree.norms, quad * QUAD + 2)
            a3 += load_splat(tree.norms, quad * QUAD + 3)
        if at_most(minimum(minimum(a0, a1), minimum(a2, a3)) + base, limit):
            scores = (a0 + base, a1 + base, a2 + base, a3 + base)
            for member in range(QUAD):
                store(walk.log, length * width, scores[member])
                walk.logged[np.uint64(length)] = quad * QUAD + member
                length += at_most(scores[member], limit) != 0
    return length


@inline
def limit_of(distance: Vec, slack: Vec, bounds: Bounds, p: float | None) -> Vec:
    """The highest score of a row that is truly within the scaled `distance`."""
    reach = distance * (1 + 4 * bounds.error) + slack
    return minimum(accumulate(simd.splat(slack, 0), reach, p) + bounds.underflow, bounds.no_limit)


class PreparedTree(NamedTuple):
    shift: Array  # the references' `packing`
    dtype: type
    bounds: Bounds
    splits: TreeNodes
    tree: Tree
    depth: int


def rows_per_leaf(d: int) -> int:
    """Boxes prune less and cost more as columns are added, so leaves grow."""
    return 32 if d <= 4 else 64 if d <= 16 else 128 if d <= 64 else 256


def in_frame(table: Array, shift: Array, dtype: type) -> Array:
    """The values that `pack` gives, row-major."""
    return map_tiles(lambda tile: ((tile - shift[:-1]) * shift[-1]).astype(dtype, copy=False), table)


def prepare(references: Array, bounds: ColumnBounds, p: float, dtype: type = np.float32) -> PreparedTree:
    d = references.shape[1]
    unit = float(np.finfo(dtype).epsneg)
    rounding_bounds = Bounds(unit, rounding.dot_error(d, unit), *rounding.SCREEN_RANGES[dtype.__name__][1:])
    if p not in (1, 2, math.inf):  # a rounded exponent errs in proportion to the logarithm of the base
        rounding_bounds = rounding_bounds._replace(
            error=rounding_bounds.error + unit * math.log(rounding_bounds.no_limit)
        )
    shift = packing(references, bounds.origin, screen_scale(bounds, references, p, dtype), dtype)
    points = in_frame(references, shift, dtype)
    splits = split_rows(points, max(lane_count(dtype), 2 * QUAD))
    tree = build_tree(points, splits, rows_per_leaf(d), rounding_bounds.error if p == 2 else 0.0)
    if dtype is np.float32:
        # Where float32 blurs a leaf's rows together or underflows, every one would be verified.
        low, high = tree.low[tree.child == 0], tree.high[tree.child == 0]
        smallest = (
            2 * (2**20 * rounding_bounds.underflow) ** (1 / p)
            if p < math.inf
            else 2**20 * rounding_bounds.underflow
        )
        blur = np.maximum(16 * unit * np.max(np.abs(high), axis=1), smallest)
        if np.mean(np.max(high - low, axis=1) < blur) > 0.1:
            return prepare(references, bounds, p, np.float64)
    depth, level = 1, np.zeros(1, np.int64)
    while (level := tree.child[level][tree.child[level] > 0]).size:
        depth, level = depth + 1, np.concatenate([level, level + 1])
    return PreparedTree(shift, dtype, rounding_bounds, splits, tree, depth)


def prepared_for(
    queries: Array, references: Array, p: float, bounds: ColumnBounds, memo: Memo
) -> PreparedTree:
    """The references' tree, with the `shift` and `splits` of the queries."""
    if "tree" not in memo:
        memo["tree"] = prepare(references, bounds, p)
    prepared: PreparedTree = memo["tree"]
    # The shift may widen, but must never round.
    shift, splits = (
        prepared.shift.astype(np.result_type(prepared.shift.dtype, queries.dtype)),
        prepared.splits,
    )
    if queries.__array_interface__ != references.__array_interface__:
        splits = split_rows(
            in_frame(queries, shift, prepared.dtype), max(lane_count(prepared.dtype), 2 * QUAD)
        )
    return prepared._replace(shift=shift, splits=splits)


def map_panels(search: Callable[[Array, Walk], None], prepared: PreparedTree, spare_log: int = 0) -> None:
    """Call `search(rows, walk)` on all threads, for runs of nearby queries."""
    order, dtype, d = prepared.splits.order, prepared.dtype, len(prepared.shift) - 1
    width, log_length, depth = lane_count(dtype), spare_log + rows_per_leaf(d) + QUAD, prepared.depth + 1

    def search_span(span: tuple[int, int]) -> None:
        walk = Walk(
            np.empty(width, np.int64),
            vectors(panel_length(d), dtype),
            vectors(d, dtype),
            vectors(log_length, dtype),
            np.empty(log_length, np.int64),
            np.empty(depth, np.int64),
            vectors(depth, dtype),
        )
        search(order[span[0] : span[1]], walk)

    panels = min(
        _TASK_WORK // (width * prepared.tree.quads.size), math.ceil(len(order) / (8 * width * thread_count()))
    )
    parallel_map(search_span, spans(len(order), width * max(1, panels)))
