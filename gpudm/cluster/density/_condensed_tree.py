"""HDBSCAN's condensed tree, and the choice of clusters in it. A density is 1 / mutual reachability."""

import math
from typing import NamedTuple

import numpy as np

from gpudm.backend import Array
from gpudm.cluster.density._mutual_reachability import ReachabilityTree
from gpudm.kernels._numba.jit import kernel
from gpudm.kernels._numba.union_find import find


class CondensedTree(NamedTuple):
    """Cluster 0 holds all rows. The others come in pairs of siblings, after their parent."""

    parent: Array  # by cluster
    birth: Array  # by cluster: the density at which it splits from its sibling
    size: Array  # by cluster: its rows
    last_cluster: Array  # by node
    density: Array  # by node: where it leaves that cluster

    @property
    def peak(self) -> Array:
        """By cluster, the density at which it splits or ends."""
        peak = np.zeros(len(self.parent))
        np.maximum.at(peak, self.last_cluster, self.density)
        peak[self.parent[1:]] = self.birth[1:]
        return peak


@kernel
def _merge(first: Array, second: Array, children: Array, sizes: Array, sets: Array, top: Array) -> None:
    """Single linkage, with each edge's first end in the first child."""
    n = len(sets)
    for merge in range(n - 1):
        one, other = find(sets, first[merge]), find(sets, second[merge])
        children[merge, 0], children[merge, 1] = top[one], top[other]
        sizes[n + merge] = sizes[top[one]] + sizes[top[other]]
        sets[max(one, other)], top[min(one, other)] = min(one, other), n + merge


@kernel
def _descend(
    children: Array, sizes: Array, levels: Array, least: int, queue: Array, tree: CondensedTree
) -> int:
    """Fill the tree breadth first, as scikit-learn numbers it; returns how many clusters there are.

    Here `last_cluster` and `density` have a place for each merge too. A density is -1 until its rows leave.
    """
    n, count, length = len(children) + 1, np.int64(1), np.int64(1)
    for at in range(len(queue)):
        node = queue[at]
        cluster, left_at = tree.last_cluster[node], tree.density[node]
        if node < n:
            tree.density[node] = levels[node] if left_at < 0 else left_at
            continue
        pair = left, right = children[node - n, 0], children[node - n, 1]
        # Duplicates of one row are no cluster if they part as soon as they stand alone.
        lasts = (
            sizes[left] >= least and (left >= n or levels[left] > levels[node]),
            sizes[right] >= least and (right >= n or levels[right] > levels[node]),
        )
        for side in range(2):
            child = pair[side]
            tree.last_cluster[child], tree.density[child] = cluster, left_at
            if left_at < 0 and (not lasts[side] or levels[node] == math.inf):
                tree.density[child] = levels[node]
            elif left_at < 0 and lasts[1 - side]:
                tree.parent[count], tree.birth[count], tree.size[count] = cluster, levels[node], sizes[child]
                tree.last_cluster[child] = count
                count += 1
            queue[length] = child
            length += 1
    return int(count)


def densities(distances: Array) -> Array:
    with np.errstate(divide="ignore", over="ignore"):
        return 1 / distances


def condense(tree: ReachabilityTree, min_cluster_size: int) -> CondensedTree:
    n, rows = len(tree.multiplicity), len(tree.node_of_row)
    children, sizes = np.empty((n - 1, 2), np.int64), np.resize(tree.multiplicity, 2 * n - 1)
    _merge(tree.edges.first, tree.edges.second, children, sizes, np.arange(n), np.arange(n))
    levels, room = (
        densities(np.concatenate([tree.cores, tree.edges.length])),
        2 * (rows // min_cluster_size) + 1,
    )
    found = CondensedTree(
        np.zeros(room, np.int64),
        np.zeros(room),
        np.full(room, rows),
        np.zeros_like(sizes),
        np.full(2 * n - 1, -1.0),
    )
    count = _descend(children, sizes, levels, min_cluster_size, np.full(2 * n - 1, 2 * n - 2), found)
    return CondensedTree(*(part[:count] for part in found[:3]), *(part[:n] for part in found[3:]))


def by_excess_of_mass(tree: CondensedTree, multiplicity: Array, max_size: float, with_root: bool) -> Array:
    """A mask of the clusters that are at least as stable as the best of their descendants together."""
    parents, count = tree.parent[1:], len(tree.parent)
    stability = np.bincount(
        tree.last_cluster, (tree.density - tree.birth[tree.last_cluster]) * multiplicity, count
    )
    stability += np.bincount(parents, (tree.birth[1:] - tree.birth[parents]) * tree.size[1:], count)
    stability[tree.size > max_size] = -math.inf
    own, parent, below = stability.tolist(), tree.parent.tolist(), [0.0] * count
    for cluster in range(count - 1, 0, -1):
        below[parent[cluster]] += max(own[cluster], below[cluster])
    wins = stability >= below
    wins[0] &= with_root
    return wins


def leaves(tree: CondensedTree) -> Array:
    """A mask of the clusters that never split, other than the root."""
    return np.bincount(tree.parent, minlength=len(tree.parent)) == 0


def outermost(tree: CondensedTree, marked: Array) -> Array:
    """For each cluster, the highest marked one among it and its ancestors, or -1."""
    owner = np.where(marked, np.arange(len(marked)), -1).tolist()
    for cluster, parent in enumerate(tree.parent.tolist()):
        if owner[parent] >= 0:
            owner[cluster] = owner[parent]
    return np.array(owner)


def coarsened(tree: CondensedTree, owner: Array, epsilon: float, with_root: bool) -> Array:
    """Owners after each that was born within `epsilon` gives way to its first ancestor born beyond it."""
    marked, distance = np.zeros(len(owner), bool), densities(tree.birth)
    for cluster in np.unique(owner[owner >= 0]):
        if distance[cluster] < epsilon:
            while (with_root or tree.parent[cluster]) and distance[cluster] <= epsilon:
                cluster = tree.parent[cluster]
        marked[cluster] = True
    return outermost(tree, marked)
