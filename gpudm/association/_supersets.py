"""The count of each itemset's commonest superset, from a tree of all frequent itemsets."""

import numpy as np

from gpudm.association._prefix_tree import ItemsetTree
from gpudm.association._splitting import child
from gpudm.backend import Array
from gpudm.kernels._numba.jit import kernel


@kernel
def _raise_subsets(
    parent: Array, item: Array, count: Array, first: Array, tail: Array, largest: Array
) -> None:
    for node in range(1, len(parent)):
        dropped, n_after = node, 0
        while dropped:
            subset = np.int64(parent[dropped])
            for at in range(n_after - 1, -1, -1):
                subset = child(subset, tail[at], item, first)
            largest[subset] = max(largest[subset], count[node])
            tail[n_after] = item[dropped]
            dropped, n_after = parent[dropped], n_after + 1


def with_superset_counts(tree: ItemsetTree) -> ItemsetTree:
    tail, largest = np.empty(tree.length[-1], np.int64), np.zeros_like(tree.count)
    _raise_subsets(tree.parent, tree.item, tree.count, tree.first_children(), tail, largest)
    return tree._replace(superset_count=largest)
