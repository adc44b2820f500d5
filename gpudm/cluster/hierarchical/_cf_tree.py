"""BIRCH's tree of clustering features, in flat arrays.

A feature is kept as count, mean and squared deviation. That is the paper's (N, LS, SS) in other terms,
in which a radius is no difference of two large numbers.
"""

from typing import NamedTuple

import numpy as np

from gpudm.backend import Array
from gpudm.backend.threads import spans
from gpudm.cluster.hierarchical._scans import first_least, read_column, room_for, squares_to
from gpudm.kernels._numba.jit import inline, kernel
from gpudm.kernels._numba.panels import read_only

_ROOT, _USED = range(2)
_NONE = -1
_CELLS_PER_CALL = 1 << 20


class FeatureTree(NamedTuple):
    """Node 0 is the first leaf."""

    header: Array
    means: Array  # (nodes, d, room)
    counts: Array  # (nodes, room)
    deviations: Array  # (nodes, room), in leaves
    below: Array  # (nodes, room): each entry's node; none in leaves
    filled: Array  # (nodes,)
    next_leaf: Array  # (nodes,)

    @classmethod
    def empty(cls, d: int, capacity: int) -> "FeatureTree":
        room = room_for(capacity + 1)
        entries = np.zeros((1, d, room)), np.zeros((1, room)), np.zeros((1, room)), np.full((1, room), _NONE)
        return cls(np.array([0, 1]), *entries, np.zeros(1, np.int64), np.full(1, _NONE))

    def _resized(self, n_nodes: int) -> "FeatureTree":
        parts, used = (
            [np.zeros((n_nodes, *part.shape[1:]), part.dtype) for part in self[1:]],
            self.header[_USED],
        )
        for new, old in zip(parts, self[1:], strict=True):
            new[:used] = old[:used]
        return FeatureTree(self.header.copy(), *parts)

    def with_rows(self, rows: Array, threshold: float, branching: int, leaf_size: int) -> "FeatureTree":
        """A new tree that has also taken in these float64 rows."""
        tree = self._resized(len(self.filled) + 8)
        for start, stop in spans(len(rows), 1 + _CELLS_PER_CALL // rows.shape[1]):
            while (
                start := _insert(tree, read_only(rows), start, stop, threshold, branching, leaf_size)
            ) < stop:
                tree = tree._resized(2 * len(tree.filled))
        return FeatureTree(tree.header, *(part[: tree.header[_USED]] for part in tree[1:]))

    def subclusters(self) -> tuple[Array, Array]:
        """The leaves' means and counts, from left to right."""
        leaves, following = [0], self.next_leaf.tolist()
        while following[leaves[-1]] != _NONE:
            leaves.append(following[leaves[-1]])
        which, entries = np.nonzero(np.arange(self.counts.shape[1]) < self.filled[leaves, None])
        nodes = np.array(leaves)[which]
        return self.means[nodes, :, entries], self.counts[nodes, entries].astype(np.int64)


@inline
def _append(tree: FeatureTree, node: int, mean: Array, count: float, deviation: float, below: int) -> None:
    entry = tree.filled[node]
    for feature in range(len(mean)):
        tree.means[node, feature, entry] = mean[feature]
    tree.counts[node, entry], tree.deviations[node, entry], tree.below[node, entry] = count, deviation, below
    tree.filled[node] += 1


@inline
def _absorb(tree: FeatureTree, node: int, entry: int, mean: Array, count: float) -> None:
    tree.counts[node, entry] += count
    share = count / tree.counts[node, entry]
    for feature in range(len(mean)):
        held = tree.means[node, feature, entry]
        tree.means[node, feature, entry] = (
            mean[feature] if share == 1 else held + (mean[feature] - held) * share
        )


@inline
def _split(tree: FeatureTree, node: int, sibling: int, point: Array, squares: Array) -> None:
    """Share the node's entries with a new sibling, by the nearer of the two farthest apart."""
    count, seeds, widest = tree.filled[node], (0, 0), 0.0
    for entry in range(count):
        read_column(tree.means[node], entry, point)
        squares_to(tree.means[node], entry, point, squares[0])
        for other in range(entry):
            if squares[0, other] > widest or (squares[0, other] == widest and other < seeds[0]):
                seeds, widest = (other, entry), squares[0, other]
    for side in range(2):
        read_column(tree.means[node], seeds[side], point)
        squares_to(tree.means[node], count, point, squares[side])
    tree.filled[node] = 0
    for entry in range(count):
        read_column(tree.means[node], entry, point)
        home = node if squares[0, entry] < squares[1, entry] or entry == seeds[0] else sibling
        _append(
            tree, home, point, tree.counts[node, entry], tree.deviations[node, entry], tree.below[node, entry]
        )
    tree.next_leaf[sibling], tree.next_leaf[node] = tree.next_leaf[node], sibling


@inline
def _summarise(tree: FeatureTree, parent: int, entry: int, node: int, point: Array) -> None:
    tree.counts[parent, entry], tree.below[parent, entry] = 0, node
    tree.filled[parent] = max(tree.filled[parent], entry + 1)
    for member in range(tree.filled[node]):
        read_column(tree.means[node], member, point)
        _absorb(tree, parent, entry, point, tree.counts[node, member])


@kernel
def _insert(
    tree: FeatureTree, rows: Array, start: int, stop: int, threshold: float, branching: int, leaf_size: int
) -> int:
    """Returns the first row not taken in: `stop`, unless the nodes ran out."""
    header, point, squares = tree.header, np.empty(rows.shape[1]), np.empty((2, tree.counts.shape[1]))
    path = np.empty((len(tree.filled), 2), np.int64)
    for at in range(start, stop):
        row, node, depth, entry = rows[at], header[_ROOT], 0, 0
        while True:
            squares_to(tree.means[node], tree.filled[node], row, squares[0])
            entry = first_least(squares[0], tree.filled[node])
            if tree.below[node, entry] == _NONE:
                break
            path[depth, 0], path[depth, 1] = node, entry
            node, depth = tree.below[node, entry], depth + 1
        if header[_USED] + depth + 2 > len(tree.filled):
            return at
        for level in range(depth):
            _absorb(tree, path[level, 0], path[level, 1], row, 1.0)
        count = tree.counts[node, entry]
        deviation = tree.deviations[node, entry] + squares[0, entry] * count / (count + 1)
        if count and deviation <= threshold * threshold * (count + 1):
            tree.deviations[node, entry] = deviation
            _absorb(tree, node, entry, row, 1.0)
            continue
        _append(tree, node, row, 1.0, 0.0, _NONE)
        capacity = leaf_size
        while tree.filled[node] > capacity:
            sibling = header[_USED]
            header[_USED] += 1 if depth else 2
            if depth:
                depth -= 1
                parent, entry = path[depth, 0], path[depth, 1]
            else:
                header[_ROOT], parent, entry = sibling + 1, sibling + 1, 0
            _split(tree, node, sibling, point, squares)
            _summarise(tree, parent, entry, node, point)
            _summarise(tree, parent, tree.filled[parent], sibling, point)
            node, capacity = parent, branching
    return stop
