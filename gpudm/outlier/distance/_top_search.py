"""What the searches for the rows of greatest k-th neighbour distance share."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from gpudm.backend import Array, to_host
from gpudm.backend.ops import gather
from gpudm.cluster.centroids._lloyd import Lloyd
from gpudm.core import Rows, Seed, host_generator, saved
from gpudm.core.rows import ArrayRows
from gpudm.core.sharing import Need, shared
from gpudm.errors import InputError
from gpudm.kernels.column_bounds import ColumnBounds
from gpudm.kernels.nearest_centre import nearest_centre, squares_to_own_centre
from gpudm.kernels.radius_search import RadiusIndex
from gpudm.neighbors.index import NeighborIndex, metric_settings
from gpudm.neighbors.radius import kernel_radius
from gpudm.outlier.neighbors.knn_distance import KNNDistance
from gpudm.proximity import DistanceName

_USUAL_TOP_N = 30
# Rows are ruled out only this far below the cutoff, so that neither a tie nor rounding loses one.
_MARGIN = 1 - 1e-9
_SAMPLED_PER_CENTRE = 16
_LLOYD_ROUNDS = 2


class TopNSearch:
    """The scores found so far, and the cutoff that they prove. Nodes are named by host arrays.

    A node with k other rows within `radius`, a norm between `points`, cannot reach the top.
    """

    def __init__(
        self, index: NeighborIndex, search: RadiusIndex, k: int, wanted: int, summarise: Callable[..., Array]
    ) -> None:
        self.points, self.multiplicity, self.k, self.p = index.nodes, to_host(index.multiplicity), k, search.p
        self.place, self.wanted = index.place, wanted
        self.first_batch = wanted + math.isqrt(index.n_nodes)
        self.cutoff = self.radius = 0.0
        self.scores = np.zeros(index.n_nodes)
        self._index, self._search, self._summarise = index, search, summarise
        self._is_scored = np.zeros(index.n_nodes, bool)

    def take(self, nodes: Array) -> Array:
        return gather(self.points, self.place.put(nodes))

    def hold_cutoff(self, score: float) -> None:
        """Want every row from this score up, however many there are."""
        self.wanted = self._index.n_rows + 1
        self._raise_cutoff(max(score, 0.0))

    def _raise_cutoff(self, score: float) -> None:
        self.cutoff = max(self.cutoff, score)
        self.raise_radius(kernel_radius(self._index.distance, score * _MARGIN))

    def raise_radius(self, norm: float) -> None:
        """`norm` is no more than the k-th neighbour's, for any of the wanted rows."""
        self.radius = max(self.radius, norm * _MARGIN)

    def score(self, nodes: Array) -> None:
        """Search all rows for these nodes' neighbours, exactly as KNNDistance does."""
        own, points = self.place.put(nodes), self.take(nodes)
        norms, indices = self._search.search(points, min(self.k, len(self.scores) - 1), own)
        distances = self._index.distance.restore(norms, points)
        found = self._summarise(distances, indices, gather(self._index.multiplicity, own) - 1)
        self.scores[nodes], self._is_scored[nodes] = to_host(found), True
        known = np.flatnonzero(self._is_scored)
        known = known[np.argsort(-self.scores[known])]
        if (last := np.searchsorted(np.cumsum(self.multiplicity[known]), self.wanted)) < len(known):
            self._raise_cutoff(float(self.scores[known[last]]))

    def score_likeliest(self, suspicion: Array) -> None:
        """A first cutoff, from the nodes that seem strangest."""
        rest = max(0, len(suspicion) - self.first_batch)
        self.score(np.argpartition(suspicion, rest)[rest:])

    def among(self, references: Array) -> Callable[[Array], Array]:
        """A filter of nodes: those that the nodes `references` alone cannot rule out."""
        search = RadiusIndex(self.take(references), self.p)
        return lambda nodes: nodes[self._is_lonely(search, self.take(nodes), self.multiplicity[references])]

    def finish(self, nodes: Array) -> None:
        """Rule out or score each of the nodes. A search stops at a node's k-th row within the radius."""
        nodes, size, tried = nodes[~self._is_scored[nodes]], self.first_batch, 0.0
        while len(nodes):
            if self.radius > tried:
                tried = self.radius
                if 3 * len(nodes) > len(self.scores):  # the whole table is already in order for the search
                    nodes = nodes[self._is_lonely(self._search, self.points, self.multiplicity)[nodes]]
                else:
                    nodes = nodes[self._is_lonely(self._search, self.take(nodes), self.multiplicity)]
            # Evenly spread, since a table may be sorted by anything.
            batch = slice(None, None, 1 + len(nodes) // (2 * size))
            if len(nodes):
                self.score(nodes[batch])
            nodes, size = np.delete(nodes, batch), 4 * size

    def _is_lonely(self, search: RadiusIndex, points: Array, multiplicity: Array) -> Array:
        weights = self.place.put(multiplicity) if self._index.has_duplicates else None
        return to_host(search.counts(points, [self.radius], weights, self.k + 1)[:, 0] <= self.k)


def rough_clusters(points: Array, count: int, generator: np.random.Generator) -> tuple[Array, Array]:
    """By a short k-means on a sample: host labels, and the squared distances to their centres."""
    rows = ArrayRows(points)
    n, bounds = rows.shape[0], ColumnBounds.of(points)
    drawn = generator.choice(n, min(n, _SAMPLED_PER_CENTRE * count), replace=False)
    sample = rows.take(rows.place.put(drawn))
    start = rows.place.xp.astype(sample[: min(count, n), :], rows.place.xp.float64)
    centres = Lloyd(ArrayRows(sample), None, bounds).run(start, _LLOYD_ROUNDS, 0).centres
    labels = nearest_centre(points, centres, bounds)
    return to_host(labels), to_host(squares_to_own_centre(points, centres, labels))


@saved(cutoff="_cutoff", index="_index", k="_k", cache="_memo")
@dataclass(eq=False, repr=False, kw_only=True)
class TopNDetector(KNNDistance):
    """Flags the very rows that KNNDistance flags, without scoring the others. A subclass rules rows out.

    Parameters
    ----------
    n_neighbors : int, default=5
        Which nearest neighbour gives the score.
    top_n : int, optional
        How many rows to find, unless `contamination` or `threshold` is given: 30, but at most a tenth.
    random_state : int or generator, optional
        It changes the time taken, never the result.

    Attributes
    ----------
    decision_scores_ : (n,) array
        KNNDistance's score for the flagged rows and for the next strangest, which sets `threshold_`;
        0 for the others. New rows all get their scores.
    """

    rule_parameters = None

    method: ClassVar[Literal["largest"]] = "largest"  # type: ignore[misc]
    scores_top_only: ClassVar[bool] = True

    metric: DistanceName = "euclidean"
    random_state: Seed = None

    @abstractmethod
    def _search_top(self, top: TopNSearch, generator: np.random.Generator) -> None:
        """Score every node that it cannot rule out."""

    def needs(self) -> list[Need]:
        return [Need("search tree", metric_settings(self.metric, self.p))]

    def memory_needed(self, n_rows: int, n_features: int) -> int:
        return 16 * self._rows_wanted(n_rows) * self.n_neighbors

    def _fit_scores(self, rows: Rows) -> Array:
        def prepare(_: int) -> tuple[NeighborIndex, RadiusIndex]:
            index = NeighborIndex(rows, self.metric, self.p)
            return index, RadiusIndex(index.nodes, index.distance.p)

        index, search = shared(self.needs()[0], rows, prepare)
        self._index, self._k, self._memo = index, self.n_neighbors, {}
        top = TopNSearch(index, search, self._k, self._rows_wanted(index.n_rows), self._summarise)
        if self.threshold is not None:
            top.hold_cutoff(float(self.threshold))
        if index.n_nodes > 1:
            self._search_top(top, host_generator(self.random_state))
        self._cutoff = top.cutoff
        return index.per_row(index.place.put(np.where(top.scores >= top.cutoff, top.scores, 0.0)))

    def _rows_wanted(self, n_rows: int) -> int:
        """As many as the threshold is read from."""
        if self.contamination == "auto":
            raise InputError("contamination='auto' reads all rows' scores. Set top_n, or use knn_distance.")
        if self.contamination is not None:
            return n_rows - math.floor((n_rows - 1) * (1 - self.contamination))
        return min((self.top_n or min(_USUAL_TOP_N, math.ceil(n_rows / 10))) + 1, n_rows)

    def _own_threshold(self, scores: Array) -> float:
        return self._cutoff

    def _own_flags(self, scores: Array) -> Array:
        return self._top_flags(scores, self._rows_wanted(scores.shape[0]) - 1)
