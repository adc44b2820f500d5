"""OPTICS's walk in Numba. Each step depends on the last, so it runs on the host, on one thread.

Every node of a tree knows its waiting rows' least and greatest reachability. The least names the
next row; a box further away than the greatest has nothing to gain from a step, and is skipped.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gpudm.backend import Array
from gpudm.backend.threads import spans
from gpudm.kernels._numba import simd
from gpudm.kernels._numba.jit import inline, inline_sum, kernel
from gpudm.kernels._numba.panels import accumulate, lane_count, root
from gpudm.kernels._numba.simd import at_most, lanes, load, load_splat, maximum, minimum, store, where_less
from gpudm.kernels.k_nearest.splits import split_rows
from gpudm.kernels.k_nearest.tree import Tree, build_tree

# The core distance was summed in another order. A distance this close to it is the same one.
_SAME = 1 + 2.0**-44
_DONE = -1.0
_LEAF_ROWS = 96
_TASK_CELLS = 1 << 30


class _State(NamedTuple):
    panels: Array  # (panels, d, lanes); a leaf's are first_panel[i] up to first_panel[i + 1]
    first_panel: Array
    rows: Array  # by slot, as floats, so that vectors can choose among them
    reach: Array  # by slot; _DONE for padding and for rows already taken
    source: Array  # by slot: the predecessor
    slot_of_row: Array
    leaf_of_panel: Array
    parent: Array
    summary: Array  # by node: the least reach, its lowest row, the greatest reach
    pending: Array


@simd.intrinsic
def _lowest(_: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        name = f"llvm.vector.reduce.fmin.{simd.suffix(values[0].type)}"
        result = simd.call_llvm(builder, name, values[0].type.element, list(values))
        result.fastmath.add("nnan")
        return result

    return vector.dtype(vector), generate


@inline
def _summarise(tree: Tree, state: _State, node: int) -> None:
    """Bring a leaf up to date, and its ancestors as far as they change."""
    width, summary = lanes(state.reach), state.summary
    slots = range(state.first_panel[node] * width, state.first_panel[node + 1] * width, width)
    low = first = simd.splat(state.reach, math.inf)
    high = simd.splat(state.reach, _DONE)
    for slot in slots:
        reach = load(state.reach, slot)
        low, high = minimum(low, where_less(reach, 0, math.inf, reach)), maximum(high, reach)
    least = _lowest(low)
    for slot in slots:
        reach = load(state.reach, slot)
        tied = where_less(least, reach, math.inf, load(state.rows, slot))
        first = minimum(first, where_less(reach, 0, math.inf, tied))
    row, greatest = _lowest(first), -_lowest(0 - high)
    while least != summary[node, 0] or row != summary[node, 1] or greatest != summary[node, 2]:
        summary[node, 0], summary[node, 1], summary[node, 2] = least, row, greatest
        if node == 0:
            break
        sibling, node = 2 * tree.child[state.parent[node]] + 1 - node, state.parent[node]
        if summary[sibling, 0] < least or (summary[sibling, 0] == least and summary[sibling, 1] < row):
            least, row = summary[sibling, 0], summary[sibling, 1]
        greatest = max(greatest, summary[sibling, 2])


@inline_sum
def _box_gap(points: Array, row: int, tree: Tree, node: int, p: float | None) -> float:
    """A little under the distance to the box."""
    total = 0.0
    for feature in range(points.shape[1]):
        value, box = points[np.uint64(row), feature], np.uint64(node)
        gap = max(tree.low[box, feature] - value, value - tree.high[box, feature], 0.0)
        total = total + gap * gap if p is None else total + gap if p == 1 else max(total, gap)
    return (math.sqrt(total) if p is None else total) * (1 - 1e-12)


@inline
def _offer(
    points: Array, row: int, core: float, radius: float, state: _State, node: int, p: float | None
) -> bool:
    """Lower the leaf's reachabilities through `row`; whether any changed."""
    width, d, changed = lanes(state.reach), points.shape[1], False
    for panel in range(state.first_panel[node], state.first_panel[node + 1]):
        held = load(state.reach, panel * width)
        if at_most(held, core) == (1 << width) - 1:
            continue
        powered = simd.splat(held, 0)
        for feature in range(d):
            values = load(state.panels, (panel * d + feature) * width)
            powered = accumulate(powered, values - load_splat(points, row * d + feature), p)
        distance = root(powered, p)
        reach = where_less(core * _SAME, distance, where_less(radius, distance, math.inf, distance), core)
        if at_most(held, reach) != (1 << width) - 1:
            store(
                state.source, panel * width, where_less(reach, held, row, load(state.source, panel * width))
            )
            store(state.reach, panel * width, minimum(reach, held))
            changed = True
    return changed


