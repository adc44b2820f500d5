"""Nearest partners in Numba: a panel of nearby rows walks the tree of boxes, in float64 throughout.

Where boxes skip too little, `scan` takes over.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gpudm.backend import Array
from gpudm.backend.threads import parallel_map, spans, thread_count
from gpudm.kernels._numba import simd
from gpudm.kernels._numba.jit import inline, kernel
from gpudm.kernels._numba.panels import QUAD, accumulate, lane_count, quad_differences, root, vectors
from gpudm.kernels._numba.simd import (
    Vec,
    at_most,
    lanes,
    load,
    load_splat,
    maximum,
    minimum,
    store,
    where_less,
)
from gpudm.kernels.column_bounds import ColumnBounds
from gpudm.kernels.dispatch import Memo
from gpudm.kernels.k_nearest.coded import CodedPair, coded_pair, scan_pays
from gpudm.kernels.k_nearest.splits import WIDE, split_rows
from gpudm.kernels.k_nearest.tree import Tree, build_tree
from gpudm.kernels.k_nearest.walk import box_gap
from gpudm.kernels.nearest_partner.scan import partners_by_scan

_TASK_WORK = 1 << 31
_FAR = 1e308  # finite, so that padding, which scores infinity, never passes it
_ROUNDING = 1 + 2.0**-40
_MIXED = -1.0


class _Marks(NamedTuple):
    """Groups as floats, so that vectors can compare them."""

    group: Array
    lightness: Array
    core: Array  # to the power p


@kernel
def _mark_nodes(tree: Tree, slots: _Marks, nodes: _Marks) -> None:
    """Each node's one group, if it has only one, its greatest lightness and its least core distance."""
    for node in range(len(tree.child) - 1, -1, -1):
        left = tree.child[node]
        parts = nodes if left else slots
        first = left if left else tree.first_quad[node] * QUAD
        group, lightness, core = parts.group[first], 0.0, math.inf
        for part in range(first, left + 2 if left else tree.first_quad[node + 1] * QUAD):
            group = group if parts.group[part] == group else _MIXED
            lightness, core = max(lightness, parts.lightness[part]), min(core, parts.core[part])
        nodes.group[node], nodes.lightness[node], nodes.core[node] = group, lightness, core


@inline
def _if_outside(powers: Vec, group: Vec, marks: _Marks, at: int) -> Vec:
    powers = maximum(powers, load_splat(marks.core, at))
    return where_less(simd.absolute(group - load_splat(marks.group, at)), 0.5, math.inf, powers)


@kernel
def _search(
    table: Array,
    asking: Array,
    limits: Array,
    tree: Tree,
    marks: tuple[_Marks, _Marks, _Marks],
    p: float | None,
    scratch: tuple[Array, Array, Array, Array],
    found: tuple[Array, Array],
) -> None:
    (rows, slots, nodes), (panel, own, pending, gaps) = marks, scratch
    d, width = table.shape[1], lanes(panel)
    for first in range(0, len(asking), width):
        count = min(width, len(asking) - first)
        for lane in range(width):
            at = first + min(lane, count - 1)
            row = asking[at]
            for feature in range(d):
                panel[feature * width + lane] = table[row, feature]
            own[lane], own[width + lane] = rows.group[row], rows.lightness[row]
            own[2 * width + lane] = limits[at]
        group, lightness, zero = load(own, 0), load(own, width), simd.splat(panel, 0)
        best = minimum(accumulate(zero, load(own, 2 * width), p) * _ROUNDING, _FAR)
        partner = simd.splat(panel, len(table))
        pending[0], depth = 0, 1
        store(gaps, 0, zero)
        while depth:
            depth -= 1
            node = pending[depth]
            # One test without a division serves the node and all its rows.
            weight = (lightness + load_splat(nodes.lightness, node)) * _ROUNDING
            reach = minimum(best * weight, _FAR)
            if not at_most(_if_outside(load(gaps, depth * width), group, nodes, node), reach):
                continue
            left = tree.child[node]
            if left:
                to_left, to_right = box_gap(panel, tree, left, d, p), box_gap(panel, tree, left + 1, d, p)
                on_top = np.int64(simd.total(to_left - to_right) <= 0)
                pending[depth + on_top], pending[depth + 1 - on_top] = left, left + 1
                store(gaps, (depth + on_top) * width, to_left)
                store(gaps, (depth + 1 - on_top) * width, to_right)
                depth += 2
                continue
            for quad in range(tree.first_quad[node], tree.first_quad[node + 1]):
                powers = quad_differences(panel, 0, tree.quads, quad, d, p)
                if at_most(minimum(minimum(powers[0], powers[1]), minimum(powers[2], powers[3])), reach):
                    for member in range(QUAD):  # padding repeats a leaf's last row, which does no harm
                        slot = quad * QUAD + member
                        apart = _if_outside(powers[member], group, slots, slot)
                        if p is None:
                            apart = apart / (lightness + load_splat(slots.lightness, slot))
                        index = simd.splat(panel, tree.rows[slot])
                        if_no_nearer = where_less(best, apart, partner, minimum(partner, index))
                        partner, best = where_less(apart, best, index, if_no_nearer), minimum(apart, best)
                    reach = minimum(best * weight, _FAR)
        store(own, 0, root(best, p))
        store(own, width, partner)
        for lane in range(count):
            is_found = own[width + lane] < len(table)
            found[0][first + lane] = own[lane] if is_found else limits[first + lane]
            found[1][first + lane] = own[width + lane] if is_found else -1


