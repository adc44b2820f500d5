"""Bound the tiles of rows by boxes and balls, so that far ones can be skipped."""

import math
from typing import NamedTuple

import numpy as np

from gpudm.backend import Array
from gpudm.backend.threads import parallel_map, spans
from gpudm.kernels._numba.jit import kernel
from gpudm.kernels._numba.panels import QUAD
from gpudm.kernels.k_nearest.splits import TreeNodes

_TASK_CELLS = 1 << 18


class Tree(NamedTuple):
    child: Array
    first_quad: Array  # a leaf's quads are first_quad[i] up to first_quad[i + 1]
    low: Array  # (nodes, d) boxes
    high: Array
    centre: Array  # (nodes, d) means; a leaf's Euclidean quads are relative to its own
    radius: Array  # by leaf: no row is further from the centre
    quads: Array
    norms: Array  # by slot: what a score starts from; infinite for padding
    margins: Array  # by slot: what turns a score's lower bound into its upper bound
    rows: Array  # by slot: the row's index
    start: Array  # node i holds places start[i] up to stop[i] of the splits' order
    stop: Array


@kernel
def _fill_leaves(points: Array, splits: TreeNodes, leaves: Array, dot_error: float, tree: Tree) -> None:
    """With a `dot_error`, lay the quads out for the dot form; without, for direct differences."""
    d = points.shape[1]
    for node in leaves:
        first, count = splits.start[node], splits.stop[node] - splits.start[node]
        for feature in range(d):
            tree.low[node, feature], tree.high[node, feature] = math.inf, -math.inf
            tree.centre[node, feature] = 0
        for position in range(first, first + count):
            row = splits.order[position]
            for feature in range(d):
                value = points[row, feature]
                tree.low[node, feature] = min(tree.low[node, feature], value)
                tree.high[node, feature] = max(tree.high[node, feature], value)
                tree.centre[node, feature] += value / np.float32(count)
        tree.radius[node] = 0
        for member in range(-(-count // QUAD) * QUAD):
            slot = tree.first_quad[node] * QUAD + member
            tree.rows[slot] = row = splits.order[first + min(member, count - 1)]
            norm = 0.0
            for feature in range(d):
                value = points[row, feature]
                if dot_error:
                    value -= tree.centre[node, feature]
                    norm += np.float64(value) ** 2
                    value *= -2
                tree.quads[(slot // QUAD * d + feature) * QUAD + slot % QUAD] = value
            # The dot form errs by under 8g|r|², plus a share of the distance that the search allows for.
            tree.norms[slot] = norm * (1 - 8 * dot_error) if member < count else math.inf
            tree.margins[slot] = norm * 16 * dot_error
            tree.radius[node] = max(tree.radius[node], math.sqrt(norm) * (1 + dot_error))


@kernel
def _bound_branches(sizes: Array, branches: Array, tree: Tree) -> None:
    for node in branches:
        left, right = tree.child[node], tree.child[node] + 1
        share = sizes[right] / sizes[node]
        for feature in range(tree.low.shape[1]):
            tree.low[node, feature] = min(tree.low[left, feature], tree.low[right, feature])
            tree.high[node, feature] = max(tree.high[left, feature], tree.high[right, feature])
            tree.centre[node, feature] = (1 - share) * tree.centre[left, feature] + share * tree.centre[
                right, feature
            ]


def build_tree(points: Array, splits: TreeNodes, leaf_rows: int, dot_error: float) -> Tree:
    """Box the top of `splits`, down to the first nodes with at most `leaf_rows` rows."""
    d = points.shape[1]
    is_branch = (splits.child > 0) & (splits.stop - splits.start > leaf_rows)
    kept = np.concatenate([[0], (splits.child[is_branch, None] + [0, 1]).ravel()])
    is_branch = is_branch[kept]
    child = np.where(is_branch, np.searchsorted(kept, splits.child[kept]), 0)
    top = TreeNodes(splits.order, splits.start[kept], splits.stop[kept], child)

    first_quad = np.concatenate([[0], np.cumsum(np.where(is_branch, 0, -((top.start - top.stop) // QUAD)))])
    slots = first_quad[-1] * QUAD
    low, high, centre = np.empty((3, len(kept), d), points.dtype)
    radius, quads, norms, margins = (
        np.empty(size, points.dtype) for size in (len(kept), slots * d, slots, slots)
    )
    rows = np.empty(slots, np.int64)
    tree = Tree(
        child, first_quad, low, high, centre, radius, quads, norms, margins, rows, top.start, top.stop
    )
    leaves = np.flatnonzero(~is_branch)
    tasks = spans(len(leaves), 1 + _TASK_CELLS // (leaf_rows * d))
    parallel_map(lambda task: _fill_leaves(points, top, leaves[task[0] : task[1]], dot_error, tree), tasks)
    _bound_branches(top.stop - top.start, np.flatnonzero(is_branch)[::-1].copy(), tree)
    return tree
