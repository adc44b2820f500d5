"""Cutting a grown tree back: by cost and complexity, as CART does, or to a number of leaves."""

import heapq

import numpy as np

from gpudm.backend import Array
from gpudm.classify.trees._arrays import LEAF, NODE_FIELDS, Trees, single_tree
from gpudm.classify.trees._inspection import impurity_falls, weighted_impurities
from gpudm.core.labels import members_of


def cheapest_subtree(trees: Trees, leaf_costs: Array, slack: float = 0.0) -> Trees:
    """Make a leaf of every node whose subtree costs no less, and drop what hung from it."""
    parents, depths = trees.parents(), trees.depths()
    levels = members_of(depths)
    below, splits = np.where(trees.kind == LEAF, np.inf, 0.0), np.zeros(trees.n_nodes, bool)
    for level in reversed(levels):
        splits[level] = below[level] < leaf_costs[level] - slack
        if level[0]:
            np.add.at(below, parents[level], np.where(splits[level], below[level], leaf_costs[level]))
    kept = depths == 0
    for level in levels[1:]:
        kept[level] = kept[parents[level]] & splits[parents[level]]
    return _subtree(trees, splits & kept)


def _subtree(trees: Trees, splits: Array) -> Trees:
    """The tree in which only these nodes split. Their parents must be among them."""
    kept = np.r_[True, splits[trees.parents()[1:]]]
    values = kept[trees.value_nodes()]
    fields = {name: getattr(trees, name)[kept] for name in NODE_FIELDS} | {
        "kind": np.where(splits, trees.kind, LEAF)[kept],
        "child": (np.cumsum(kept) - 1)[trees.child[kept]],
        "value_start": np.cumsum(np.r_[0, np.diff(trees.value_start)[kept]]),
        "value_output": trees.value_output[values],
        "value": trees.value[values],
    }
    return single_tree(trees.n_levels, trees.n_outputs, words=trees.words, **fields)


def pruned_by_cost(trees: Trees, is_entropy: bool, alpha: float) -> Trees:
    return cheapest_subtree(trees, weighted_impurities(trees, is_entropy) / trees.weight[0] + alpha)


def best_first(trees: Trees, is_entropy: bool, n_leaves: int) -> Trees:
    """The binary tree that always splitting the most rewarding leaf would have grown."""
    falls, splits = impurity_falls(trees, is_entropy), np.zeros(trees.n_nodes, bool)
    frontier = [(0.0, 0)] if trees.kind[0] != LEAF else []
    for _ in range(n_leaves - 1):
        if not frontier:
            break
        splits[node := heapq.heappop(frontier)[1]] = True
        for child in (first := int(trees.child[node]), first + 1):
            if trees.kind[child] != LEAF:
                heapq.heappush(frontier, (-falls[child], child))
    return _subtree(trees, splits)
