"""UMAP."""

from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np
from annotated_types import Ge

from gpudm.backend import Array, Placement, namespace, to_host
from gpudm.backend.ops import gather
from gpudm.core import Rows, register, saved
from gpudm.core.columns import Column
from gpudm.core.estimator import Seed, host_generator
from gpudm.core.parameters import Count, Proportion
from gpudm.core.workload import cpu_seconds
from gpudm.errors import InputError
from gpudm.kernels.distinct_rows import distinct_rows
from gpudm.kernels.layout_steps import Curve
from gpudm.neighbors.graph import shared_graph
from gpudm.preprocessing import _umap_layout as layout
from gpudm.preprocessing.base import Step
from gpudm.preprocessing.projection import PCA
from gpudm.proximity import DistanceName, Exponent

_RATE = 0.25
# A new row starts among its neighbours, so it needs only a short and gentle descent.
_NEW_RATES = 0.125 * np.linspace(1, 0, 30, endpoint=False)
_SIDE = 20.0  # of the box that the layout starts in
_ROWS_FOR_AXES = 2000


@register("umap")
@saved(index="_index", positions="_positions", neighbors="_n_neighbors", curve="_curve", seed="_seed")
@dataclass(eq=False, repr=False, kw_only=True)
class UMAP(Step):
    """Place the rows in a few dimensions so that near neighbours stay near.

    Parameters
    ----------
    n_components : int, default=2
        The number of dimensions.
    n_neighbors : int, default=15
        The size of a row's neighbourhood, itself included. More keep wider structure and less detail.
    min_dist : float, default=0.1
        How closely neighbours are packed, from 0 to 1. Near 0 suits clustering.
    metric : str, default='euclidean'
        A distance that the neighbour search takes, such as 'cosine'.
    p : float, default=2
        The exponent of 'minkowski'.
    n_epochs : int, default=300
        Passes over the edges of the neighbour graph.
    random_state : int, optional
        One seed gives the same bits on any number of threads.

    Attributes
    ----------
    embedding_ : (n, n_components) float32 array
        The training rows' places. Equal rows share one, also in `transform`.

    Notes
    -----
    The neighbours are exact, and the layout starts from the principal components. A new row moves among the
    training rows alone, so its place does not depend on its batch.

    References
    ----------
    .. [1] McInnes, Healy, Melville. "UMAP: Uniform Manifold Approximation and Projection for Dimension
       Reduction." arXiv:1802.03426, 2018.

    Examples
    --------
    >>> import numpy as np
    >>> from gpudm.preprocessing import UMAP
    >>> UMAP(random_state=0).fit_transform(np.eye(30)).shape
    (30, 2)
    """

    works_in_tiles = False

    n_components: Count = 2
    n_neighbors: Annotated[int, Ge(2)] = field(default=15, kw_only=False)
    min_dist: Proportion = 0.1
    metric: DistanceName = "euclidean"
    p: Exponent = 2.0
    n_epochs: Count = 300
    random_state: Seed = None

    @property
    def embedding_(self) -> Array:
        return gather(self._index.place.put(self._positions.T), self._index.node_of_row)

    def seconds_off_gpu(self, n_rows: int, n_features: int, n_training_rows: int) -> float:
        return cpu_seconds(n_rows, n_features, n_training_rows)

    def _fit(self, rows: Rows, y: Any) -> None:
        if (n := rows.shape[0]) < 2:
            raise InputError(f"UMAP needs at least 2 rows, but X has {n} (n_samples={n}).")
        self._n_neighbors, rng = min(self.n_neighbors, n), host_generator(self.random_state)
        graph = shared_graph(rows, self._n_neighbors - 1, self.metric, self.p)
        self._index, self._seed = graph.without_lists(), int(rng.integers(2**32))
        self._curve = tuple(layout.curve_for(self.min_dist))
        self._positions = _start(graph.nodes, self.n_components, rng)
        if graph.n_nodes > 1:
            weights = layout.membership_graph(
                graph.distances, graph.indices, graph.n_nodes, self._n_neighbors
            )
            rates = _RATE * np.linspace(1, 0, self.n_epochs, endpoint=False)
            self._positions = self._descend(layout.fuzzy_union(weights), None, rates)

    def _descend(self, weights: Array, nearest: Array | None, rates: Array) -> Array:
        """Move the training rows, or new rows that start at their `nearest` ones."""
        partners, curve = layout.draw_partners(weights, self._n_neighbors), Curve(*self._curve)
        return layout.descend(self._positions, nearest, partners, rates, curve, self._seed, self._index.place)

    def _model_place(self) -> Placement | None:
        return self._index.place if self.chosen_ else None

    def _transform(self, tile: Array) -> Array:
        index, xp = self._index, namespace(tile)
        # A hash finds the fitted rows, so that `fit_transform` searches once.
        both = xp.concat([index.place.put(part) for part in index.embed_with_nodes(tile)[::-1]])
        nodes = to_host(distinct_rows(both).of_row)[index.n_nodes :]
        placed = self._positions[:, np.minimum(nodes, index.n_nodes - 1)]
        if len(new := np.flatnonzero(nodes >= index.n_nodes)):
            distances, indices = index.nearest_nodes(
                gather(tile, index.place.put(new)), self._n_neighbors - 1
            )
            weights = layout.membership_graph(distances, indices, index.n_nodes, self._n_neighbors)
            placed[:, new] = self._descend(weights, to_host(indices)[:, 0], _NEW_RATES)
        return index.place.put(np.ascontiguousarray(placed.T))

    def _made(self) -> list[Column]:
        return [Column(f"umap{at}") for at in range(len(self._positions))]

    def _origins(self) -> list[int]:
        return self.chosen_[:1] * len(self._positions)


def _start(nodes: Array, n_components: int, rng: np.random.Generator) -> Array:
    """(n_components, n) places by principal components, with noise to part the rows that share one."""
    (n, d), start = nodes.shape, np.zeros((n_components, nodes.shape[0]))
    if count := min(n_components, d, min(n, _ROWS_FOR_AXES) - 1):
        table = to_host(nodes)
        sample = table[:: -(-n // _ROWS_FOR_AXES)]
        pca = PCA(n_components=min(count, len(sample))).fit(sample)
        scores = pca.transform(table).T[pca.singular_values_ > 1e-6 * pca.singular_values_[0]]
        # Ranks, since one far row would squeeze the rest together, and rounding must not reach the descent.
        start[: len(scores)] = np.argsort(np.argsort(scores, axis=1, stable=True), axis=1) * (_SIDE / n)
    return np.asarray(start + rng.normal(size=start.shape) * 1e-3, np.float32)
