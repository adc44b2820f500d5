"""The merge tree that every hierarchical method builds, and its cuts."""

import warnings
from typing import NamedTuple

import numpy as np

from gpudm.backend import Array
from gpudm.core import saved
from gpudm.errors import GpudmWarning, InputError

_REPORTED_MERGES = 500


@saved("merge_tree")
class MergeTree(NamedTuple):
    """Host arrays, numbered as SciPy does: the leaves first, then one node for each merge, in order."""

    children: Array  # (merges, 2)
    heights: Array  # (merges,)
    sizes: Array  # by node: its rows
    first_leaf: Array  # by node: its lowest leaf

    @classmethod
    def of(cls, first: Array, second: Array, heights: Array, leaf_sizes: Array | None = None) -> "MergeTree":
        """From merges in order, each given by any one leaf of either side."""
        from gpudm.cluster.hierarchical._merge_numbering import number_merges

        n = len(heights) + 1
        tree = cls(
            np.empty((n - 1, 2), np.int64), heights, np.ones(2 * n - 1, np.int64), np.arange(2 * n - 1)
        )
        if leaf_sizes is not None:
            tree.sizes[:n] = leaf_sizes
        sides = (np.require(side, np.int64, ["C", "W"]) for side in (first, second))
        number_merges(*sides, tree.children, tree.sizes, tree.first_leaf)
        return tree

    @classmethod
    def with_duplicates(
        cls, first: Array, second: Array, heights: Array, first_rows: Array, node_of_row: Array
    ) -> "MergeTree":
        """From merges of distinct rows. Each row's duplicates join it first, at height 0."""
        originals = first_rows[node_of_row]
        duplicates = np.flatnonzero(originals != np.arange(len(originals)))
        return cls.of(
            np.concatenate([originals[duplicates], first_rows[first]]),
            np.concatenate([duplicates, first_rows[second]]),
            np.concatenate([np.zeros(len(duplicates)), heights]),
        )

    @property
    def n_leaves(self) -> int:
        return len(self.heights) + 1

    def linkage(self) -> Array:
        """SciPy's linkage matrix, whose last column counts rows."""
        return np.column_stack([self.children, self.heights, self.sizes[self.n_leaves :]])

    def merges_up_to(self, height: float) -> int:
        """How many merges come before the first above `height`."""
        return int(np.argmax(np.append(self.heights > height, True)))

    def cut(self, n_clusters: int | None, height: float | None = None) -> Array:
        """Each leaf's int32 cluster, numbered by first appearance. Leaves at distance 0 stay together."""
        from gpudm.cluster.hierarchical._merge_numbering import number_clusters

        n = self.n_leaves
        if height is None:
            assert n_clusters is not None
            count = max(n - n_clusters, self.merges_up_to(0))
            if n - count < n_clusters:
                message = (
                    f"Only {n - count} of {n_clusters} clusters exist, as there are no more distinct rows."
                )
                warnings.warn(f"{message} Lower n_clusters.", GpudmWarning, stacklevel=3)
        else:
            count = self.merges_up_to(height)
        labels = np.empty(n, np.int32)
        number_clusters(self.children[:count], self.first_leaf, labels)
        return labels

    def table(self, leaf_labels: Array, leaf_rows: Array | None = None) -> dict[str, Array]:
        """The top of the tree, a line for each node: the "merges" finding. `leaf_labels` are a cut's."""
        n = self.n_leaves
        nodes = np.append(np.sort(self.children[-_REPORTED_MERGES:], axis=None), 2 * n - 2)[::-1]
        merge = np.where(nodes < n, -1, nodes - n)  # the last line, added below, is a leaf's
        children = np.vstack([self.children, [-1, -1]])[merge]
        leaves = self.first_leaf[nodes]
        is_split = nodes > 2 * n - 2 - int(leaf_labels.max())
        return {
            "node": nodes,
            "left": children[:, 0],
            "right": children[:, 1],
            "height": np.append(self.heights, 0.0)[merge],
            "size": self.sizes[nodes],
            "cluster": np.where(is_split, -1, leaf_labels[leaves]),
            "row": leaves if leaf_rows is None else leaf_rows[leaves],
        }


def check_cluster_count(n_clusters: int, n_rows: int) -> None:
    if n_clusters > n_rows:
        raise InputError(
            f"n_clusters is {n_clusters}, but there are only {n_rows} rows (n_samples={n_rows}). "
            f"Set n_clusters to at most {n_rows}."
        )
