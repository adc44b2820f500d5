"""Scaling to a range."""

from dataclasses import dataclass, field
from typing import Annotated, Any

from annotated_types import Len

from gpudm.backend import Array, to_host
from gpudm.backend.ops import as_float64
from gpudm.core import Rows, register
from gpudm.core.moments import column_ranges
from gpudm.core.sparse_tables import with_values
from gpudm.errors import InputError
from gpudm.preprocessing.base import InvertibleStep, to_device_of


@register("min_max")
@dataclass(eq=False, repr=False, kw_only=True)
class MinMaxScaler(InvertibleStep):
    """Stretch each column over `feature_range`, in any units. A constant column goes to its lower end.

    New rows can fall outside the range. Sparse rows stay sparse if their zeros stay 0.

    Parameters
    ----------
    feature_range : pair of floats, default=(0, 1)
        Where each column's least and greatest training values go.

    Attributes
    ----------
    data_min_, data_max_, data_range_ : (d,) float64 arrays
        Each column's least and greatest training value, and their difference.
    """

    takes_vectors = False
    keeps_sparse = True

    feature_range: tuple[float, float] | Annotated[list[float], Len(2, 2)] = field(
        default=(0.0, 1.0), kw_only=False
    )

    def check_parameters(self) -> None:
        super().check_parameters()
        if self.feature_range[0] >= self.feature_range[1]:
            raise InputError(f"feature_range is {list(self.feature_range)}. Put the smaller number first.")

    def _fit(self, rows: Rows, y: Any) -> None:
        self.data_min_, self.data_max_, self.data_range_ = (
            rows.bounds.low,
            rows.bounds.high,
            column_ranges(rows),
        )

    def _transform(self, tile: Array) -> Array:
        low, high = self.feature_range
        shares = as_float64(tile) - to_device_of(self.data_min_, tile)
        shares /= to_device_of(self.data_range_, tile)
        return shares if (low, high) == (0, 1) else low + shares * (high - low)

    def _transform_sparse(self, table: Array) -> Array | None:
        if self.feature_range[0] or to_host(self.data_min_).any():
            return None
        ranges = to_host(self.data_range_)[table.indices]
        return with_values(table, table.data / ranges * self.feature_range[1])

    def _inverse_transform(self, tile: Array) -> Array:
        low, high = self.feature_range
        return to_device_of(self.data_min_, tile) + (tile - low) / (high - low) * to_device_of(
            self.data_range_, tile
        )
