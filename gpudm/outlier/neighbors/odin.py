"""Outlier detection by in-degree."""

from dataclasses import dataclass

from gpudm.backend import Array
from gpudm.backend.memory import tile_rows
from gpudm.backend.ops import as_float64, bincount, contiguous
from gpudm.backend.threads import spans
from gpudm.core import register
from gpudm.neighbors import NeighborGraph, Neighbors
from gpudm.neighbors.reverse import reverse_sums
from gpudm.outlier.neighbors._base import DistinctNeighborDetector


@register("odin")
@dataclass(eq=False, repr=False)
class ODIN(DistinctNeighborDetector):
    """Minus the number of rows that have this one as a neighbour, over k: -1 is ordinary, 0 the strangest.

    Attributes
    ----------
    k_distances_ : float64 array
        Each distinct training row's distance to its k-th neighbour.

    Notes
    -----
    A new row is counted by the training rows that it is nearer to than their k-th neighbour.
    ELKI's score has the opposite sign.

    References
    ----------
    .. [1] Hautamäki, Kärkkäinen, Fränti. "Outlier Detection Using k-Nearest Neighbour Graph." ICPR 2004.
    """

    def _score_nodes(self, graph: NeighborGraph) -> Array:
        self.k_distances_ = contiguous(graph.distances[:, -1])  # (nodes,)
        lists = graph.per_row(graph.indices) if self._weighs_duplicates else graph.indices
        (n, k), xp = lists.shape, graph.place.xp
        tiles = spans(n, tile_rows(graph.place, 8 * k, at_least=n // k))
        in_degree = sum(
            bincount(xp.reshape(lists[start:stop, :], (-1,)), graph.n_nodes) for start, stop in tiles
        )
        return (1 - self._counts() - as_float64(in_degree)) / graph.n_neighbors

    def _score_new(self, neighbors: Neighbors, block: Array) -> Array:
        return (0 - reverse_sums(self._index, self._k, self.k_distances_, block, self._counts())) / self._k
