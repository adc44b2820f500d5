"""Radius search in Numba, on the tree of the neighbour search.

A score under a lane's *inner* limit is surely within the radius, and one over its *outer* limit
surely not; what lies between is measured in float64. A box beyond the outer limit is skipped. So is
one that lies wholly inside, when counting, and one whose rows are linked to the lanes already.

Wide rows that the tree would skip few of go to `scan.py` instead.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from gpudm.backend import Array
from gpudm.kernels._numba import simd
from gpudm.kernels._numba.jit import inline, kernel
from gpudm.kernels._numba.panels import QUAD, accumulate, exact_distance, read_only, vectors
from gpudm.kernels._numba.simd import Vec, at_most, lanes, load, load_splat, maximum, minimum, store
from gpudm.kernels._numba.union_find import find, unite
from gpudm.kernels.column_bounds import ColumnBounds
from gpudm.kernels.dispatch import Memo
from gpudm.kernels.k_nearest.coded import coded_pair, scan_pays
from gpudm.kernels.k_nearest.tree import Tree
from gpudm.kernels.k_nearest.walk import (
    Bounds,
    PreparedTree,
    Walk,
    begin,
    limit_of,
    log_leaf,
    map_panels,
    prepared_for,
    push_children,
)
from gpudm.kernels.pairwise import norm
from gpudm.kernels.radius_search import scan
from gpudm.kernels.radius_search.lanes import add_where, holding

# What `_link` knows of a node, unless it is a place that all of the node's members are linked to.
_UNKNOWN, _NO_MEMBERS = -1, -2


class _Search(NamedTuple):
    queries: Array
    references: Array
    frame: Array
    tree: Tree
    bounds: Bounds


class _Tally(NamedTuple):
    inner: Array  # a vector for each radius
    outer: Array  # minus infinity once a lane has counted enough
    sums: Array  # (radii, lanes)
    unsettled: Array  # beside the stack: a bit for each radius that may cut through the node


class _Sets(NamedTuple):
    """Rows go by their places in the tree's order, so that near ones are near in memory."""

    order: Array
    members: Array
    parent: Array
    known: Array  # by node


@inline
def _limits(radius: float, slack: Vec, search: _Search, p: float | None) -> tuple[Vec, Vec]:
    bounds, scaled = search.bounds, simd.splat(slack, radius * np.float64(search.frame[-1]))
    sure = maximum(scaled * (1 - 4 * bounds.error) - slack, 0)
    inner = minimum(accumulate(simd.splat(slack, 0), sure, p), bounds.no_limit) - bounds.underflow
    return simd.where_less(inner, 0, -math.inf, inner), limit_of(scaled, slack, bounds, p)


@inline
def _box_reach(panel: Array, tree: Tree, node: int, d: int, p: float | None) -> Vec:
    """Each lane's score for the furthest corner."""
    reach = simd.splat(panel, 0)
    for feature in range(d):
        values, at = load(panel, feature * lanes(panel)), node * d + feature
        reach = accumulate(
            reach, maximum(values - load_splat(tree.low, at), load_splat(tree.high, at) - values), p
        )
    return reach


@inline
def _hits(
    search: _Search, p: float | None, walk: Walk, entry: int, near: int, inner: Vec, radius: float
) -> int:
    """Those of the `near` lanes that have the logged row within the radius."""
    slot = walk.logged[np.uint64(entry)]
    upper = load(walk.log, entry * lanes(walk.log)) + load_splat(search.tree.margins, slot)
    unsure = near & ~at_most(upper, inner)
    while unsure:
        lane = trailing_zeros(unsure)
        unsure &= unsure - 1
        if (
            exact_distance(search.queries, walk.rows[lane], search.references, search.tree.rows[slot], p)
            > radius
        ):
            near &= ~(1 << lane)
    return near


