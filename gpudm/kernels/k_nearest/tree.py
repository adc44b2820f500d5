"""Order rows into compact tiles, and box them in a tree so that far ones can be skipped."""

import math
from typing import NamedTuple

import numpy as np

from gpudm.backend import Array
from gpudm.backend.threads import parallel_map, spans
from gpudm.kernels.jit import inline, kernel
from gpudm.kernels.panels import QUAD

_SAMPLE_ROWS = 48
_TASK_CELLS = 1 << 18


class Splits(NamedTuple):
    """Node i holds order[start[i] : stop[i]]. Its children are child[i] and the next; 0 marks a leaf."""

    order: Array
    start: Array
    stop: Array
    child: Array


class Tree(NamedTuple):
    child: Array
    first_quad: Array  # a leaf's quads are first_quad[i] up to first_quad[i + 1]
    low: Array  # (nodes, d) boxes
    high: Array
    centre: Array  # (nodes, d); a leaf's Euclidean quads are relative to it
    quads: Array
    norms: Array  # by slot: what a score starts from; infinite for padding
    margins: Array  # by slot: what turns a score's lower bound into its upper bound
    rows: Array  # by slot: the row's index


@inline
def _widest_column(
    points: Array, order: Array, start: int, stop: int, step: int, moments: Array
) -> tuple[int, float]:
    """The column of most variance over every `step`-th row, and its mean; -1 if those rows are equal."""
    d = points.shape[1]
    anchor = np.uint64(order[start])
    for feature in range(d):
        moments[0, feature] = moments[1, feature] = 0.0
    count = 0
    for position in range(start, stop, step):
        row = np.uint64(order[position])
        count += 1
        for feature in range(d):
            offset = np.float64(points[row, feature] - points[anchor, feature])
            moments[0, feature] += offset
            moments[1, feature] += offset * offset
    column, widest = -1, 0.0
    for feature in range(d):
        variance = moments[1, feature] - moments[0, feature] ** 2 / count
        if variance > widest:
            column, widest = feature, variance
    return column, points[anchor, column] + moments[0, column] / count


@kernel
def _split(points: Array, leaf_rows: int, splits: Splits) -> int:
    """Cut nodes at the mean of their widest column, which parts the two values of a flag cleanly."""
    order, start, stop, child = splits
    moments = np.empty((2, points.shape[1]))
    start[0], stop[0] = 0, len(order)
    node, count = 0, 1
    while node < count:
        first, last = start[node], stop[node]
        child[node] = 0
        if last - first > leaf_rows:
            column, mean = _widest_column(
                points, order, first, last, 1 + (last - first) // _SAMPLE_ROWS, moments
            )
            if column < 0:
                column, mean = _widest_column(points, order, first, last, np.int64(1), moments)
            middle = first
            for position in range(first, last if column >= 0 else first):
                row = order[np.uint64(position)]
                order[np.uint64(position)] = order[np.uint64(middle)]
                order[np.uint64(middle)] = row
                middle += points[np.uint64(row), np.uint64(column)] <= mean
            if not first < middle < last:
                middle = (first + last) // 2
            # No sliver may be cut off: it would make a leaf too small to repay its box.
            middle = min(max(middle, first + QUAD), last - QUAD)
            child[node] = count
            start[count], stop[count], start[count + 1], stop[count + 1] = first, middle, middle, last
            count += 2
        node += 1
    return count


def split_rows(points: Array, leaf_rows: int) -> Splits:
    n = len(points)
    splits = Splits(np.arange(n), *np.empty((3, 2 * (n // QUAD) + 1), np.int64))
    count = _split(points, leaf_rows, splits)
    return Splits(splits.order, splits.start[:count], splits.stop[:count], splits.child[:count])


@kernel
def _fill_leaves(points: Array, splits: Splits, leaves: Array, dot_error: float, tree: Tree) -> None:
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


@kernel
def _box_branches(child: Array, branches: Array, low: Array, high: Array) -> None:
    for node in branches:
        for feature in range(low.shape[1]):
            low[node, feature] = min(low[child[node], feature], low[child[node] + 1, feature])
            high[node, feature] = max(high[child[node], feature], high[child[node] + 1, feature])


def build_tree(points: Array, splits: Splits, leaf_rows: int, dot_error: float) -> Tree:
    """Box the top of `splits`, down to the first nodes with at most `leaf_rows` rows."""
    d = points.shape[1]
    is_branch = (splits.child > 0) & (splits.stop - splits.start > leaf_rows)
    kept = np.concatenate([[0], (splits.child[is_branch, None] + [0, 1]).ravel()])
    is_branch = is_branch[kept]
    child = np.where(is_branch, np.searchsorted(kept, splits.child[kept]), 0)
    top = Splits(splits.order, splits.start[kept], splits.stop[kept], child)

    first_quad = np.concatenate([[0], np.cumsum(np.where(is_branch, 0, -((top.start - top.stop) // QUAD)))])
    slots = first_quad[-1] * QUAD
    low, high, centre = np.empty((3, len(kept), d), points.dtype)
    quads, norms, margins = (np.empty(size, points.dtype) for size in (slots * d, slots, slots))
    tree = Tree(child, first_quad, low, high, centre, quads, norms, margins, np.empty(slots, np.int64))
    leaves = np.flatnonzero(~is_branch)
    tasks = spans(len(leaves), 1 + _TASK_CELLS // (leaf_rows * d))
    parallel_map(lambda task: _fill_leaves(points, top, leaves[task[0] : task[1]], dot_error, tree), tasks)
    _box_branches(child, np.flatnonzero(is_branch)[::-1].copy(), low, high)
    return tree