@kernel
def _walk(
    points: Array,
    core: Array,
    radius: float,
    p: float | None,
    tree: Tree,
    state: _State,
    steps: tuple[int, int],
    found: tuple[Array, Array],
) -> None:
    ordering, reachability = found
    for step in range(steps[0], steps[1]):
        ordering[step] = row = np.int64(state.summary[0, 1])
        slot = state.slot_of_row[row]
        reachability[row], state.reach[slot] = state.reach[slot], _DONE
        _summarise(tree, state, state.leaf_of_panel[slot // lanes(state.reach)])
        if reachability[row] == 0:  # a duplicate of an earlier row has nothing new to offer
            continue
        state.pending[0], depth = 0, np.int64(1)
        while depth:
            depth -= 1
            node = state.pending[depth]
            if core[row] >= state.summary[node, 2]:
                continue
            gap = _box_gap(points, row, tree, node, p)
            if gap >= state.summary[node, 2] or gap > radius:
                continue
            if tree.child[node]:
                state.pending[depth], state.pending[depth + 1] = tree.child[node] + 1, tree.child[node]
                depth += 2
            elif _offer(points, row, core[row], radius, state, node, p):
                _summarise(tree, state, node)


def _start(points: Array, tree: Tree, order: Array) -> _State:
    (n, d), width, nodes = points.shape, lane_count(np.float64), len(tree.child)
    is_leaf, sizes = tree.child == 0, tree.stop - tree.start
    panel_counts = np.where(is_leaf, -(-sizes // width), 0)
    first_panel = np.concatenate([[0], np.cumsum(panel_counts)])
    leaves = np.flatnonzero(is_leaf)[np.argsort(tree.start[is_leaf])]
    slot_of_row = np.empty(n, np.int64)
    slot_of_row[order] = np.arange(n) + np.repeat(
        first_panel[leaves] * width - tree.start[leaves], sizes[leaves]
    )
    slots = first_panel[-1] * width
    panels = np.zeros((first_panel[-1], d, width))
    panels[slot_of_row // width, :, slot_of_row % width] = points
    rows, reach = np.full(slots, math.inf), np.full(slots, _DONE)
    rows[slot_of_row], reach[slot_of_row] = np.arange(n), math.inf

    parent, summary = np.zeros(nodes, np.int64), np.full((nodes, 3), math.inf)
    summary[leaves, 1] = np.minimum.reduceat(order, tree.start[leaves])
    for node in np.flatnonzero(~is_leaf)[::-1]:
        children = slice(tree.child[node], tree.child[node] + 2)
        parent[children], summary[node, 1] = node, summary[children, 1].min()
    leaf_of_panel = np.repeat(np.arange(nodes), panel_counts)
    source, pending = np.full(slots, -1.0), np.empty(nodes + 1, np.int64)
    return _State(
        panels, first_panel, rows, reach, source, slot_of_row, leaf_of_panel, parent, summary, pending
    )


def reach_order(points: Array, core: Array, radius: float, p: float) -> tuple[Array, Array, Array]:
    """The ordering, and by row the reachability and predecessor, for p of 1, 2 or infinity."""
    points = np.array(points, np.float64, order="C")
    splits = split_rows(points, _LEAF_ROWS)
    tree = build_tree(points, splits, _LEAF_ROWS, 0.0)
    state, found = (
        _start(points, tree, splits.order),
        (np.empty(len(points), np.int64), np.empty(len(points))),
    )
    for steps in spans(len(points), 1 + _TASK_CELLS // points.size):
        _walk(points, core, float(radius), None if p == 2 else float(p), tree, state, steps, found)
    return *found, state.source[state.slot_of_row].astype(np.int64)
