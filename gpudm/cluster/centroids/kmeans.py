"""k-means."""

import warnings
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin

from gpudm.backend import HOST, Array, Placement
from gpudm.backend.ops import bincount, contiguous
from gpudm.cluster.centroids._lloyd import lloyd_for
from gpudm.cluster.centroids._seeding import kmeans_plus_plus, random_rows
from gpudm.core import Estimator, Rows, Seed, host_generator, register, saved
from gpudm.core.inputs import as_rows, as_rows_or_sparse, as_sparse_rows, as_weights
from gpudm.core.parameters import Count, NonNegative
from gpudm.core.rows import SparseRows, in_safe_units
from gpudm.core.workload import cpu_seconds
from gpudm.errors import GpudmWarning, InputError
from gpudm.kernels.nearest_centre import nearest_centre, squares_to_own_centre
from gpudm.kernels.pairwise import direct_distances

_USUAL_ITERATIONS = 100  # on a table large enough for a GPU


@register("kmeans")
@saved(n_features_out="_n_features_out")
@dataclass(eq=False, repr=False)
class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Estimator):
    """k-means by Lloyd's iteration, with the labels that float64 arithmetic gives.

    Sparse rows stay sparse, on the CPU.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters.
    init : 'k-means++', 'random' or (n_clusters, d) array, default='k-means++'
        The starting centres: rows drawn far apart, rows drawn at random, or those given.
    n_init : 'auto' or int, default='auto'
        Starts to try, keeping the lowest inertia. 'auto' is 10 for 'random' and otherwise 1.
    max_iter : int, default=300
        The most iterations of one start.
    tol : float, default=1e-4
        Stop when the centres' squared moves add up to this share of the mean column variance.

    Attributes
    ----------
    cluster_centers_ : (n_clusters, d) float64 array
        The mean of each cluster.
    labels_ : (n,) int32 array
        Each training row's cluster.
    inertia_ : float
        The sum of the rows' squared distances to their centres.
    n_iter_ : int
        The iterations made.

    References
    ----------
    .. [1] Lloyd. "Least Squares Quantization in PCM." IEEE Transactions on Information Theory, 1982.

    Examples
    --------
    >>> from gpudm.cluster import KMeans
    >>> model = KMeans(2, random_state=0).fit([[1.0, 2], [1, 4], [10, 2], [10, 4]])
    >>> sorted(model.cluster_centers_.tolist()), model.inertia_
    ([[1.0, 3.0], [10.0, 3.0]], 4.0)
    """

    task = "cluster"
    least_cells_to_distribute = 400_000_000

    n_clusters: Count = 8
    _: KW_ONLY
    init: Literal["k-means++", "random"] | np.ndarray | list[list[float]] = "k-means++"
    n_init: Literal["auto"] | Count = "auto"
    max_iter: Count = 300
    tol: NonNegative = 1e-4
    random_state: Seed = None

    def check_shape(self, n_rows: int, n_features: int) -> None:
        if self.n_clusters > n_rows:
            raise InputError(
                f"n_clusters is {self.n_clusters}, but there are only {n_rows} rows (n_samples={n_rows}). "
                f"Set n_clusters to at most {n_rows}."
            )
        wanted = (self.n_clusters, n_features)
        if not isinstance(self.init, str) and (shape := as_rows(self.init).shape) != wanted:
            raise InputError(f"init has shape {shape}. Give one row for each cluster: {wanted}.")

    def seconds_off_gpu(self, n_rows: int, n_features: int, n_training_rows: int) -> float:
        starts = 1 if self.n_init == "auto" else self.n_init
        return starts * cpu_seconds(
            n_rows, n_features, self.n_clusters * min(self.max_iter, _USUAL_ITERATIONS)
        )

    def can_stream(self, place: Placement) -> bool:
        return True

    def _as_rows(self, X: Any, place: Placement) -> Rows:
        return as_sparse_rows(X) if sparse.issparse(X) and place == HOST else as_rows_or_sparse(X, place)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        with self._fitting(X) as job:
            weights = as_weights(sample_weight, job.rows)
            given = None if isinstance(self.init, str) else as_rows(self.init, job.rows.place).whole()
            rows, start, bounds, unit = in_safe_units(job.rows, given)
            lloyd = lloyd_for(rows, self.n_clusters, weights, bounds)
            solutions = (
                lloyd.run(centres, self.max_iter, self.tol) for centres in self._starts(rows, weights, start)
            )
            best = min(solutions, key=lambda solution: solution.inertia)
            self.cluster_centers_ = job.answer(contiguous(best.centres * unit))
            self.labels_ = job.answer(best.labels)
            self.inertia_, self.n_iter_ = best.inertia * unit * unit, best.n_iter
            self._n_features_out = self.n_clusters
            found = int(rows.place.xp.count_nonzero(bincount(best.labels, self.n_clusters)))
        if found < self.n_clusters:
            message = f"Only {found} of {self.n_clusters} clusters have rows; there may be too few distinct"
            warnings.warn(f"{message} ones. Lower n_clusters.", GpudmWarning, stacklevel=2)
        if not best.converged and self.tol > 0:
            warnings.warn(
                f"k-means was still moving after {best.n_iter} iterations. Raise max_iter.",
                GpudmWarning,
                stacklevel=2,
            )
        return self

    def _starts(self, rows: Rows, weights: Array | None, given: Array | None) -> list[Array]:
        if given is not None:
            return [given]
        generator = host_generator(self.random_state)
        draw, usual_count = (random_rows, 10) if self.init == "random" else (kmeans_plus_plus, 1)
        count = usual_count if self.n_init == "auto" else self.n_init
        return [draw(rows, self.n_clusters, weights, generator) for _ in range(count)]

    def predict(self, X: Any) -> Array:
        with self._applying(X) as job:
            rows, centres, bounds, _ = in_safe_units(job.rows, self.cluster_centers_)
            return job.answer(rows.collect(lambda _, block: nearest_centre(block, centres, bounds)))

    def transform(self, X: Any) -> Array:
        """(n, n_clusters) distances to the centres."""
        with self._applying(X) as job:
            rows, centres, _, unit = in_safe_units(job.rows, self.cluster_centers_)
            if isinstance(rows, SparseRows):
                from gpudm.kernels.sparse_rows import squares_to_centres  # Numba is slow to import

                return np.sqrt(squares_to_centres(rows.whole(), centres)).T * unit
            return job.answer(rows.collect(lambda _, block: direct_distances(block, centres, 2) * unit))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The negated inertia of X, as scikit-learn's searches expect."""
        with self._applying(X) as job:
            rows, centres, bounds, unit = in_safe_units(job.rows, self.cluster_centers_)
            squares = rows.collect(
                lambda _, b: squares_to_own_centre(b, centres, nearest_centre(b, centres, bounds))
            )
            weights = as_weights(sample_weight, rows)
            return -float(rows.place.xp.sum(squares if weights is None else squares * weights)) * unit * unit
