"""Detectors that read a NeighborGraph."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from gpudm.backend import HOST, Array, Placement, namespace
from gpudm.backend.memory import is_spilling, map_tiles
from gpudm.backend.ops import as_float64, gather
from gpudm.core import Rows, saved
from gpudm.core.parameters import Count
from gpudm.core.sharing import Need
from gpudm.errors import InputError
from gpudm.neighbors import NeighborGraph, Neighbors
from gpudm.neighbors.graph import check_neighbor_count, graph_need, shared_graph
from gpudm.neighbors.index import NeighborMetric
from gpudm.outlier.base import Detector
from gpudm.proximity import Exponent
from gpudm.proximity.precomputed import PrecomputedMixin


@saved(index="_index", k="_k", cache="_memo")
@dataclass(eq=False, repr=False)
class NeighborDetector(Detector, PrecomputedMixin):
    """Owns the search; a subclass turns neighbour lists into scores.

    Parameters
    ----------
    n_neighbors : int
        Neighbourhood size, never counting the row itself. Ties are cut at k, to the lower index.
    metric : str, default='euclidean'
        'cosine', a Minkowski distance or, unless the method reads the rows themselves, 'precomputed'.
    p : float, default=2
        The exponent, where `metric` is 'minkowski'.

    Attributes
    ----------
    graph_ : NeighborGraph
        The training rows' neighbours. A saved model leaves it out.
    """

    takes_distance_graph = True

    n_neighbors: Count = 20
    metric: NeighborMetric = field(default="euclidean", kw_only=True)
    p: Exponent = field(default=2, kw_only=True)

    @abstractmethod
    def _score_nodes(self, graph: NeighborGraph) -> Array:
        """The score of each node, keeping what `_score_new` will need."""

    @abstractmethod
    def _score_new(self, neighbors: Neighbors, block: Array) -> Array:
        """The scores of new rows, from their nearest nodes."""

    def check_shape(self, n_rows: int, n_features: int) -> None:
        Detector.check_shape(self, n_rows, n_features)
        PrecomputedMixin.check_shape(self, n_rows, n_features)
        check_neighbor_count(self.n_neighbors, n_rows)

    def needs(self) -> list[Need]:
        return [graph_need(self.n_neighbors, self.metric, self.p)]

    def memory_needed(self, n_rows: int, n_features: int) -> int:
        if self.reads_lists_alone and is_spilling():
            return 0
        return sum(16 * n_rows * need.size for need in self.needs())

    def can_stream(self, place: Placement) -> bool:
        """On the host, the system fetches any row of a mapped table."""
        return bool(self.needs()) and not self._is_precomputed and (self.reads_lists_alone or place == HOST)

    def _fit_scores(self, rows: Rows) -> Array:
        graph = shared_graph(rows, self.n_neighbors, self.metric, self.p)
        self._check_graph(graph)
        self._index, self._k, self._memo = graph.without_lists(), graph.n_neighbors, {"graph": graph}
        return graph.per_row(self._score_nodes(graph))

    @property
    def graph_(self) -> NeighborGraph:
        """The training rows' graph. New rows do not need it, so a saved model leaves it out."""
        if "graph" not in self._memo:
            raise AttributeError("This model has no graph_: it was saved, or it searched no neighbours.")
        return self._memo["graph"]

    def _check_graph(self, graph: NeighborGraph) -> None:
        """Refuse a graph that cannot be scored."""

    def _new_scores(self, rows: Rows) -> Array:
        return rows.collect(
            lambda _, block: self._score_new(self._index.nearest_nodes(block, self._k), block)
        )

    def _model_place(self) -> Placement:
        return self._index.place


@dataclass(eq=False, repr=False, kw_only=True)
class DistinctNeighborDetector(NeighborDetector):
    """Takes the k nearest *distinct* rows, so that no density divides by zero and no epsilon is needed.

    Parameters
    ----------
    duplicates : {'weigh', 'collapse'}, default='weigh'
        'weigh' counts a row as often as it occurs, so a much-repeated row is ordinary.
        'collapse' counts it once, which exposes repeated anomalies.
    """

    duplicates: Literal["weigh", "collapse"] = "weigh"

    def _check_graph(self, graph: NeighborGraph) -> None:
        if graph.n_nodes <= self.n_neighbors:
            remedy = (
                f"Set n_neighbors to at most {graph.n_nodes - 1}."
                if graph.n_nodes > 1
                else "Check the columns."
            )
            raise InputError(
                f"n_neighbors is {self.n_neighbors}, but the table has only {graph.n_nodes} distinct "
                f"row(s). {remedy}"
            )

    @property
    def _weighs_duplicates(self) -> bool:
        return self.duplicates == "weigh" and self._index.has_duplicates

    def _counts(self) -> Array:
        """How many rows each node counts as, in float64."""
        multiplicity = as_float64(self._index.multiplicity)
        return multiplicity if self._weighs_duplicates else namespace(multiplicity).ones_like(multiplicity)

    def _neighborhood_mean(
        self, values: Callable[[Array, Array], Array], neighbors: Neighbors, own: Array | None = None
    ) -> Array:
        """Each list's mean of `values(distances, indices)`, weighing nodes by multiplicity.

        For the graph's own lists, `own` gives each node's value for the other duplicates of itself.
        """
        xp = namespace(neighbors.distances)
        ones = xp.ones_like(neighbors.distances[0, :])
        if not self._weighs_duplicates:
            return map_tiles(lambda *lists: xp.vecdot(values(*lists), ones), *neighbors) / ones.shape[0]
        multiplicity = self._counts()

        def weighted_sums(distances: Array, indices: Array) -> Array:
            weights = gather(multiplicity, indices)
            return xp.stack(
                [xp.vecdot(values(distances, indices), weights), xp.vecdot(weights, ones)], axis=1
            )

        sums = map_tiles(weighted_sums, *neighbors)
        if own is None:
            return sums[:, 0] / sums[:, 1]
        return (sums[:, 0] + (multiplicity - 1) * own) / (sums[:, 1] + multiplicity - 1)
