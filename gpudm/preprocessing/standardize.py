"""Z-scores."""

from dataclasses import dataclass

from gpudm.backend import Array, namespace
from gpudm.core import Rows, register
from gpudm.core.moments import mean_and_scale, rounding_noise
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
    noise_ : (d,) float64 array, the range of columns that vary by rounding alone
    """

    with_mean: bool = True
    with_std: bool = True

    def _learn(self, rows: Rows) -> dict[str, Array]:
        mean, scale = mean_and_scale(rows)
        return {"mean_": mean, "scale_": scale, "noise_": rounding_noise(rows)}

    def _change(self, tile: Array, *learnt: Array) -> Array:
        mean, scale, noise = learnt
        # Left in, rounding would look like a real column of tiny units to whatever scales next.
        tile = namespace(tile).where(abs(tile - mean) <= noise, mean, tile)
        centred = tile - mean if self.with_mean else tile
        return centred / (scale if self.with_std else 1.0)
