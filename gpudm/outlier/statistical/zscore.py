"""Standard deviations from the mean, column by column."""

from dataclasses import dataclass

from gpudm.backend import Array, Placement
from gpudm.backend.ops import contiguous
from gpudm.core import Rows, register
from gpudm.core.moments import mean_and_scale
from gpudm.outlier.statistical._base import MeasurementDetector, score_tiles

_USUAL_THRESHOLD = 3.0
_NARROW = 48  # up to here, array code is quicker on a tile that is turned on its side


def largest_z(rows: Rows, mean: Array, scale: Array) -> Array:
    xp, is_narrow = rows.place.xp, rows.shape[1] <= _NARROW
    mean, scale = (
        rows.place.put(one)[:, None] if is_narrow else rows.place.put(one) for one in (mean, scale)
    )

    def of_tile(tile: Array) -> Array:
        z = (contiguous(tile.T) if is_narrow else tile) - mean
        z /= scale
        return xp.max(abs(z), axis=0 if is_narrow else 1)

    return score_tiles(rows, of_tile)


@register("zscore")
@dataclass(eq=False, repr=False, kw_only=True)
class ZScore(MeasurementDetector):
    """The most standard deviations that a row lies from the mean in any column. By default over 3 flags.

    Attributes
    ----------
    mean_, scale_ : (d,) float64 arrays
        The columns' means and population standard deviations. A constant column's counts as 1.
    """

    overfits_below = 10

    def can_stream(self, place: Placement) -> bool:
        return True

    def _fit_scores(self, rows: Rows) -> Array:
        rows = self._choose(rows)
        self.mean_, self.scale_ = mean_and_scale(rows)
        return largest_z(rows, self.mean_, self.scale_)

    def _new_scores(self, rows: Rows) -> Array:
        return largest_z(self._chosen(rows), self.mean_, self.scale_)

    def _own_threshold(self, scores: Array) -> float:
        return _USUAL_THRESHOLD
