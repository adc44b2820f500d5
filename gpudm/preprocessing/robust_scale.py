"""Robust scaling, by the median and a quantile range."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from annotated_types import Len

from gpudm.backend import Array, to_host
from gpudm.backend.ops import as_float64
from gpudm.core import Rows, register
from gpudm.errors import InputError
from gpudm.preprocessing.base import InvertibleStep, map_columns, to_device_of


@register("robust_scale")
@dataclass(eq=False, repr=False, kw_only=True)
class RobustScaler(InvertibleStep):
    """Subtract each column's median, and divide by its interquartile range, unless that is 0.

    Missing values stay missing. Extreme values stay extreme; `power_transform` pulls them in.

    Parameters
    ----------
    with_centering, with_scaling : bool, default=True
        Whether to centre, and whether to scale.
    quantile_range : pair of floats, default=(25, 75)
        The percentiles whose distance is the scale.

    Attributes
    ----------
    center_, scale_ : (d,) float64 arrays
        What is subtracted, and divided by.

    Examples
    --------
    >>> from gpudm.preprocessing import RobustScaler
    >>> RobustScaler().fit_transform([[1.0], [2], [3], [4], [1003]]).ravel().tolist()
    [-1.0, -0.5, 0.0, 0.5, 500.0]
    """

    allows_missing = True
    takes_vectors = False

    with_centering: bool = True
    with_scaling: bool = True
    quantile_range: tuple[float, float] | Annotated[list[float], Len(2, 2)] = (25.0, 75.0)

    def check_parameters(self) -> None:
        super().check_parameters()
        if not 0 <= self.quantile_range[0] < self.quantile_range[1] <= 100:
            raise InputError(
                f"quantile_range is {list(self.quantile_range)}. Give two percentiles from 0 to 100, "
                "the smaller first."
            )

    def _fit(self, rows: Rows, y: Any) -> None:
        def percentiles(column: Array) -> Array:
            values = to_host(column).astype(np.float64)
            values = values[~np.isnan(values)]
            return np.percentile(values, [50, *self.quantile_range]) if len(values) else np.zeros(3)

        median, low, high = np.array(map_columns(percentiles, rows)).T
        self.center_ = median * self.with_centering
        self.scale_ = np.where((high > low) & self.with_scaling, high - low, 1.0)

    def _transform(self, tile: Array) -> Array:
        return (as_float64(tile) - to_device_of(self.center_, tile)) / to_device_of(self.scale_, tile)

    def _inverse_transform(self, tile: Array) -> Array:
        return tile * to_device_of(self.scale_, tile) + to_device_of(self.center_, tile)