def _prepare(table: Array, p: float) -> tuple[Array, float, Array, Tree]:
    points, scale = np.require(table, np.float64, ["C", "W"]), 1.0
    if p not in (1, 2, math.inf):
        bounds = ColumnBounds.of(points)
        scale = bounds.scale_to(100)
        points = (points - bounds.constants) * scale
    leaf_rows = 32 if points.shape[1] <= 4 else 64 if points.shape[1] <= 16 else 256
    splits = split_rows(points, leaf_rows)
    position = np.empty_like(splits.order)
    position[splits.order] = np.arange(len(points))
    return points, scale, position, build_tree(points, splits, leaf_rows, 0.0)


def _coded_if_it_pays(
    table: Array, asking: Array, limits: Array, lightness: Array, p: float, memo: Memo
) -> CodedPair | None:
    if p != 2 or table.shape[1] <= WIDE or np.any(lightness != 0.5):
        return None
    if "coded" not in memo:
        memo["coded"] = ColumnBounds.of(table), {}
    queries, radius = table[asking], float(np.median(limits))
    reach: dict[str, Any] = {"radii": [radius]} if radius < math.inf else {"k": 1}
    pays = scan_pays(queries, table, p, *memo["coded"], **reach)
    return coded_pair(queries, table, *memo["coded"]) if pays else None


def nearest_partner(
    table: Array,
    asking: Array,
    groups: Array,
    limits: Array,
    lightness: Array,
    cores: Array,
    p: float,
    memo: Memo,
) -> tuple[Array, Array]:
    if (pair := _coded_if_it_pays(table, asking, limits, lightness, p, memo)) is not None:
        return partners_by_scan(pair, groups[asking], groups, cores, limits)
    if "tree" not in memo:
        memo["tree"] = _prepare(table, p)
    points, scale, position, tree = memo["tree"]
    rows = _Marks(groups.astype(np.float64), lightness, (cores * scale) ** (p if p < math.inf else 1))
    slots = _Marks(*(part[tree.rows] for part in rows))
    nodes = _Marks(*np.empty((3, len(tree.child))))
    _mark_nodes(tree, slots, nodes)
    order = np.argsort(position[asking])
    asking, limits = asking[order], limits[order] * scale
    apart, partners = np.empty(len(asking)), np.empty(len(asking), np.int64)
    depth, width = len(tree.child) // 2 + 2, lane_count(np.float64)

    def search(task: tuple[int, int]) -> None:
        part = slice(*task)
        panel, own, gaps = (vectors(count, np.float64) for count in (points.shape[1], 3, depth))
        scratch, found = (panel, own, np.empty(depth, np.int64), gaps), (apart[part], partners[part])
        marks = rows, slots, nodes
        _search(points, asking[part], limits[part], tree, marks, None if p == 2 else float(p), scratch, found)

    fair_share = max(len(asking) // (4 * width * thread_count()), (1 << 22) // (width * points.size))
    panels = min(fair_share, max(_TASK_WORK // (width * points.size), 256 // points.shape[1]))
    parallel_map(search, spans(len(asking), width * max(1, panels)))
    apart[order], partners[order] = apart / scale, partners.copy()
    return apart, partners
