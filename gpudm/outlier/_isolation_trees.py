"""Isolation trees, all grown together, one depth at a time."""

import math

import numpy as np

from gpudm.backend import Array
from gpudm.classify.trees._arrays import LEAF, THRESHOLD, Trees

_BLIND_DRAWS = 3  # of a column, before all of a node's columns are looked at


def expected_path(sizes: Array) -> Array:
    """The mean depth of a failed search in a binary tree of each size."""
    harmonic = np.log(np.maximum(sizes - 1, 1)) + np.euler_gamma
    return np.where(sizes > 2, 2 * harmonic - 2 * (sizes - 1) / sizes, sizes - 1.0)


def depth_limit(n_rows: float) -> int:
    return math.ceil(math.log2(n_rows))


def grow(table: Array, samples: Array, rng: np.random.Generator) -> Trees:
    """A tree on each row of `samples`, which number rows of `table`. A node's value is its path length."""
    (n_trees, n_drawn), levels, n_nodes = samples.shape, [], 0
    rows, sizes = samples.ravel(), np.full(n_trees, n_drawn)  # the rows stand node by node
    for depth in range(depth_limit(n_drawn) + 1):
        own, n_nodes = np.arange(n_nodes, n_nodes + len(sizes)), n_nodes + len(sizes)
        column, threshold = np.zeros(len(sizes), np.intp), np.full(len(sizes), np.inf)
        levels.append((column, threshold, own, sizes, depth + expected_path(sizes)))
        if depth == depth_limit(n_drawn):
            break
        _draw_cuts(table, rows, sizes, column, threshold, rng)
        splits = threshold < np.inf
        own[splits] = n_nodes + 2 * np.arange(np.count_nonzero(splits))
        if not splits.any():
            break
        rows, sizes = rows[np.repeat(splits, sizes)], sizes[splits]
        goes_right = _cells(table, rows, column[splits], sizes) > np.repeat(threshold[splits], sizes)
        children = np.repeat(2 * np.arange(len(sizes)), sizes) + goes_right
        rows, sizes = rows[np.argsort(children, stable=True)], np.bincount(children)
    column, threshold, child, sizes, paths = map(np.concatenate, zip(*levels, strict=True))
    splits = threshold < np.inf
    return Trees(
        kind=np.where(splits, THRESHOLD, LEAF).astype(np.int8),
        column=(column * splits).astype(np.uint32),
        operand=threshold,
        child=child.astype(np.uint32),
        branches=2 * splits.astype(np.int32),
        missing=np.zeros(n_nodes, np.int32),
        weight=sizes.astype(np.float64),
        value_start=np.arange(n_nodes + 1),
        value_output=np.zeros(n_nodes, np.uint32),
        value=paths / (n_trees * expected_path(np.array(n_drawn))),
        words=np.zeros(0, np.int64),
        roots=np.arange(n_trees),
        n_levels=np.zeros(table.shape[1], np.int64),
        n_outputs=1,
        branching=THRESHOLD,
    )


def _cells(table: Array, rows: Array, column: Array, sizes: Array) -> Array:
    """Each row's value in its node's column."""
    return table.take(rows * table.shape[1] + np.repeat(column, sizes))


def _draw_cuts(
    table: Array, rows: Array, sizes: Array, column: Array, threshold: Array, rng: np.random.Generator
) -> None:
    """Fill in a uniform cut of a random column among those that vary, for each node that has one."""
    nodes, is_open = np.arange(len(sizes)), sizes > 1
    for attempt in range(_BLIND_DRAWS + 1):
        if not is_open.any():
            return
        nodes, rows, sizes = nodes[is_open], rows[np.repeat(is_open, sizes)], sizes[is_open]
        starts = np.cumsum(sizes) - sizes
        if attempt < _BLIND_DRAWS:
            drawn = rng.integers(table.shape[1], size=len(nodes))
        else:
            varies = np.logical_or.reduceat(table[rows] != table[np.repeat(rows[starts], sizes)], starts)
            drawn = np.argmax(varies * (1 + rng.random(varies.shape)), axis=1)
        cells = _cells(table, rows, drawn, sizes)
        low, high = (end.reduceat(cells, starts).astype(np.float64) for end in (np.minimum, np.maximum))
        cuts, is_open = low + (high - low) * rng.random(len(nodes)), low == high
        column[nodes], threshold[nodes] = drawn, np.where(is_open, np.inf, np.where(cuts < high, cuts, low))
