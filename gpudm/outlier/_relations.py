"""Columns that the others predict well, and how far a row departs from those predictions."""

from typing import NamedTuple, Self

import numpy as np

from gpudm.backend import Array, namespace, placement_of
from gpudm.backend.ops import as_float64
from gpudm.core import saved

_ROWS_PER_COLUMN = 10
_MOST_UNEXPLAINED = 0.5  # of a column's variance
_RIDGE = 0.01  # no relation is taken to be tighter than a tenth of a standard deviation


@saved("column_relations")
class Relations(NamedTuple):
    """Ridge regressions of each column on those that come from the table's other columns."""

    mean: Array
    deviation: Array
    weights: Array  # (width, relations): from centred values to standardised residuals

    @classmethod
    def fit(cls, table: Array, widths: list[int]) -> tuple[Self, Array]:
        """Also each row's leverage. `widths` counts the columns that come from each of the table's."""
        (n, width), mean, deviation = table.shape, table.mean(axis=0), table.std(axis=0)
        if n < _ROWS_PER_COLUMN * width:
            return cls(mean, deviation, np.zeros((width, 0))), np.zeros(n)
        units = np.where(np.ptp(table, axis=0) > 0, deviation, np.inf)
        standard = (table - mean) / units
        covariance = standard.T @ standard / n + _RIDGE * np.eye(width)
        precision = np.linalg.inv(covariance)
        blocks = map(slice, np.cumsum([0, *widths[:-1]]), np.cumsum(widths))
        residuals = np.hstack([precision[:, own] @ np.linalg.inv(precision[own, own]) for own in blocks])
        unexplained = np.sum(residuals * (covariance @ residuals), axis=0)
        is_tight = (unexplained < _MOST_UNEXPLAINED) & np.isfinite(units)
        weights = residuals[:, is_tight] / np.sqrt(unexplained[is_tight]) / units[:, None]
        return cls(mean, deviation, weights), np.vecdot(standard @ precision, standard) / n

    @property
    def standard_weights(self) -> Array:
        """How much each column takes part in each relation."""
        return np.abs(self.deviation[:, None] * self.weights)

    def residuals(self, table: Array, is_missing: Array) -> Array:
        """In standard deviations, which a missing value widens by all that it could have been."""
        xp, put = namespace(table), placement_of(table).put
        residuals = abs((table - put(self.mean)) @ put(self.weights))
        if bool(xp.any(is_missing)):
            residuals /= xp.sqrt(1 + as_float64(is_missing) @ put(self.standard_weights**2))
        return residuals

    def largest_residuals(self, table: Array, is_missing: Array) -> Array:
        if not self.weights.shape[1]:
            return namespace(table).zeros_like(table[:, 0])
        return namespace(table).max(self.residuals(table, is_missing), axis=1)
