"""Number a list of merges as the nodes of a tree."""

import numpy as np

from gpudm.backend import Array
from gpudm.kernels.jit import kernel
from gpudm.kernels.union_find import find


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
