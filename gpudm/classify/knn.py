"""Classification by the nearest training rows."""

from dataclasses import dataclass, field
from typing import Any, Literal, Self

from gpudm.backend import Array, Placement
from gpudm.backend.memory import map_tiles
from gpudm.backend.ops import arange, as_float64, gather
from gpudm.classify.base import Classifier, Target
from gpudm.core import Rows, register, saved
from gpudm.core.parameters import Count
from gpudm.core.sharing import Need, shared
from gpudm.errors import InputError
from gpudm.neighbors import Neighbors
from gpudm.neighbors.index import NeighborIndex, NeighborMetric, metric_settings
from gpudm.proximity import Exponent
from gpudm.proximity.precomputed import PrecomputedMixin


@register("knn")
@saved(codes="_codes", index="_index")
@dataclass(eq=False, repr=False)
class KNeighborsClassifier(Classifier, PrecomputedMixin):
    """A vote among the k nearest training rows. Every copy of a row votes; a draw goes to the first class.

    Parameters
    ----------
    n_neighbors : int, default=5
        Ties in distance are cut at k, to the earlier row.
    weights : {'uniform', 'distance'}, default='uniform'
        With 'distance' a vote counts 1 / distance, and rows at distance 0 decide alone.
    metric : str, default='euclidean'
        'cosine', a Minkowski distance, or 'precomputed'.
    p : float, default=2
        The exponent, where `metric` is 'minkowski'.

    References
    ----------
    .. [1] Cover, Hart. "Nearest Neighbor Pattern Classification." IEEE Transactions on Information
       Theory, 1967.
    """

    takes_distance_graph = True
    reads_lists_alone = True

    n_neighbors: Count = 5
    weights: Literal["uniform", "distance"] = field(default="uniform", kw_only=True)
    metric: NeighborMetric = field(default="euclidean", kw_only=True)
    p: Exponent = field(default=2, kw_only=True)

    def check_shape(self, n_rows: int, n_features: int) -> None:
        super().check_shape(n_rows, n_features)
        if self.n_neighbors > n_rows:
            raise InputError(
                f"n_neighbors is {self.n_neighbors}, but there are only {n_rows} sample(s) to train on. "
                f"Set n_neighbors to at most {n_rows}."
            )

    def needs(self) -> list[Need]:
        settings = metric_settings(self.metric, self.p)
        return [
            Need("neighbour index", settings),
            Need("search of the test rows", settings, self.n_neighbors),
        ]

    def fit(self, X: Any, y: Any) -> Self:  # type: ignore[override]
        """As in scikit-learn, rows take no weights."""
        return super().fit(X, y)

    def _fit(self, rows: Rows, target: Target) -> None:
        self._index = shared(self.needs()[0], rows, lambda _: NeighborIndex(rows, self.metric, self.p))
        self._codes = target.codes

    def kneighbors(self, X: Any) -> Neighbors:
        """The distances and positions of each row's nearest training rows."""
        with self._applying(X) as job:
            return Neighbors(*map(job.answer, self._nearest(job.rows)))

    def predict_proba(self, X: Any) -> Array:
        with self._applying(X) as job:
            return job.answer(self._class_scores(job.rows))

    def _nearest(self, rows: Rows) -> Neighbors:
        index, k = self._index, self.n_neighbors
        self.check_parameters()  # k may be changed without fitting again
        self.check_shape(index.n_rows, index.n_features)

        def search(length: int) -> tuple[NeighborIndex, Neighbors]:
            return index, index.nearest_rows(rows, min(length, index.n_rows))

        searched, found = shared(self.needs()[1], rows, search)
        if searched is not index:  # left by a model with other training rows
            found = search(k)[1]
        return Neighbors(found.distances[:, :k], found.indices[:, :k])

    def _class_scores(self, rows: Rows) -> Array:
        xp, classes = rows.place.xp, arange(len(self.classes_), self._codes)[:, None]

        def shares(distances: Array, indices: Array) -> Array:
            weights = xp.ones_like(distances)
            if self.weights == "distance":
                # Relative to the nearest, no weight overflows, and one at distance 0 silences the rest.
                weights = xp.where(
                    distances > 0, distances[:, :1] / xp.where(distances > 0, distances, 1.0), 1.0
                )
            ballots = as_float64(gather(self._codes, indices)[:, None, :] == classes)  # (m, classes, k)
            return xp.vecdot(ballots, weights[:, None, :]) / xp.sum(weights, axis=1, keepdims=True)

        return map_tiles(
            shares, *self._nearest(rows), bytes_per_row=8 * self.n_neighbors * len(self.classes_)
        )

    def _model_place(self) -> Placement:
        return self._index.place
