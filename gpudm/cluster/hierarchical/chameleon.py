"""Chameleon."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, Self, get_args

import numpy as np
from scipy import sparse
from sklearn.base import ClusterMixin

from gpudm.backend import Array, to_host
from gpudm.cluster.hierarchical._merge_tree import MergeTree, check_cluster_count
from gpudm.core import Findings, Rows, register
from gpudm.core.parameters import Count, NonNegative, Positive
from gpudm.core.sharing import Need, shared
from gpudm.errors import InputError
from gpudm.kernels.components import components
from gpudm.kernels.distinct_rows import distinct_rows
from gpudm.neighbors._precomputed import nearest_in_tile
from gpudm.neighbors.graph import check_neighbor_count, graph_need, shared_graph
from gpudm.proximity import DistanceName
from gpudm.proximity.estimator import ProximityEstimator
from gpudm.proximity.space import Space

# Of the median edge. In much larger units all edges weigh alike, and closeness counts for nothing.
_AUTO_UNIT = 0.3


@register("chameleon")
@dataclass(eq=False, repr=False)
class Chameleon(ClusterMixin, ProximityEstimator):
    """Chameleon: cut the neighbour graph into parts, then merge by interconnectivity and closeness.

    Parameters
    ----------
    n_clusters : int, default=2
        The number of clusters at which merging stops.
    n_neighbors : int, default=10
        Edges join each row to this many, and weigh 1 / (1 + distance / distance_unit).
        Equal rows share one node.
    n_partitions : int, default=30
        The parts to merge from. Each should be much smaller than a cluster.
    alpha : float, default=2
        The power of relative closeness, against 1 for relative interconnectivity.
    distance_unit : 'auto' or float, default='auto'
        'auto' is 0.3 of the median distance to a neighbour, so that the table's units do not matter.
    scraps_first : bool, default=True
        Merge small, well-connected leftovers before large clusters, so that none takes up a cluster.
    metric : str, default='euclidean'
        Any distance of `gpudm.proximity`, or 'precomputed'.
    p : float, default=2
        The exponent of the Minkowski metrics.

    Attributes
    ----------
    labels_ : (n,) int32 array
        Each training row's cluster.
    partitions_ : (n,) int32 array
        Each row's part.
    tree_ : MergeTree
        The merges, which can be cut at another number of clusters or drawn.

    Notes
    -----
    There is no noise label. A small cluster that is barely denser than the noise around it can pass for a
    scrap; `scraps_first=False` gives the paper's order. Another order of rows may give other parts.

    References
    ----------
    .. [1] Karypis, Han, Kumar. "Chameleon: Hierarchical Clustering Using Dynamic Modeling." Computer, 1999.
    """

    task = "cluster"

    n_clusters: Count = 2
    _: KW_ONLY
    n_neighbors: Count = 10
    n_partitions: Count = 30
    alpha: NonNegative = 2.0
    distance_unit: Literal["auto"] | Positive = "auto"
    scraps_first: bool = True

    def check_parameters(self) -> None:
        super().check_parameters()
        if self.n_clusters > self.n_partitions:
            raise InputError(
                f"n_clusters is {self.n_clusters}, but there are only {self.n_partitions} parts to merge. "
                "Raise n_partitions to several times n_clusters."
            )

    def check_shape(self, n_rows: int, n_features: int) -> None:
        super().check_shape(n_rows, n_features)
        check_cluster_count(self.n_clusters, n_rows)
        check_neighbor_count(self.n_neighbors, n_rows)

    def needs(self) -> list[Need]:
        graph = self.metric, self.p, self.n_neighbors, self.distance_unit
        tree = Need("Chameleon tree", (*graph, self.n_partitions, self.alpha, self.scraps_first))
        if self.metric not in get_args(DistanceName):
            return [tree]
        return [tree, graph_need(self.n_neighbors, self.metric, self.p)]  # type: ignore[arg-type]

    def fit(self, X: Any, y: Any = None) -> Self:
        with self._fitting(X) as job:
            self.tree_, partitions = shared(self.needs()[0], job.rows, lambda _: self._build(job.rows))
            self.labels_ = job.answer(self.tree_.cut(self.n_clusters)[partitions])
            self.partitions_ = job.answer(partitions.astype(np.int32))
        return self

    def _build(self, rows: Rows) -> tuple[MergeTree, Array]:
        from gpudm.cluster.hierarchical._chameleon_merging import merge, part_of_nodes, partition

        space = self._space(rows)
        if self.metric in get_args(DistanceName):
            found = shared_graph(rows, self.n_neighbors, self.metric, self.p)  # type: ignore[arg-type]
            distances, indices, node_of_row = map(
                to_host, (found.distances, found.indices, found.node_of_row)
            )
        else:
            distances, indices, node_of_row = _neighbors_by_tiles(space, self.n_neighbors)
        n, k = indices.shape
        weights = self._weights(distances.ravel())
        directed = sparse.csr_array((weights, indices.ravel(), k * np.arange(n + 1)), (n, n))
        graph = directed.maximum(directed.T)
        parts = partition(graph, self.n_partitions)
        partitions = part_of_nodes(parts)[node_of_row]
        merges = merge(graph, parts, self.alpha, self.scraps_first)
        first, second = np.array(merges, np.int64).reshape(-1, 2).T
        if len(first) < len(parts) - 1:  # the graph falls apart: its nearest pieces merge first
            from gpudm.cluster.hierarchical._linkage import shortest_links

            pieces = np.unique(components(len(parts), first, second), return_inverse=True)[1]
            links = shortest_links(space, pieces[partitions])
            first, second = (
                np.append(first, partitions[links.first]),
                np.append(second, partitions[links.second]),
            )
        return MergeTree.of(first, second, np.arange(1.0, len(parts)), np.bincount(partitions)), partitions

    def _weights(self, distances: Array) -> Array:
        unit = self.distance_unit
        if unit == "auto":
            positive = distances[distances > 0]
            unit = _AUTO_UNIT * float(np.median(positive)) if len(positive) else 1.0
        return unit / (unit + distances)

    def findings(self) -> Findings:
        first_rows = np.unique(to_host(self.partitions_), return_index=True)[1]
        return {"merges": self.tree_.table(to_host(self.labels_)[first_rows], first_rows)}


def _neighbors_by_tiles(space: Space, k: int) -> tuple[Array, Array, Array]:
    """What a `NeighborGraph` holds, on the host, for any proximity."""
    xp = space.place.xp
    first_rows, node_of_row, _ = distinct_rows(xp.where(xp.isnan(space.points), -math.inf, space.points))
    nodes = space.subset(first_rows)
    k = min(k, nodes.n - 1)
    if not k:
        return np.empty((1, 0)), np.empty((1, 0), np.int64), to_host(node_of_row)
    lists = [nearest_in_tile(tile, k, start) for start, tile in nodes.tiles()]
    distances, indices = (to_host(xp.concat(part)) for part in zip(*lists, strict=True))
    return distances, indices, to_host(node_of_row)
