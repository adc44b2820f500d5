"""Gaussian mixtures."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.base import DensityMixin
from sklearn.utils.validation import check_is_fitted

from gpudm.backend import HOST, Array, Placement, placement_of, to_host
from gpudm.backend.blas import single_threaded_blas
from gpudm.backend.memory import require
from gpudm.backend.ops import as_float64
from gpudm.backend.progress import tracked
from gpudm.cluster.centroids._lloyd import lloyd_for
from gpudm.cluster.centroids._seeding import kmeans_plus_plus, random_rows
from gpudm.cluster.centroids.kmeans import KMeans
from gpudm.cluster.mixture import _covariance
from gpudm.cluster.mixture._covariance import CovarianceType
from gpudm.cluster.mixture._em import EM, EMSolution, Estimate, score_rows
from gpudm.core import Estimator, Rows, Seed, host_generator, register, saved
from gpudm.core.parameters import Count, NonNegative
from gpudm.core.workload import cpu_seconds
from gpudm.errors import GpudmWarning, InputError
from gpudm.kernels.column_bounds import ColumnBounds
from gpudm.kernels.e_step import FLOAT64_RANGE, EStep, Gaussians
from gpudm.kernels.nearest_centre import nearest_centre

Start: TypeAlias = Literal["kmeans", "k-means++", "random", "random_from_data"]
Given: TypeAlias = np.ndarray | list[float] | list[list[float]] | list[list[list[float]]] | None

_USUAL_ITERATIONS = 30
_DIAGONAL_COST = 4  # in rows of a full covariance
_COPIES_OF_COVARIANCES = 12  # alive at once during an iteration


@register("gmm")
@saved(inflation="_inflation")
@dataclass(eq=False, repr=False)
class GaussianMixture(DensityMixin, Estimator):
    """A mixture of Gaussians, fitted by expectation maximisation.

    Parameters
    ----------
    n_components : int, default=1
        The number of Gaussians.
    covariance_type : 'full', 'tied', 'diag' or 'spherical', default='full'
        A covariance matrix for each component, one for all, a variance for each column, or a single one.
    tol : float, default=1e-3
        Stop when the mean log-likelihood changes by less.
    reg_covar : float, default=1e-6
        Added to every variance, in the table's own units.
    max_iter : int, default=100
        The most iterations of one start.
    n_init : int, default=1
        Starts to try, keeping the highest likelihood.
    init_params : 'kmeans', 'k-means++', 'random' or 'random_from_data', default='kmeans'
        How rows are first grouped: by k-means, by the nearest of k-means++ seeds, at random, or by the
        nearest of random rows.
    weights_init, means_init, precisions_init : arrays, optional
        Shaped as the attributes. Given means also group the rows, for whatever is not given.
    warm_start : bool, default=False
        Carry on from the last fit.

    Attributes
    ----------
    weights_, means_, covariances_ : float64 arrays
        Each component's share, mean and covariance, shaped as in scikit-learn.
    precisions_, precisions_cholesky_ : float64 arrays
        The inverses of the covariances, and their Cholesky factors.
    labels_ : (n,) int32 array
        Each training row's most probable component.
    converged_, n_iter_ : bool and int
        Whether the best start met `tol`, and its iterations.
    lower_bound_, lower_bounds_ : float and list of float
        Its last mean log-likelihood, and that of each iteration.

    References
    ----------
    .. [1] Dempster, Laird, Rubin. "Maximum Likelihood from Incomplete Data via the EM Algorithm."
       Journal of the Royal Statistical Society B, 1977.

    Examples
    --------
    >>> from gpudm.cluster import GaussianMixture
    >>> model = GaussianMixture(2, random_state=0).fit([[0.0], [1], [2], [20], [22], [24]])
    >>> sorted(model.means_[:, 0].round(3).tolist())
    [1.0, 22.0]
    """

    task = "cluster"
    least_cells_to_distribute = 40_000_000

    n_components: Count = 1
    _: KW_ONLY
    covariance_type: CovarianceType = "full"
    tol: NonNegative = 1e-3
    reg_covar: NonNegative = 1e-6
    max_iter: Count = 100
    n_init: Count = 1
    init_params: Start = "kmeans"
    weights_init: Given = None
    means_init: Given = None
    precisions_init: Given = None
    random_state: Seed = None
    warm_start: bool = False

    def check_shape(self, n_rows: int, n_features: int) -> None:
        if n_rows < max(self.n_components, 2):
            raise InputError(
                f"n_components is {self.n_components}, but there are {n_rows} rows (n_samples={n_rows}). "
                "A mixture needs two rows or more, and one for each component."
            )
        self._given(n_features)

    def memory_needed(self, n_rows: int, n_features: int) -> int:
        side = n_features if self.covariance_type in ("full", "tied") else 1
        return _COPIES_OF_COVARIANCES * 8 * self.n_components * n_features * side

    def seconds_off_gpu(self, n_rows: int, n_features: int, n_training_rows: int) -> float:
        """In both halves of an iteration, a row meets each row of each covariance."""
        side = n_features if self.covariance_type in ("full", "tied") else _DIAGONAL_COST
        meetings = 2 * min(self.max_iter, _USUAL_ITERATIONS) * self.n_components * side
        return self.n_init * cpu_seconds(n_rows, n_features, meetings)

    def can_stream(self, place: Placement) -> bool:
        return True

    def fit(self, X: Any, y: Any = None) -> Self:
        if sparse.issparse(X):
            raise InputError("GaussianMixture does not fit sparse input. Pass X.toarray().")
        with self._fitting(X) as job:
            self.fit_rows(job.rows, job.home)
        return self

    @single_threaded_blas()
    def fit_rows(self, rows: Rows, home: Placement) -> Array:
        """Fit checked rows and keep the results on `home`. Returns the rows' log densities."""
        (n, d), kind = rows.shape, self.covariance_type
        if rows.bounds.spread > FLOAT64_RANGE:
            raise InputError(f"A column spans {rows.bounds.spread:g}, too wide to square. Rescale it.")
        require(rows.place, self.memory_needed(n, d), "The covariances", "Use covariance_type 'diag'.")
        em = EM(rows, kind, self.reg_covar)
        best = max(self._solutions(em, rows), key=lambda solution: solution.lower_bounds[-1])
        (weights, means, whiteners, self._inflation), covariances = best.estimate
        densities, labels = score_rows(best.estimate.gaussians, rows, em.memos)
        roots, precisions = (
            (whiteners.mT, whiteners.mT @ whiteners) if whiteners.ndim == 3 else (whiteners, whiteners**2)
        )
        self.weights_, self.means_, self.labels_ = home.put(weights), home.put(means), home.put(labels)
        self.covariances_, self.precisions_, self.precisions_cholesky_ = (
            home.put(_covariance.to_public(kind, stack)) for stack in (covariances, precisions, roots)
        )
        self.converged_, self.n_iter_ = best.converged, len(best.lower_bounds)
        self.lower_bound_, self.lower_bounds_ = best.lower_bounds[-1], best.lower_bounds
        for message in self._concerns(best, rows):
            warnings.warn(message, GpudmWarning, stacklevel=3)
        return densities

    def fit_predict(self, X: Any, y: Any = None) -> Array:
        return self.fit(X).labels_

    def predict(self, X: Any) -> Array:
        with self._applying(X) as job:
            return job.answer(score_rows(self.gaussians(job.rows.place), job.rows)[1])

    def predict_proba(self, X: Any) -> Array:
        """(n, n_components) posterior probabilities."""
        with self._applying(X) as job:
            rows = job.rows
            size = 8 * rows.shape[0] * self.n_components
            require(rows.place, size, "The probabilities", "Pass fewer rows at a time, or call predict.")
            step = EStep(self.gaussians(rows.place), rows.bounds, rows.place.xp.float64)
            return job.answer(rows.collect(lambda _, block: step.posteriors(block)))

    def score_samples(self, X: Any) -> Array:
        """Each row's log density."""
        with self._applying(X) as job:
            return job.answer(score_rows(self.gaussians(job.rows.place), job.rows)[0])

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log density."""
        densities = self.score_samples(X)
        return float(placement_of(densities).xp.mean(densities))

    def bic(self, X: Any) -> float:
        """The Bayesian information criterion; lower is better."""
        return self._criteria(X)[0]

    def aic(self, X: Any) -> float:
        """Akaike's information criterion; lower is better."""
        return self._criteria(X)[1]

    def sample(self, n_samples: int = 1) -> tuple[Array, Array]:
        """Random rows, grouped by component, and their labels."""
        check_is_fitted(self)
        if n_samples < 1:
            raise InputError(f"n_samples is {n_samples}, but must be at least 1.")
        generator, (weights, means, whiteners, _) = host_generator(self.random_state), self.gaussians(HOST)
        counts = generator.multinomial(n_samples, weights)
        noises = (generator.standard_normal((count, means.shape[1])) for count in counts)
        spreads = [
            np.linalg.solve(whitener, noise.T).T if whitener.ndim == 2 else noise / whitener
            for whitener, noise in zip(whiteners, noises, strict=True)
        ]
        labels, home = np.repeat(np.arange(len(counts), dtype=np.int32), counts), placement_of(self.means_)
        return home.put(means[labels] + np.concatenate(spreads)), home.put(labels)

    def gaussians(self, place: Placement) -> Gaussians:
        """The fitted components, as the kernels take them."""
        weights, means = place.put(self.weights_), place.put(self.means_)
        roots = _covariance.from_public(
            self.covariance_type, place.put(self.precisions_cholesky_), means.shape[0]
        )
        return Gaussians(weights, means, roots.mT if roots.ndim == 3 else roots, self._inflation)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        return tags

    def _criteria(self, X: Any) -> tuple[float, float]:
        densities = self.score_samples(X)
        k, d = self.means_.shape
        free = _covariance.count_parameters(self.covariance_type, k, d) + k * d + k - 1
        deviance = -2 * float(placement_of(densities).xp.sum(densities))
        return deviance + free * math.log(densities.shape[0]), deviance + 2 * free

    def _solutions(self, em: EM, rows: Rows) -> Iterator[EMSolution]:
        place, (k, d) = rows.place, (self.n_components, rows.shape[1])
        if self.warm_start and hasattr(self, "converged_"):
            shapes = tuple(self.means_.shape), tuple(self.covariances_.shape)
            if shapes != ((k, d), _covariance.public_shape(self.covariance_type, k, d)):
                raise InputError("warm_start needs the last fit's columns, n_components and covariance_type.")
            covariances = _covariance.from_public(self.covariance_type, place.put(self.covariances_), k)
            yield em.run(
                Estimate(self.gaussians(place), covariances), self.max_iter, self.tol, self.lower_bound_
            )
            return
        weights, means, covariances = (None if part is None else place.put(part) for part in self._given(d))
        generator = host_generator(self.random_state)
        for _ in tracked(range(self.n_init if means is None else 1), "start"):
            if weights is None or means is None or covariances is None:
                drawn, drawn_covariances = em.start_from(*self._group(rows, means, generator))
            chosen = drawn_covariances if covariances is None else covariances
            whiteners, inflation = _covariance.whiten(self.covariance_type, chosen)
            start = Gaussians(
                drawn.weights if weights is None else weights,
                drawn.means if means is None else means,
                whiteners,
                float(place.xp.max(inflation)),
            )
            yield em.run(Estimate(start, chosen), self.max_iter, self.tol)

    def _group(
        self, rows: Rows, centres: Array | None, generator: np.random.Generator
    ) -> tuple[Array, Array]:
        """Starting labels, and a centre for each."""
        k = self.n_components
        if centres is None:
            draw = kmeans_plus_plus if self.init_params in ("kmeans", "k-means++") else random_rows
            centres = draw(rows, k, None, generator)
            if self.init_params == "random":
                labels = generator.permutation(np.arange(rows.shape[0]) % k).astype(np.int32)
                return rows.place.put(labels), centres
            if self.init_params == "kmeans":
                found = lloyd_for(rows, k, None, rows.bounds).run(centres, KMeans.max_iter, KMeans.tol)
                return found.labels, found.centres
        bounds = rows.bounds.covering(ColumnBounds.of(centres))
        return rows.collect(lambda _, block: nearest_centre(block, centres, bounds)), centres

    @single_threaded_blas()
    def _given(self, d: int) -> tuple[Array | None, Array | None, Array | None]:
        """The checked weights, means and covariances that the start is to have, on the host."""
        k, kind = self.n_components, self.covariance_type
        weights = _checked("weights_init", self.weights_init, (k,))
        means = _checked("means_init", self.means_init, (k, d))
        precisions = _checked("precisions_init", self.precisions_init, _covariance.public_shape(kind, k, d))
        if weights is not None and (weights.min() <= 0 or abs(weights.sum() - 1) > 1e-6):
            raise InputError(
                f"weights_init must be above 0 and add up to 1, but adds up to {weights.sum():g}."
            )
        if precisions is None:
            return weights, means, None
        precisions = _covariance.from_public(kind, precisions, k)
        roots, inflation = _covariance.whiten(kind, precisions)
        full = precisions.ndim == 3
        if np.isnan(inflation).any() or (
            full and not np.allclose(precisions, precisions.mT, atol=1e-6 * precisions.max())
        ):
            raise InputError("precisions_init must be symmetric and positive definite.")
        return weights, means, roots.mT @ roots if full else roots**2

    def _concerns(self, solution: EMSolution, rows: Rows) -> Iterator[str]:
        if not solution.converged and self.tol > 0:
            yield f"The mixture was still improving after {self.n_iter_} iterations. Raise max_iter or tol."
        if solution.relative_ridge:
            yield (
                f"Some columns depend on others, and reg_covar={self.reg_covar:g} is lost in rounding at "
                f"their scale, so {solution.relative_ridge:g} of each variance took its place. Rescale them."
            )
        counts = to_host(self.weights_) * rows.shape[0]
        if (found := int(np.count_nonzero(counts > 0.01))) < len(counts):
            yield f"Only {found} of {len(counts)} components have rows. Lower n_components."
        spread = to_host(_covariance.variances(solution.estimate.covariances))
        ranges = rows.bounds.high - rows.bounds.low
        flat = (spread < 2 * self.reg_covar)[counts > 0.01]
        if (
            swamped := np.flatnonzero(flat.all(axis=0) & (ranges > 0) & (ranges**2 < 100 * self.reg_covar))
        ).size:
            yield (
                f"reg_covar={self.reg_covar:g} is larger than the variance of column {swamped[0]} "
                "(counting from 0), so the mixture barely sees it. Rescale the columns, or lower reg_covar."
            )
        elif collapsed := int(flat.all(axis=1).sum()):
            yield (
                f"{collapsed} of {len(counts)} components shrank to a point, where reg_covar alone sets the "
                "density. Lower n_components, or raise reg_covar."
            )


def _checked(name: str, value: Given, shape: tuple[int, ...]) -> Array | None:
    if value is None:
        return None
    try:
        array = as_float64(to_host(value))
    except ValueError:
        raise InputError(f"{name} must be an array of numbers with shape {shape}.") from None
    if array.shape != shape or not np.isfinite(array).all():
        raise InputError(f"{name} has shape {array.shape}, and must hold finite numbers with shape {shape}.")
    return array
