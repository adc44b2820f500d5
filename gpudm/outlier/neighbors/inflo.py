"""Influenced outlierness."""

from dataclasses import dataclass

from gpudm.backend import Array
from gpudm.backend.ops import contiguous
from gpudm.core import register, saved
from gpudm.kernels.linked_sums import linked_sums
from gpudm.neighbors import NeighborGraph, Neighbors
from gpudm.neighbors.reverse import reverse_sums
from gpudm.outlier.neighbors._base import DistinctNeighborDetector


@register("inflo")
@saved(masses="_masses")
@dataclass(eq=False, repr=False)
class INFLO(DistinctNeighborDetector):
    """Influenced outlierness: the mean density of a row's neighbours and reverse neighbours, over its own.

    Density is 1 / k-distance. Near 1 is ordinary, also where a sparse group borders a dense one.

    Attributes
    ----------
    k_distances_ : float64 array
        Each distinct training row's distance to its k-th neighbour.

    Notes
    -----
    A new row's reverse neighbours are the training rows that it is nearer to than their k-th
    neighbour. ELKI scores 1 where all neighbours are mutual; that shortcut is left out.

    References
    ----------
    .. [1] Jin, Tung, Han, Wang. "Ranking Outliers Using Symmetric Neighborhood Relationship."
       PAKDD 2006.
    """

    def _score_nodes(self, graph: NeighborGraph) -> Array:
        self.k_distances_ = radii = contiguous(graph.distances[:, -1])  # (nodes,)
        counts = self._counts()
        self._masses = graph.place.xp.stack([counts / radii, counts], axis=1)  # (nodes, 2)
        sums = linked_sums(graph.distances, graph.indices, self._masses)
        return (sums[:, 0] * radii + counts - 1) / (sums[:, 1] + counts - 1)

    def _score_new(self, neighbors: Neighbors, block: Array) -> Array:
        sums = reverse_sums(self._index, self._k, self.k_distances_, block, self._masses, neighbors.indices)
        return sums[:, 0] * neighbors.distances[:, -1] / sums[:, 1]