@inline
def _retire(tally: _Tally, ring: int, near: int, enough: float) -> None:
    width = lanes(tally.outer)
    done = at_most(enough, load(tally.sums, ring * width))
    if width > lanes(tally.sums):
        done |= at_most(enough, load(tally.sums, ring * width + width // 2)) << width // 2
    done &= near
    while done:
        tally.outer[ring * width + trailing_zeros(done)] = -math.inf
        done &= done - 1


@kernel
def _count(
    search: _Search,
    p: float | None,
    order: Array,
    walk: Walk,
    tally: _Tally,
    radii: Array,
    weights: tuple[Array, Array],
    enough: float,
    found: Array,
) -> None:
    tree, d, width = search.tree, search.queries.shape[1], lanes(walk.panel)
    by_slot, by_node = weights
    step = by_node.shape[1] > 1
    for first in range(0, len(order), width):
        rows = order[first : first + width]
        slack = begin(search.queries, rows, search.frame, p, search.bounds, walk)
        for ring in range(len(radii)):
            inner, outer = _limits(radii[ring], slack, search, p)
            store(tally.inner, ring * width, inner)
            store(tally.outer, ring * width, outer)
            for lane in range(width):
                tally.sums[ring, lane] = 0
        tally.unsettled[0] = (1 << len(radii)) - 1
        depth = np.int64(1)
        while depth:
            depth -= 1
            node, rings = walk.pending[depth], tally.unsettled[depth]
            gap, unsettled = load(walk.gaps, depth * width), np.int64(0)
            reach, limit, measured = gap, simd.splat(gap, -math.inf), False
            while rings:
                ring = trailing_zeros(rings)
                rings &= rings - 1
                outer = load(tally.outer, ring * width)
                near = at_most(gap, outer)
                if near:
                    if not measured:
                        reach, measured = _box_reach(walk.panel, tree, node, d, p), True
                    if near & ~at_most(reach, load(tally.inner, ring * width)):
                        unsettled |= 1 << ring
                        limit = maximum(limit, outer)
                    else:
                        add_where(tally.sums, ring * width, near, by_node[node, ring * step], walk.panel)
                        _retire(tally, ring, near, enough)
            if unsettled and tree.child[node]:
                push_children(tree, tree.child[node], d, p, walk, depth)
                tally.unsettled[depth] = tally.unsettled[depth + 1] = unsettled
                depth += 2
            elif unsettled:
                length = log_leaf(tree, node, d, p, limit, walk, np.int64(0))
                while unsettled:
                    ring = trailing_zeros(unsettled)
                    unsettled &= unsettled - 1
                    inner, outer = load(tally.inner, ring * width), load(tally.outer, ring * width)
                    for entry in range(length):
                        near = at_most(load(walk.log, entry * width), outer)
                        hits = _hits(search, p, walk, entry, near, inner, radii[ring])
                        weight = by_slot[walk.logged[entry], ring * step] if by_slot.size else 1.0
                        add_where(tally.sums, ring * width, hits, weight, walk.panel)
                    _retire(tally, ring, at_most(gap, outer), enough)
        for lane in range(len(rows)):
            for ring in range(len(radii)):
                found[rows[lane], ring] = tally.sums[ring, lane]


@inline
def _common_root(tree: Tree, node: int, sets: _Sets) -> int:
    """The root that all of a node's members have, if that can be told cheaply. They then always share one."""
    if sets.known[node] >= 0:
        return int(find(sets.parent, sets.known[node]))
    common, left = np.int64(_NO_MEMBERS), tree.child[node]
    for part in range(left, left + 2) if left else range(tree.start[node], tree.stop[node]):
        place = sets.known[part] if left else part if sets.members[part] else _NO_MEMBERS
        if place == _UNKNOWN:
            return _UNKNOWN
        if place >= 0:
            root = find(sets.parent, place)
            if common >= 0 and root != common:
                return _UNKNOWN
            common = root
    sets.known[node] = common
    return int(common)


@kernel
def _link(search: _Search, p: float | None, places: Array, walk: Walk, radius: float, sets: _Sets) -> None:
    """Link the members at `places` to those before them."""
    tree, d, width, parent = search.tree, search.queries.shape[1], lanes(walk.panel), sets.parent
    rows, roots = np.empty(width, np.int64), np.empty(width, np.int64)
    for first in range(0, len(places), width):
        last_place = places[min(first + width, len(places)) - 1]
        for lane in range(width):
            place = places[first + lane] if first + lane < len(places) else last_place
            rows[lane], roots[lane] = sets.order[place], find(parent, place)
            if first + width + lane < len(places):
                simd.prefetch(search.queries, sets.order[places[first + width + lane]] * d)
        slack = begin(search.queries, rows, search.frame, p, search.bounds, walk)
        inner, outer = _limits(radius, slack, search, p)
        depth = np.int64(1)
        while depth:
            depth -= 1
            node = walk.pending[depth]
            near = at_most(load(walk.gaps, depth * width), outer)
            if not near or tree.start[node] > last_place or sets.known[node] == _NO_MEMBERS:
                continue
            if not near & ~holding(roots, _common_root(tree, node, sets), walk.panel):
                continue
            if tree.child[node]:
                push_children(tree, tree.child[node], d, p, walk, depth)
                depth += 2
                continue
            for entry in range(log_leaf(tree, node, d, p, outer, walk, np.int64(0))):
                place = tree.start[node] + walk.logged[entry] - tree.first_quad[node] * QUAD
                if place > last_place or not sets.members[place]:
                    continue
                root = find(parent, place)
                joined = holding(roots, root, walk.panel)
                near = at_most(load(walk.log, entry * width), outer) & ~joined
                hits = _hits(search, p, walk, entry, near, inner, radius)
                if hits:
                    while hits:
                        theirs = roots[trailing_zeros(hits)]
                        unite(parent, root, theirs)
                        joined |= holding(roots, theirs, walk.panel)
                        hits &= ~joined
                    root = find(parent, root)
                    for lane in range(width):
                        roots[lane] = root if joined >> lane & 1 else roots[lane]


@kernel
def _link_small_boxes(tree: Tree, is_small: Array, sets: _Sets) -> None:
    """Link all members of each box that is no wider than the radius, and note what is then known."""
    linked = np.zeros(len(tree.child), np.bool_)
    for node in range(len(linked)):
        if is_small[node] and not linked[node]:
            linked[node], first = True, _NO_MEMBERS
            for place in range(tree.start[node], tree.stop[node]):
                if sets.members[place]:
                    sets.parent[place] = first = place if first < 0 else first
        if tree.child[node]:
            linked[tree.child[node]] = linked[tree.child[node] + 1] = linked[node]
    for node in range(len(linked) - 1, -1, -1):
        _common_root(tree, node, sets)


@kernel
def _lowest_rows(sets: _Sets, found: Array) -> None:
    lowest = sets.order.copy()
    for place in range(len(lowest)):
        sets.parent[place] = root = sets.parent[sets.parent[place]]
        lowest[root] = min(lowest[root], lowest[place])
    for place in range(len(lowest)):
        found[sets.order[place]] = lowest[sets.parent[place]]


@kernel
def _nearest(
    search: _Search,
    p: float | None,
    order: Array,
    walk: Walk,
    radius: float,
    members: tuple[Array, Array],
    found: Array,
) -> None:
    tree, d, width = search.tree, search.queries.shape[1], lanes(walk.panel)
    by_slot, by_node = members
    least, scaled = np.empty(width), np.empty(width, walk.panel.dtype)
    scale = np.float64(search.frame[-1])
    for first in range(0, len(order), width):
        rows = order[first : first + width]
        slack = begin(search.queries, rows, search.frame, p, search.bounds, walk)
        for lane in range(width):
            least[lane], scaled[lane] = radius, radius * scale
        depth = np.int64(1)
        while depth:
            depth -= 1
            node, limit = walk.pending[depth], limit_of(load(scaled, 0), slack, search.bounds, p)
            if not (by_node[node, 0] and at_most(load(walk.gaps, depth * width), limit)):
                continue
            if tree.child[node]:
                push_children(tree, tree.child[node], d, p, walk, depth)
                depth += 2
                continue
            for entry in range(log_leaf(tree, node, d, p, limit, walk, np.int64(0))):
                slot = walk.logged[entry]
                near = (
                    at_most(load(walk.log, entry * width), limit) & ((1 << len(rows)) - 1)
                    if by_slot[slot]
                    else 0
                )
                while near:
                    lane = trailing_zeros(near)
                    near &= near - 1
                    row, index = rows[lane], tree.rows[slot]
                    distance = exact_distance(search.queries, row, search.references, index, p)
                    if distance < least[lane] or (distance == least[lane] and not 0 <= found[row] < index):
                        least[lane], scaled[lane], found[row] = distance, distance * scale, index


@kernel
def _node_sums(tree: Tree, by_slot: Array, sums: Array) -> None:
    for node in range(len(sums) - 1, -1, -1):
        left, first = tree.child[node], tree.first_quad[node] * QUAD
        for column in range(sums.shape[1]):
            total = sums[left, column] + sums[left + 1, column] if left else 0.0
            for slot in range(first, first if left else first + tree.stop[node] - tree.start[node]):
                total += by_slot[slot, column]
            sums[node, column] = total


def _by_node(tree: Tree, by_slot: Array) -> Array:
    sums = np.empty((len(tree.child), by_slot.size // len(by_slot)))
    _node_sums(tree, by_slot.reshape(len(by_slot), -1).astype(np.float64, copy=False), sums)
    return sums


def _set_up(
    queries: Array, references: Array, p: float, bounds: ColumnBounds, memo: Memo
) -> tuple[PreparedTree, Any]:
    """What `map_panels` takes, and the first arguments of each kernel."""
    prepared = prepared_for(queries, references, p, bounds, memo)
    search = _Search(
        read_only(queries), read_only(references), prepared.shift, prepared.tree, prepared.bounds
    )
    return prepared, (search, None if p == 2 else float(p))


def _is_small(prepared: PreparedTree, radius: float, p: float, memo: Memo) -> Array:
    """By node, whether all of its rows are within the radius of each other."""
    if "diameters" not in memo:
        low, high = prepared.tree.low.astype(np.float64), prepared.tree.high.astype(np.float64)
        sides = high - low + 4 * prepared.bounds.unit * np.maximum(-low, high) + prepared.bounds.underflow
        memo["diameters"] = norm(np.asfortranarray(sides), p) * (1 + 1e-9)
    return memo["diameters"] <= radius * float(prepared.shift[-1])


@kernel
def _outside(tree: Tree, is_chosen: Array, order: Array) -> Array:
    """`order` without the rows of the chosen nodes."""
    kept, pending = np.empty_like(order), np.zeros(len(tree.child) + 1, np.int64)
    length, depth = 0, 1
    while depth:
        depth -= 1
        node = pending[depth]
        if tree.child[node] and not is_chosen[node]:
            pending[depth], pending[depth + 1] = tree.child[node] + 1, tree.child[node]
            depth += 2
        elif not is_chosen[node]:
            for place in range(tree.start[node], tree.stop[node]):
                kept[length] = order[place]
                length += 1
    return kept[:length]


def _only(prepared: PreparedTree, order: Array) -> PreparedTree:
    return prepared._replace(splits=prepared.splits._replace(order=order))


def counts(
    queries: Array,
    references: Array,
    radii: list[float],
    weights: Array | None,
    enough: float,
    p: float,
    bounds: ColumnBounds,
    memo: Memo,
) -> Array:
    if scan_pays(queries, references, p, bounds, memo, radii=radii):
        return scan.counts(coded_pair(queries, references, bounds, memo), radii, weights, enough)
    prepared, common = _set_up(queries, references, p, bounds, memo)
    tree, rings, found = prepared.tree, len(radii), np.full((len(queries), len(radii)), enough)
    if weights is None:
        sums = np.empty((0, 1)), (tree.stop - tree.start).astype(np.float64).reshape(-1, 1)
    else:
        by_slot = weights.take(tree.rows, axis=0)
        sums = by_slot, _by_node(tree, by_slot)

    def count(rows: Array, walk: Walk) -> None:
        limits = vectors(rings, prepared.dtype), vectors(rings, prepared.dtype)
        tally = _Tally(*limits, np.empty((rings, len(walk.rows))), np.empty_like(walk.pending))
        _count(*common, rows, walk, tally, np.array(radii), sums, enough, found)

    if prepared.splits is memo["tree"].splits and enough < math.inf:
        # The rows of a small, full box need no search.
        is_full = _is_small(prepared, min(radii), p, memo) & (sums[1].min(axis=1) >= enough)
        prepared = _only(prepared, _outside(tree, is_full, prepared.splits.order))
    map_panels(count, prepared)
    return found


def components(
    table: Array, _: Array, radius: float, members: Array, p: float, bounds: ColumnBounds, memo: Memo
) -> Array:
    if members.any() and scan_pays(table, table, p, bounds, memo, radii=[radius]):
        return scan.components(table, radius, members, bounds)
    prepared, common = _set_up(table, table, p, bounds, memo)
    tree, order, found = prepared.tree, prepared.splits.order, np.empty(len(table), np.int64)
    sets = _Sets(order, members.take(order), np.arange(len(table)), np.full(len(tree.child), _UNKNOWN))
    _link_small_boxes(tree, _is_small(prepared, radius, p, memo), sets)
    map_panels(
        lambda places, walk: _link(*common, places, walk, radius, sets),
        _only(prepared, np.flatnonzero(sets.members)),
    )
    _lowest_rows(sets, found)
    return found


def nearest_member(
    queries: Array,
    references: Array,
    radius: float,
    members: Array,
    p: float,
    bounds: ColumnBounds,
    memo: Memo,
) -> Array:
    if scan_pays(queries, references, p, bounds, memo, radii=[radius]):
        return scan.nearest_member(queries, references, radius, members, bounds)
    prepared, common = _set_up(queries, references, p, bounds, memo)
    by_slot, found = members.take(prepared.tree.rows), np.full(len(queries), -1)
    marked = by_slot, _by_node(prepared.tree, by_slot)
    map_panels(lambda rows, walk: _nearest(*common, rows, walk, radius, marked, found), prepared)
    return found
