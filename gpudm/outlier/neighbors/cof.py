"""The connectivity-based outlier factor."""

from dataclasses import dataclass, field

from gpudm.backend import Array
from gpudm.backend.ops import gather
from gpudm.core import register, saved
from gpudm.kernels.neighbor_pairs import chaining_distances
from gpudm.neighbors import NeighborGraph, Neighbors
from gpudm.outlier.neighbors._base import DistinctNeighborDetector
from gpudm.proximity import DistanceName


@register("cof")
@saved(chains="_chains")
@dataclass(eq=False, repr=False)
class COF(DistinctNeighborDetector):
    """Connectivity-based outlier factor: a row's chaining distance over its neighbours' mean one.

    Near 1 is ordinary. It finds rows beside a thin pattern, such as a line, that LOF misses.

    Notes
    -----
    The chain always adds the neighbour nearest to any row in it, as in the paper; among equals, the
    one nearer to its start. PyOD adds them in order of distance from the start, and scores new rows
    against each other. ELKI's score is (k + 1) / k times this one. Under a haversine metric, an edge is
    the chord of its arc.

    References
    ----------
    .. [1] Tang, Chen, Fu, Cheung. "Enhancing Effectiveness of Outlier Detections for Low Density
       Patterns." PAKDD 2002.
    """

    metric: DistanceName = field(default="euclidean", kw_only=True)

    def _score_nodes(self, graph: NeighborGraph) -> Array:
        self._chains = self._chain(graph.nodes, graph.nodes, graph.indices)  # (nodes,), in embedded units
        neighbors = Neighbors(graph.distances, graph.indices)
        return self._chains / self._neighborhood_mean(self._chain_of, neighbors, own=self._chains)

    def _score_new(self, neighbors: Neighbors, block: Array) -> Array:
        chains = self._chain(*self._index.embed_with_nodes(block), neighbors.indices)
        return chains / self._neighborhood_mean(self._chain_of, neighbors)

    def _chain(self, queries: Array, nodes: Array, indices: Array) -> Array:
        distance = self._index.distance
        return chaining_distances(queries, nodes, indices, distance.p, squared=distance.cosine)

    def _chain_of(self, distances: Array, indices: Array) -> Array:
        return gather(self._chains, indices)
