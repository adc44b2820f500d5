"""Number a list of merges as the nodes of a tree, and the clusters that some of them leave."""

import numpy as np

from gpudm.backend import Array
from gpudm.kernels._numba.jit import kernel
from gpudm.kernels._numba.union_find import find


@kernel
def number_merges(first: Array, second: Array, children: Array, sizes: Array, first_leaf: Array) -> None:
    n = len(first) + 1
    parent, node = np.arange(n), np.arange(n)
    for merge in range(n - 1):
        one, other = find(parent, first[merge]), find(parent, second[merge])
        root = min(one, other)
        children[merge, 0], children[merge, 1] = min(node[one], node[other]), max(node[one], node[other])
        sizes[n + merge], first_leaf[n + merge] = sizes[node[one]] + sizes[node[other]], root
        parent[max(one, other)], node[root] = root, n + merge


@kernel
def number_clusters(children: Array, first_leaf: Array, labels: Array) -> None:
    for leaf in range(len(labels)):
        labels[leaf] = leaf
    for merge in range(len(children)):
        one, other = first_leaf[children[merge, 0]], first_leaf[children[merge, 1]]
        labels[max(one, other)] = min(one, other)
    count = 0
    for leaf in range(len(labels)):  # each points to itself or to a lower leaf, which has its number by now
        lower = labels[leaf]
        labels[leaf] = count if lower == leaf else labels[lower]
        count += lower == leaf
