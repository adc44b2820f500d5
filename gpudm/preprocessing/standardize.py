"""Z-scores."""

from dataclasses import dataclass
from typing import Any

from gpudm.backend import Array, namespace, to_host
from gpudm.core import Rows, register, saved
from gpudm.core.columns import Column
from gpudm.core.moments import mean_and_scale, rounding_noise
from gpudm.preprocessing.base import InvertibleStep, beside


@register("standardize")
@saved(has_noise="_has_noise")
@dataclass(eq=False, repr=False, kw_only=True)
class StandardScaler(InvertibleStep):
    """Give each column mean 0 and variance 1, in any units. A constant column becomes 0.

    In a run, the columns of `one_hot` stay 0 and 1 unless `columns` names them: scaled, a rare category
    would outweigh every measurement.

    Parameters
    ----------
    with_mean, with_std : bool, default=True
        Whether to centre, and whether to scale.

    Attributes
    ----------
    mean_, scale_ : (d,) float64 arrays
        The columns' means and standard deviations.
    noise_ : (d,) float64 array
        The range of each column that varies by rounding alone.
    """

    with_mean: bool = True
    with_std: bool = True

    def _choose(self) -> list[int]:
        chosen = super()._choose()
        return [
            at for at in chosen if self.columns is not None or self.columns_[at].kind != "asymmetric_binary"
        ]

    def _learn(self, rows: Rows, y: Any) -> None:
        self.mean_, self.scale_ = mean_and_scale(rows)
        self.noise_ = rounding_noise(rows)
        self._has_noise = bool(to_host(self.noise_).any())

    def _made(self) -> list[Column]:
        shifts = (to_host(self.mean_) * self.with_mean).tolist()
        scales = (to_host(self.scale_) ** self.with_std).tolist()
        return [
            Column(one.name, shift=one.shift + one.scale * shift, scale=one.scale * scale)
            for one, shift, scale in zip(self._chosen_columns, shifts, scales, strict=True)
        ]

    def _change(self, tile: Array) -> Array:
        mean, tile = beside(self.mean_, tile), beside(tile, tile)
        if self._has_noise:  # left in, it would look like a real column of tiny units to whatever scales next
            tile = namespace(tile).where(abs(tile - mean) <= beside(self.noise_, tile), mean, tile)
        centred = tile - (mean if self.with_mean else 0.0)
        centred /= beside(self.scale_, tile) if self.with_std else 1.0
        return centred

    def _restore(self, tile: Array) -> Array:
        scaled = tile * (beside(self.scale_, tile) if self.with_std else 1.0)
        return scaled + (beside(self.mean_, tile) if self.with_mean else 0.0)
