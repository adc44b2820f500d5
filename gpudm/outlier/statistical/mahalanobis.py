"""Distance from the mean, in the units of the table's covariance."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from gpudm.backend import Array, Placement, to_host
from gpudm.backend.ops import as_float64
from gpudm.core import Rows, register
from gpudm.core.moments import column_ranges, is_constant, known_means
from gpudm.core.parameters import ProperShare
from gpudm.errors import InputError
from gpudm.outlier.statistical._base import MeasurementDetector, projected_lengths, rounding_of
from gpudm.preprocessing.projection import scatter

_SQUARABLE = 1e100


@register("mahalanobis")
@dataclass(eq=False, repr=False, kw_only=True)
class Mahalanobis(MeasurementDetector):
    """The Mahalanobis distance D under the maximum-likelihood covariance.

    Parameters
    ----------
    alpha : float, default=0.025
        By default, a D² in this upper tail of the chi-squared distribution flags.

    Attributes
    ----------
    mean_ : (d,) float64 array
        The columns' means.
    whitener_ : (d, rank_) float64 array
        D is the length of (row - mean_) @ whitener_.
    rank_ : int
        The degrees of freedom. Constant and collinear columns add none.

    Notes
    -----
    The pseudo-inverse is of the correlations, so that a column in small units is not taken for rounding.
    """

    overfits_below = 10
    rule_parameters = ("alpha",)

    alpha: ProperShare = 0.025

    def check_shape(self, n_rows: int, n_features: int) -> None:
        super().check_shape(n_rows, n_features)
        if n_rows <= (width := self._width(n_features)) + 1:
            raise InputError(
                f"With {n_rows} rows (n_samples={n_rows}) of {width} column(s), all are equally far from "
                f"the mean. Give at least {width + 2} rows, or use pca_outlier or knn_distance."
            )

    def memory_needed(self, n_rows: int, n_features: int) -> int:
        return 48 * self._width(n_features) ** 2

    def can_stream(self, place: Placement) -> bool:
        return True

    def _fit_scores(self, rows: Rows) -> Array:
        rows = self._choose(rows)
        self.mean_ = known_means(rows)
        self.whitener_ = rows.place.put(_whitener(rows, self.mean_))
        self.rank_ = int(self.whitener_.shape[1])
        return self._distances(rows)

    def _new_scores(self, rows: Rows) -> Array:
        return self._distances(self._chosen(rows))

    def _distances(self, rows: Rows) -> Array:
        return projected_lengths(rows, self.mean_, self.whitener_.mT, 1.0)

    def _own_threshold(self, scores: Array) -> float:
        return math.sqrt(chdtri(max(1, self.rank_), self.alpha))


def _whitener(rows: Rows, mean: Array) -> Array:
    (n, d), varying, rounding = rows.shape, np.flatnonzero(~is_constant(rows)), rounding_of(rows)
    ranges, units = column_ranges(rows), np.ones(d)
    if np.any(np.abs(np.log(to_host(ranges))) > math.log(_SQUARABLE)):
        rows, units = rows.transformed(lambda block: as_float64(block) / ranges), to_host(ranges)
        mean = mean / ranges
    covariance = to_host(rows.add_up(lambda _, b: scatter(b, mean, 1.0)))[np.ix_(varying, varying)] / n
    deviations = np.sqrt(np.diag(covariance))
    variances, axes = np.linalg.eigh(covariance / deviations / deviations[:, None])
    axes = axes / (deviations * units[varying])[:, None]
    # A direction counts if it varies by more than the rounding of its values, and of this arithmetic.
    noise = np.sum((axes * rounding[varying, None] / 2) ** 2, axis=0)
    noise = np.minimum(noise, 1e-6) + 16 * d * np.finfo(float).eps * variances.max(initial=0)
    counted = variances > noise
    whitener = np.zeros((d, int(counted.sum())))
    whitener[varying] = axes[:, counted] / np.sqrt(variances[counted])
    return whitener
