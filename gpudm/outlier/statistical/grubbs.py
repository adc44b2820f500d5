"""Grubbs's test, repeated until it finds no more."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from gpudm.backend import Array, to_host
from gpudm.core import ArrayRows, Rows, register
from gpudm.core.moments import is_constant, mean_and_scale
from gpudm.core.parameters import ProperShare
from gpudm.errors import InputError
from gpudm.outlier._flag_rule import SetDetector
from gpudm.outlier.statistical._base import MeasurementDetector
from gpudm.outlier.statistical.zscore import largest_z

_FEWEST_ROWS = 3
_LEAST_LEFT = 1e-4  # of a sum of squares; below it, subtraction has cost too many digits


def critical_value(n: int, alpha: float) -> float:
    t = float(stdtrit(n - 2, alpha / (2 * n)))
    return (n - 1) / math.sqrt(n) / math.sqrt(1 + (n - 2) / (t * t))


def _surviving(ordered: Array, alpha: float) -> Array:
    """The ascending values that are left once the test stops rejecting the furthest."""
    while len(ordered) >= _FEWEST_ROWS and not is_constant(ArrayRows(ordered[[0, -1], None]))[0]:
        origin, unit = float(ordered[len(ordered) // 2]), float(ordered[-1]) - float(ordered[0])
        values = (ordered.astype(np.float64) - origin) / unit
        low, high, mean = 0, len(values), float(values.mean())
        squares = at_first = len(values) * float(values.var())
        while (n := high - low) >= _FEWEST_ROWS and squares > _LEAST_LEFT * at_first:
            below, above = float(values[low]) - mean, float(values[high - 1]) - mean
            gap = above if above >= -below else below
            if abs(gap) <= critical_value(n, alpha) * math.sqrt(squares / (n - 1)):
                return ordered[low:high]
            low, high = (low, high - 1) if gap > 0 else (low + 1, high)
            mean, squares = mean - gap / (n - 1), squares - gap * gap * n / (n - 1)
        ordered = ordered[low:high]
    return ordered


@register("grubbs")
@dataclass(eq=False, repr=False, kw_only=True)
class Grubbs(MeasurementDetector, SetDetector):
    """Sample standard deviations from the mean of one column that is taken to be normal.

    By default the furthest value is tested, flagged and removed, until one passes.

    Parameters
    ----------
    alpha : float, default=0.05
        The significance of each two-sided test.

    Attributes
    ----------
    mean_, scale_ : (1,) float64 arrays
        The mean and the sample standard deviation of all training rows.

    References
    ----------
    .. [1] Grubbs. "Procedures for Detecting Outlying Observations in Samples." Technometrics 1969.
    """

    rule_parameters = None

    alpha: ProperShare = 0.05

    def check_shape(self, n_rows: int, n_features: int) -> None:
        if n_rows < _FEWEST_ROWS:
            raise InputError(
                f"Grubbs's test needs at least {_FEWEST_ROWS} rows, and there are {n_rows} "
                f"(n_samples={n_rows}). Give more, or use zscore."
            )
        super().check_shape(n_rows, n_features)
        if (width := self._width(n_features)) > 1:
            raise InputError(
                f"Grubbs's test takes one column, and there are {width}. Name one under `columns`, "
                "or use zscore or mahalanobis."
            )

    def _fit_scores(self, rows: Rows) -> Array:
        rows, n = self._choose(rows), rows.shape[0]
        self.mean_, scale = mean_and_scale(rows)
        self.scale_ = scale * math.sqrt(n / (n - 1))
        scores = largest_z(rows, self.mean_, self.scale_)
        if not self._rules_given():
            xp, critical = rows.place.xp, critical_value(n, self.alpha)
            flags = scores > critical
            if bool(xp.any(flags)):
                values = rows.whole()[:, 0]
                left = _surviving(to_host(xp.sort(values, stable=False)), self.alpha)
                flags = (values < float(left[0])) | (values > float(left[-1]))
            self._keep_rule(flags, critical)
        return scores

    def _new_scores(self, rows: Rows) -> Array:
        return largest_z(self._chosen(rows), self.mean_, self.scale_)
