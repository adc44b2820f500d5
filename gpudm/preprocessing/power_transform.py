"""Power transforms, which pull in a long tail."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from gpudm.backend import Array, namespace, to_host
from gpudm.backend.ops import as_float64
from gpudm.core import Rows, register
from gpudm.core.moments import known_means
from gpudm.errors import InputError
from gpudm.preprocessing.base import InvertibleStep, map_columns, to_device_of

_MOST_VALUES = 100_000


@register("power_transform")
@dataclass(eq=False, repr=False, kw_only=True)
class PowerTransformer(InvertibleStep):
    """Raise each column to the power that makes it most nearly normal. For money, that is near a logarithm.

    Missing values stay missing.

    Parameters
    ----------
    method : 'yeo-johnson' or 'box-cox', default='yeo-johnson'
        'box-cox' takes positive values only.
    standardize : bool, default=True
        Whether the results get mean 0 and variance 1.

    Attributes
    ----------
    lambdas_ : (d,) float64 array
        The powers, by maximum likelihood; past 100,000 rows, that of as many quantiles. 0 is the logarithm.
    mean_, scale_ : (d,) float64 arrays
        What is then subtracted, and divided by.

    References
    ----------
    .. [1] Yeo, Johnson. "A New Family of Power Transformations to Improve Normality or Symmetry."
       Biometrika, 2000.

    Examples
    --------
    >>> from gpudm.preprocessing import PowerTransformer
    >>> PowerTransformer(method="box-cox").fit_transform([[1.0], [10], [100]]).round(2) + 0
    array([[-1.22],
           [ 0.  ],
           [ 1.22]])
    """

    allows_missing = True
    takes_vectors = False

    method: Literal["yeo-johnson", "box-cox"] = field(default="yeo-johnson", kw_only=False)
    standardize: bool = True

    def _fit(self, rows: Rows, y: Any) -> None:
        self.lambdas_ = np.array(map_columns(self._likeliest_power, rows))
        self.mean_, self.scale_ = np.zeros(rows.shape[1]), np.ones(rows.shape[1])
        if self.standardize:
            self.mean_ = to_host(known_means(rows.transformed(self._transform)))
            spreads = np.sqrt(
                to_host(known_means(rows.transformed(lambda block: self._transform(block) ** 2)))
            )
            self.scale_ = np.where(spreads > 0, spreads, 1.0)

    def _likeliest_power(self, column: Array) -> float:
        from scipy import stats

        values = self._in_range(to_host(column).astype(np.float64))
        values = np.sort(values[~np.isnan(values)])
        if len(values) > _MOST_VALUES:
            values = values[((np.arange(_MOST_VALUES) + 0.5) * len(values) / _MOST_VALUES).astype(np.intp)]
        if not len(values) or values[0] == values[-1]:
            return 1.0
        if self.method == "box-cox":
            return float(stats.boxcox_normmax(values, method="mle"))
        return float(stats.yeojohnson_normmax(values))

    def _in_range(self, values: Array) -> Array:
        if self.method == "box-cox" and bool(namespace(values).any(values <= 0)):
            raise InputError("method 'box-cox' takes only values above 0. Use 'yeo-johnson'.")
        return values

    def _powers(self, tile: Array) -> tuple[Array, Array]:
        """Each cell's sign and power. Yeo-Johnson mirrors the negative values."""
        xp, powers = namespace(tile), to_device_of(self.lambdas_, tile)
        is_mirrored = (tile < 0) & (self.method == "yeo-johnson")
        return 1 - 2 * as_float64(is_mirrored), xp.where(is_mirrored, 2 - powers, powers)

    def _transform(self, tile: Array) -> Array:
        xp, tile = namespace(tile), self._in_range(as_float64(tile))
        signs, powers = self._powers(tile)
        logs = xp.log(tile) if self.method == "box-cox" else xp.log1p(abs(tile))
        raised = xp.where(powers == 0, logs, xp.expm1(powers * logs) / xp.where(powers == 0, 1.0, powers))
        return (signs * raised - to_device_of(self.mean_, tile)) / to_device_of(self.scale_, tile)

    def _inverse_transform(self, tile: Array) -> Array:
        xp, tile = namespace(tile), tile * to_device_of(self.scale_, tile) + to_device_of(self.mean_, tile)
        signs, powers = self._powers(tile)
        raised = signs * tile
        logs = xp.where(powers == 0, raised, xp.log1p(powers * raised) / xp.where(powers == 0, 1.0, powers))
        return xp.exp(logs) if self.method == "box-cox" else signs * xp.expm1(logs)
