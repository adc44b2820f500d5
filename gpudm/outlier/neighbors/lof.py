"""The local outlier factor."""

from dataclasses import dataclass

from gpudm.backend import Array, namespace
from gpudm.backend.ops import contiguous, gather
from gpudm.core import register
from gpudm.neighbors import NeighborGraph, Neighbors
from gpudm.outlier.neighbors._base import DistinctNeighborDetector


@register("lof")
@dataclass(eq=False, repr=False)
class LOF(DistinctNeighborDetector):
    """Local outlier factor: near 1 is ordinary, higher is stranger.

    Attributes
    ----------
    k_distances_ : float64 array
        Each distinct training row's distance to its k-th neighbour.
    densities_ : float64 array
        Each distinct training row's local reachability density.

    Notes
    -----
    Equal rows share one graph node, which keeps densities finite; scikit-learn counts them apart
    and adds 1e-10, so its scores depend on the units.

    References
    ----------
    .. [1] Breunig, Kriegel, Ng, Sander. "LOF: Identifying Density-Based Local Outliers." SIGMOD 2000.

    Examples
    --------
    >>> from gpudm.outlier import LOF
    >>> model = LOF(2, top_n=1).fit([[0.0], [1], [2], [3], [30]])
    >>> model.labels_.tolist()
    [0, 0, 0, 0, 1]
    >>> model.predict([[1.5], [100]]).tolist()
    [0, 1]
    """

    reads_lists_alone = True

    def _score_nodes(self, graph: NeighborGraph) -> Array:
        neighbors = Neighbors(graph.distances, graph.indices)
        self.k_distances_ = contiguous(graph.distances[:, -1])  # (nodes,)
        reach = self._neighborhood_mean(self._reach, neighbors, own=self.k_distances_)
        self.densities_ = 1 / reach
        return reach * self._neighborhood_mean(self._density, neighbors, own=self.densities_)

    def _score_new(self, neighbors: Neighbors, block: Array) -> Array:
        return self._neighborhood_mean(self._reach, neighbors) * self._neighborhood_mean(
            self._density, neighbors
        )

    def _reach(self, distances: Array, indices: Array) -> Array:
        return namespace(distances).maximum(distances, gather(self.k_distances_, indices))

    def _density(self, distances: Array, indices: Array) -> Array:
        return gather(self.densities_, indices)
