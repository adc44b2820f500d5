"""The histogram-based outlier score."""

from dataclasses import dataclass, field
from typing import Annotated

import numpy as np
from annotated_types import Ge, Le

from gpudm.backend import Array, Placement, to_host
from gpudm.backend.memory import map_tiles
from gpudm.backend.ops import bincount, gather
from gpudm.core import Rows, register, saved
from gpudm.core.parameters import NonNegative, Positive
from gpudm.outlier.base import Detector
from gpudm.outlier.statistical._base import score_tiles
from gpudm.outlier.statistical._equal_bins import EqualBins

BinCount = Annotated[int, Ge(2), Le(1000)]


@register("hbos")
@saved(bins="_bins", costs="_costs")
@dataclass(eq=False, repr=False, kw_only=True)
class HBOS(Detector):
    """The sum over the columns of -log2(the density of the row's bin + alpha).

    Parameters
    ----------
    n_bins : int, default=10
        The bins of equal width in each column.
    alpha : float, default=0.1
        It is added to a density, so its effect depends on the columns' units. A run standardises them.
    tol : float, default=0.5
        A new value up to this many bin widths outside the range joins the end bin. A further one
        scores as the column's emptiest bin.

    Attributes
    ----------
    hist_, bin_edges_ : (n_bins, d) and (n_bins + 1, d) NumPy arrays
        The bins' densities and edges.

    Notes
    -----
    A value on an edge is counted and scored in the bin above. PyOD scores it in the one below.

    References
    ----------
    .. [1] Goldstein, Dengel. "Histogram-based Outlier Score (HBOS)." KI 2012.
    """

    n_bins: BinCount = field(default=10, kw_only=False)
    alpha: Positive = 0.1
    tol: NonNegative = 0.5

    def can_stream(self, place: Placement) -> bool:
        return True

    def _fit_scores(self, rows: Rows) -> Array:
        (n, d), xp, per_column = rows.shape, rows.place.xp, self.n_bins + 1
        self._bins = bins = EqualBins.of(rows, self.n_bins)

        def count(tile: Array) -> Array:
            return bincount(xp.reshape(self._slots(rows, tile, None), (-1,)), d * per_column)[None, :]

        # A tile's counts must not outweigh the tile.
        width = max(1, 32 * d // (1 + d * per_column // 4096))
        counts = rows.add_up(lambda _, block: xp.sum(map_tiles(count, block, bytes_per_row=width), axis=0))
        self.hist_ = to_host(counts).reshape(d, per_column).T[:-1] / n / bins.width
        self.bin_edges_ = bins.low + bins.width * np.arange(per_column)[:, None]
        self._costs = -np.log2(np.vstack([self.hist_, self.hist_.min(axis=0)]).T.ravel() + self.alpha)
        return self._summed(rows, None)

    def _new_scores(self, rows: Rows) -> Array:
        return self._summed(rows, self.tol)

    def _slots(self, rows: Rows, tile: Array, reach: float | None) -> Array:
        slots = self._bins.by_column(tile, reach)
        slots += rows.place.put((self._bins.n_bins + 1) * np.arange(rows.shape[1])[:, None])
        return slots

    def _summed(self, rows: Rows, reach: float | None) -> Array:
        costs = rows.place.put(self._costs)
        return score_tiles(
            rows, lambda tile: rows.place.xp.sum(gather(costs, self._slots(rows, tile, reach)), axis=0)
        )
