"""Outlier scores from a Gaussian mixture."""

import warnings
from dataclasses import KW_ONLY, dataclass
from typing import Literal

import numpy as np

from gpudm.backend import Array, Placement, to_host
from gpudm.backend.ops import gather
from gpudm.cluster.mixture._covariance import CovarianceType
from gpudm.cluster.mixture._em import score_rows
from gpudm.cluster.mixture.gaussian_mixture import GaussianMixture, Start
from gpudm.core import Rows, Seed, register, saved
from gpudm.core.parameters import Count, NonNegative, parameters_of
from gpudm.errors import GpudmWarning
from gpudm.kernels.e_step import Gaussians
from gpudm.outlier.base import Detector

_RARE_WEIGHT = 0.05


@register("mixture")
@saved(counted="_counted")
@dataclass(eq=False, repr=False)
class MixtureOutlier(Detector):
    """Rows that a Gaussian mixture finds unlikely.

    Parameters
    ----------
    n_components : int, default=2
        The number of Gaussians.
    scoring : 'density' or 'posterior', default='density'
        Minus the log density, or the probability of not belonging to the heaviest component.
    covariance_type, tol, reg_covar, max_iter, n_init, init_params, random_state
        As for GaussianMixture.

    Attributes
    ----------
    mixture_ : GaussianMixture
        The fitted mixture.

    Notes
    -----
    EM may give a few remote rows a component of their own, which then fits them exactly; PyOD ranks
    those rows as the most ordinary. Here the density leaves out a component that holds under 5% of
    the rows and has collapsed: they are too few to determine its covariance, or share a value that
    the heaviest component's rows do not.
    """

    overfits_below = 10

    n_components: Count = 2
    _: KW_ONLY
    scoring: Literal["density", "posterior"] = "density"
    covariance_type: CovarianceType = "full"
    tol: NonNegative = 1e-3
    reg_covar: NonNegative = 1e-6
    max_iter: Count = 100
    n_init: Count = 1
    init_params: Start = "kmeans"
    random_state: Seed = None

    def check_shape(self, n_rows: int, n_features: int) -> None:
        super().check_shape(n_rows, n_features)
        self._unfitted().check_shape(n_rows, n_features)

    def memory_needed(self, n_rows: int, n_features: int) -> int:
        return self._unfitted().memory_needed(n_rows, n_features)

    def _unfitted(self) -> GaussianMixture:
        shared = parameters_of(GaussianMixture).keys() & parameters_of(MixtureOutlier).keys()
        return GaussianMixture(**{name: getattr(self, name) for name in shared})

    def _fit_scores(self, rows: Rows) -> Array:
        self.mixture_ = self._unfitted()
        self.mixture_.n_features_in_ = rows.shape[1]
        densities = self.mixture_.fit_rows(rows, rows.place)
        weights, (n, d) = to_host(self.mixture_.weights_), rows.shape
        if self.scoring == "posterior":
            self._counted = np.flatnonzero(np.arange(len(weights)) != weights.argmax())
            return self._new_scores(rows)
        too_few = d if self.covariance_type == "full" else 1
        flat = self._flat_directions()
        determined = (weights * n > too_few + 0.5) & (flat <= flat[weights.argmax()])
        sound = determined | (weights >= min(_RARE_WEIGHT, weights.max()))
        self._counted = np.flatnonzero(sound)
        if sound.all():
            return -densities
        message = f"{np.sum(~sound)} of {len(sound)} components are too small and flat to count"
        warnings.warn(f"{message}, so the others scored their rows.", GpudmWarning, stacklevel=3)
        return self._new_scores(rows)

    def _flat_directions(self) -> Array:
        """For each component, in how many directions its rows vary by less than the ridge."""
        covariances, k = to_host(self.mixture_.covariances_), self.n_components
        if self.covariance_type == "tied":
            return np.zeros(k)
        variances = (
            np.linalg.eigvalsh(covariances) if self.covariance_type == "full" else covariances.reshape(k, -1)
        )
        return np.sum(variances <= 2 * self.reg_covar, axis=1)

    def _new_scores(self, rows: Rows) -> Array:
        xp = rows.place.xp
        if len(self._counted) == 0:
            return rows.collect(lambda _, block: xp.zeros_like(block[:, 0], dtype=xp.float64))
        counted = score_rows(self._counted_components(rows.place), rows)[0]
        if self.scoring == "density":
            return -counted
        # The other components' share, unlike 1 minus the heaviest's, keeps its digits when it is small.
        excess = counted - score_rows(self.mixture_.gaussians(rows.place), rows)[0]
        return xp.exp(xp.clip(excess, max=0.0))

    def _counted_components(self, place: Placement) -> Gaussians:
        *arrays, inflation = self.mixture_.gaussians(place)
        weights, means, whiteners = (gather(array, place.put(self._counted)) for array in arrays)
        return Gaussians(weights, means, whiteners, inflation)
