"""Break the ties of mutual reachability as scikit-learn does.

A row is equally far from every denser row within its core distance, so many trees are shortest, and the
choice decides the label of a row between two clusters. scikit-learn takes Prim's tree from row 0. Those
ties and any one shortest tree hold every edge that Prim can take, so his walk needs no other pair.
"""

import math

import numpy as np

from gpudm.backend import Array
from gpudm.kernels._numba.jit import kernel
from gpudm.neighbors.search import Neighbors
from gpudm.neighbors.spanning_tree import Edges

_TAKEN = -1.0


@kernel
def _adjacency(
    tree: Edges, lists: Neighbors, cores: Array, starts: Array, others: Array, lengths: Array
) -> None:
    """With no room in `others`, count each node's edges. Given the counts' running sum, list them."""
    for node in range(len(cores)):
        for rank in range(-1 if node else 0, lists.indices.shape[1]):
            if rank < 0:
                one, other, length = tree.first[node - 1], tree.second[node - 1], tree.length[node - 1]
            else:
                one, other, length = node, lists.indices[node, rank], cores[node]
                if lists.distances[node, rank] > length:
                    break
                if cores[other] > length:
                    continue
            if len(others):
                starts[one] -= 1
                starts[other] -= 1
                others[starts[one]], lengths[starts[one]] = other, length
                others[starts[other]], lengths[starts[other]] = one, length
            else:
                starts[one] += 1
                starts[other] += 1


@kernel
def _walk(
    starts: Array, others: Array, lengths: Array, state: tuple[Array, Array, Array], found: Edges
) -> None:
    """`heap` is a tournament of the waiting nodes' reach, whose leaves are its second half."""
    reach, source, heap = state
    leaves, node = len(heap) // 2, np.int64(0)
    for step in range(len(found.length)):
        reach[node], at = _TAKEN, leaves + node
        heap[at] = math.inf
        while at > 1:
            heap[at >> 1] = min(heap[at], heap[at ^ 1])
            at >>= 1
        for edge in range(starts[node], starts[node + 1]):
            other, length = others[edge], lengths[edge]
            if length < reach[other]:
                reach[other], source[other], at = length, node, leaves + other
                while at and length < heap[at]:
                    heap[at] = length
                    at >>= 1
        at = np.int64(1)
        while at < leaves:  # ties go to the lower index
            at = 2 * at + (heap[2 * at + 1] < heap[2 * at])
        node = at - leaves
        found.first[step], found.second[step], found.length[step] = source[node], node, reach[node]


def in_prim_order(tree: Edges, lists: Neighbors, cores: Array) -> Edges:
    """A tree as short as `tree`, in the order that Prim's walk finds it. `second` is each step's new node."""
    n = len(cores)
    starts = np.zeros(n + 1, np.int64)
    _adjacency(tree, lists, cores, starts, np.empty(0, np.int64), np.empty(0))
    starts = np.cumsum(starts)
    others, lengths = np.empty(starts[-1], np.int64), np.empty(starts[-1])
    _adjacency(tree, lists, cores, starts, others, lengths)
    state = np.full(n, math.inf), np.empty(n, np.int64), np.full(2 << n.bit_length(), math.inf)
    found = Edges(*map(np.empty_like, tree))
    _walk(starts, others, lengths, state, found)
    return found
