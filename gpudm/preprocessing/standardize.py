"""Z-scores."""

from dataclasses import dataclass

import numpy as np

from gpudm.backend import Array
from gpudm.core import Rows, register
from gpudm.preprocessing.base import ColumnStep, column_sums


@register("standardize")
@dataclass(eq=False, repr=False, kw_only=True)
class StandardScaler(ColumnStep):
    """Give each column mean 0 and variance 1, in any units. A constant column becomes 0.

    Parameters
    ----------
    with_mean, with_std : bool, default=True
        Whether to centre, and whether to scale.

    Attributes
    ----------
    mean_, scale_ : (d,) float64 arrays
    """

    with_mean: bool = True
    with_std: bool = True

    def _learn(self, rows: Rows) -> dict[str, Array]:
        xp, n, frame = rows.place.xp, rows.shape[0], rows.frame
        origin = rows.place.put(frame.origin)
        # Relative to its range, no column's squares overflow or vanish.
        ranges = rows.place.put(np.where(frame.high > frame.low, frame.high - frame.low, 1.0))
        offset = column_sums(rows, lambda tile: (tile - origin) / ranges) / n
        deviation = xp.sqrt(column_sums(rows, lambda tile: ((tile - origin) / ranges - offset) ** 2) / n)
        return {"mean_": origin + offset * ranges, "scale_": xp.where(deviation > 0, deviation * ranges, 1.0)}

    def _change(self, tile: Array, *learnt: Array) -> Array:
        mean, scale = learnt
        centred = tile - mean if self.with_mean else tile
        return centred / (scale if self.with_std else 1.0)
