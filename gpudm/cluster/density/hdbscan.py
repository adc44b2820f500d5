"""HDBSCAN."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, get_args

import numpy as np
from annotated_types import Ge, Gt, Le
from sklearn.base import ClusterMixin

from gpudm.backend import Array, placement_of
from gpudm.backend.ops import gather
from gpudm.core import Rows, register, saved
from gpudm.core.labels import NOISE
from gpudm.core.parameters import Count, NonNegative, Share
from gpudm.core.sharing import Need, shared
from gpudm.errors import InputError
from gpudm.neighbors.graph import graph_need, shared_graph
from gpudm.proximity import DistanceName, ProximityEstimator, ReferenceRows

if TYPE_CHECKING:
    from gpudm.cluster.density._mutual_reachability import ReachabilityTree

# A share of a large table would be too many neighbours to list, and smooth the density for no gain.
_SAMPLES_BESIDE_A_SHARE = 10


@register("hdbscan")
@saved(
    nodes="_nodes",
    copies="_multiplicity",
    core_distances="_cores",
    node_labels="_labels",
    densities="_densities",
    lowest_densities="_lowest",
    highest_densities="_highest",
    samples="_n_samples",
    joins_noise="_joins_noise",
)
@dataclass(eq=False, repr=False)
class HDBSCAN(ClusterMixin, ProximityEstimator):
    """Clusters of any shape and of differing densities, in a number that the data decide.

    Parameters
    ----------
    min_cluster_size : int or float, default=5
        The fewest rows in a cluster; a float is a share of all rows.
    min_samples : int, optional
        A row's core distance reaches this many rows, itself included. More leave more rows as noise. By
        default `min_cluster_size`, or 10 where that is a share. Memory grows as rows times `min_samples`.
    cluster_selection_method : {'eom', 'leaf'}, default='eom'
        'eom' takes the clusters with the greatest excess of mass; 'leaf' takes the finest.
    cluster_selection_epsilon : float, default=0
        Clusters that part at less than this distance stay together.
    max_cluster_size : int or float, optional
        'eom' takes no larger cluster; a float is a share of all rows.
    allow_single_cluster : bool, default=False
        Whether the answer may be one cluster.
    noise : {'keep', 'nearest'}, default='keep'
        'keep' labels noise -1. 'nearest' gives it the cluster of the nearest clustered row, also in
        `predict`; where no cluster is found, all rows then form one.
    metric : str, default='euclidean'
        Any distance of `gpudm.proximity`, or 'precomputed'.
    p : float, default=2
        The exponent of 'minkowski'.

    Attributes
    ----------
    labels_ : (n,) int64 array
        Each training row's cluster, or -1 for noise.
    probabilities_ : (n,) float64 array
        The density at which a row leaves its cluster, over the cluster's highest. It is 0 for noise,
        even if that is joined to a cluster.

    Notes
    -----
    Equal rows always get one label. A new row takes the cluster of its nearest row by mutual reachability,
    if that is within the distance at which the cluster splits off.

    References
    ----------
    .. [1] Campello, Moulavi, Sander. "Density-Based Clustering Based on Hierarchical Density Estimates."
       PAKDD 2013.

    Examples
    --------
    >>> from gpudm.cluster import HDBSCAN
    >>> HDBSCAN(2).fit([[0], [1], [2], [20], [21], [22], [90]]).labels_
    array([ 0,  0,  0,  1,  1,  1, -1])
    """

    task = "cluster"

    min_cluster_size: Annotated[int, Ge(2)] | Annotated[float, Gt(0), Le(0.5)] = 5
    _: KW_ONLY
    min_samples: Count | None = None
    cluster_selection_method: Literal["eom", "leaf"] = "eom"
    cluster_selection_epsilon: NonNegative = 0.0
    max_cluster_size: Count | Share | None = None
    allow_single_cluster: bool = False
    noise: Literal["keep", "nearest"] = "keep"

    @property
    def _samples(self) -> int:
        if self.min_samples or self.min_cluster_size >= 1:
            return int(self.min_samples or self.min_cluster_size)
        return _SAMPLES_BESIDE_A_SHARE

    @property
    def _graph_metric(self) -> Any:
        """The metric, if the shared neighbour graph serves it."""
        return self.metric if self.metric in get_args(DistanceName) else None

    def _list_length(self, n_features: int = 0) -> int:
        """Neighbours beyond the core distance spare searches, which cost more as columns are added."""
        return self._samples + (5 if n_features <= 16 else 24)

    def check_shape(self, n_rows: int, n_features: int) -> None:
        super().check_shape(n_rows, n_features)
        if n_rows < 2:
            raise InputError(f"HDBSCAN needs at least 2 rows, but X has {n_rows} (n_samples={n_rows}).")
        if self._samples > n_rows and (self.min_samples or self.min_cluster_size >= 1):
            name = "min_samples" if self.min_samples else "min_cluster_size"
            raise InputError(
                f"{name} is {self._samples}, but there are only {n_rows} rows (n_samples={n_rows}). Lower it."
            )

    def memory_needed(self, n_rows: int, n_features: int) -> int:
        return 32 * n_rows * self._list_length(n_features)

    def needs(self) -> list[Need]:
        tree = Need("spanning tree of mutual reachability", (self.metric, self.p, self._samples))
        if not self._graph_metric:
            return [tree]
        return [tree, graph_need(self._list_length(), self._graph_metric, self.p)]

    def fit(self, X: Any, y: Any = None) -> Self:
        with self._fitting(X) as job:
            tree = shared(self.needs()[0], job.rows, lambda _: self._spanning_tree(job.rows))
            self._nodes, self._multiplicity, self._cores = tree.nodes, tree.multiplicity, tree.cores
            self._n_samples, self._joins_noise = (
                min(self._samples, job.rows.shape[0]),
                self.noise == "nearest",
            )
            self._select(tree)
            labels, probabilities = self._memberships(self._labels, self._densities)
            if self._joins_noise and len(noise := np.flatnonzero(labels == NOISE)):
                rows = np.unique(tree.node_of_row, return_index=True)[1][noise]
                labels[noise] = self._nearest_cluster(gather(job.rows.whole(), job.rows.place.put(rows)))
            self.labels_ = job.answer(labels[tree.node_of_row])
            self.probabilities_ = job.answer(probabilities[tree.node_of_row])
        return self

    def _spanning_tree(self, rows: Rows) -> "ReachabilityTree":
        from gpudm.cluster.density._mutual_reachability import tree_of_graph, tree_of_space

        n, d = rows.shape
        samples, k = min(self._samples, n), min(self._list_length(d), n - 1)
        if self._graph_metric:
            return tree_of_graph(shared_graph(rows, k, self._graph_metric, self.p), samples)
        return tree_of_space(self._space(rows), samples, k)

    def _select(self, spanning: "ReachabilityTree") -> None:
        """Label the nodes, and keep each cluster's lowest and highest density."""
        from gpudm.cluster.density import _condensed_tree as condensed

        n, epsilon, with_root = (
            len(spanning.node_of_row),
            self.cluster_selection_epsilon,
            self.allow_single_cluster,
        )
        tree = condensed.condense(spanning, max(2, _in_rows(self.min_cluster_size, n)))
        if self.cluster_selection_method == "leaf":
            marked = condensed.leaves(tree)
        else:
            largest = _in_rows(self.max_cluster_size or n, n)
            marked = condensed.by_excess_of_mass(tree, spanning.multiplicity, largest, with_root)
        owner = condensed.outermost(tree, marked)
        if epsilon:
            owner = condensed.coarsened(tree, owner, epsilon, with_root)
        chosen, owner = np.unique(owner[owner >= 0]), owner[tree.last_cluster]
        # A last entry serves noise, whose label is -1.
        self._lowest, self._highest = (np.append(part[chosen], math.inf) for part in (tree.birth, tree.peak))
        if 0 in chosen:  # the root splits from nothing, so it keeps only its densest rows
            self._lowest[0] = 1 / epsilon if epsilon else self._highest[0]
        self._densities = tree.density
        labels = np.where(owner >= 0, np.searchsorted(chosen, owner), NOISE)
        self._labels = self._memberships(labels, tree.density)[0]

    def _memberships(self, labels: Array, densities: Array) -> tuple[Array, Array]:
        """The labels and probabilities of rows that hang from these clusters at these densities."""
        labels, highest = np.where(densities >= self._lowest[labels], labels, NOISE), self._highest[labels]
        shares = np.divide(densities, highest, out=np.ones(len(labels)), where=densities < highest)
        return labels, np.where(labels == NOISE, 0.0, shares)

    def _nearest_cluster(self, block: Array) -> Array:
        from gpudm.cluster.density._mutual_reachability import nearest_references

        clustered = self._labels != NOISE
        if not clustered.any():
            return np.zeros(block.shape[0], np.int64)
        members = ReferenceRows(self._nodes.metric, self._nodes.points[clustered])
        return self._labels[clustered][nearest_references(members, block, 1).indices[:, 0]]

    def predict(self, X: Any) -> Array:
        """Each new row's cluster. A row that was fitted gets its own label."""
        return self.predict_membership(X)[0]

    def predict_membership(self, X: Any) -> tuple[Array, Array]:
        """New rows' labels and probabilities, as `labels_` and `probabilities_` have them."""
        with self._applying(X) as job:
            labels, probabilities = job.rows.collect_each(lambda _, block: self._place(block))
            return job.answer(labels), job.answer(probabilities)

    def _place(self, block: Array) -> tuple[Array, Array]:
        from gpudm.cluster.density._condensed_tree import densities
        from gpudm.cluster.density._mutual_reachability import core_distances, nearest_references

        place, rows = placement_of(block), np.arange(block.shape[0])
        lists = distances, indices = nearest_references(self._nodes, block, 2 * self._n_samples)
        own = core_distances(lists, self._multiplicity, self._n_samples - 1)
        reach = np.maximum(np.maximum(distances, self._cores[indices]), own[:, None])
        ranks = np.where(distances[:, 0] == 0, 0, np.argmin(reach, axis=1))
        nearest = indices[rows, ranks]
        own_density = np.where(distances[:, 0] == 0, math.inf, densities(reach[rows, ranks]))
        labels, probabilities = self._memberships(
            self._labels[nearest], np.minimum(own_density, self._densities[nearest])
        )
        if self._joins_noise and len(noise := np.flatnonzero(labels == NOISE)):
            labels[noise] = self._nearest_cluster(gather(block, place.put(noise)))
        return place.put(labels), place.put(probabilities)


def _in_rows(size: float, n_rows: int) -> int:
    return int(size) if isinstance(size, int | np.integer) else int(size * n_rows)
