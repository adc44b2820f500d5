"""Filling missing values."""

from dataclasses import dataclass
from typing import Literal

from gpudm.backend import Array, namespace
from gpudm.backend.ops import as_float64
from gpudm.core import Rows, register
from gpudm.core.inputs import LARGEST_VALUE, refuse_cells
from gpudm.core.moments import column_sums
from gpudm.preprocessing.base import ColumnStep


@register("impute")
@dataclass(eq=False, repr=False, kw_only=True)
class SimpleImputer(ColumnStep):
    """Replace NaN by the column's mean. A column with no values is kept, as zeros.

    Attributes
    ----------
    statistics_ : (d,) float64 array
    """

    allows_missing = True

    strategy: Literal["mean"] = "mean"

    def _learn(self, rows: Rows) -> dict[str, Array]:
        xp = rows.place.xp
        rows.map(lambda offset, block: refuse_cells(xp.abs(as_float64(block)) > LARGEST_VALUE, block, offset))
        known = xp.clip(column_sums(rows, lambda tile: as_float64(~xp.isnan(tile))), min=1.0)
        mean = column_sums(rows, lambda tile: xp.where(xp.isnan(tile), 0.0, tile)) / known
        # A second pass removes the first one's rounding, so that a constant column stays constant.
        return {
            "statistics_": mean
            + column_sums(rows, lambda tile: xp.where(xp.isnan(tile), 0.0, tile - mean)) / known
        }

    def _change(self, tile: Array, *learnt: Array) -> Array:
        xp = namespace(tile)
        return xp.where(xp.isnan(tile), learnt[0], tile)
