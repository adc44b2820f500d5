"""The distance to the k-th neighbour."""

from dataclasses import dataclass, field
from typing import Literal

from gpudm.backend import Array, namespace
from gpudm.backend.memory import map_tiles
from gpudm.backend.ops import as_float64, contiguous, gather
from gpudm.core import register
from gpudm.core.parameters import Count
from gpudm.neighbors import NeighborGraph, Neighbors
from gpudm.outlier.neighbors._base import NeighborDetector


@register("knn_distance")
@dataclass(eq=False, repr=False)
class KNNDistance(NeighborDetector):
    """Distance to the k nearest rows. Every copy of a row counts, at distance 0.

    Parameters
    ----------
    method : {'largest', 'mean', 'median'}, default='largest'
        Which summary of the k distances is the score.

    References
    ----------
    .. [1] Ramaswamy, Rastogi, Shim. "Efficient Algorithms for Mining Outliers from Large Data Sets."
       SIGMOD 2000.

    Examples
    --------
    >>> from gpudm.outlier import KNNDistance
    >>> KNNDistance(1).fit([[0.0], [1], [3], [10]]).decision_scores_.tolist()
    [1.0, 1.0, 2.0, 7.0]
    """

    reads_lists_alone = True

    n_neighbors: Count = 5
    method: Literal["largest", "mean", "median"] = field(default="largest", kw_only=True)

    @property
    def highest_score(self) -> float | None:  # type: ignore[override]
        """By cosine, unrelated rows lie at 1, and hardly any row's neighbours beyond."""
        return 1.0 if self.metric == "cosine" else None

    def _score_nodes(self, graph: NeighborGraph) -> Array:
        if graph.n_nodes == 1:
            return as_float64(graph.multiplicity * 0)
        return map_tiles(self._summarise, graph.distances, graph.indices, graph.multiplicity - 1)

    def _score_new(self, neighbors: Neighbors, block: Array) -> Array:
        return map_tiles(self._summarise, *neighbors, neighbors.indices[:, 0] * 0)

    def _summarise(self, distances: Array, indices: Array, own_duplicates: Array) -> Array:
        xp, k = namespace(distances), self._k
        multiplicity = gather(self._index.multiplicity, indices)
        nearer = (
            own_duplicates[:, None] + xp.cumulative_sum(multiplicity, axis=1) - multiplicity
        )  # rows ahead of each node

        def at_rank(rank: int) -> Array:
            if not self._index.has_duplicates:
                return contiguous(distances[:, rank])
            return xp.max(xp.where(nearer <= rank, distances, 0.0), axis=1)

        if self.method == "mean":
            return xp.vecdot(distances, as_float64(xp.minimum(xp.clip(k - nearer, min=0), multiplicity))) / k
        return at_rank(k - 1) if self.method == "largest" else (at_rank((k - 1) // 2) + at_rank(k // 2)) / 2
