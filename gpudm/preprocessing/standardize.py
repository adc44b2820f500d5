"""Z-scores."""

from dataclasses import dataclass

from gpudm.backend import Array
from gpudm.core import Rows, register
from gpudm.core.moments import mean_and_scale
from gpudm.preprocessing.base import ColumnStep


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
        mean, scale = mean_and_scale(rows)
        return {"mean_": mean, "scale_": scale}

    def _change(self, tile: Array, *learnt: Array) -> Array:
        mean, scale = learnt
        centred = tile - mean if self.with_mean else tile
        return centred / (scale if self.with_std else 1.0)
