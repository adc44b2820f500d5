"""Kernel density estimation."""

import math
import sys
import warnings
from dataclasses import dataclass

import numpy as np

from gpudm.backend import Array, Placement, namespace
from gpudm.backend.memory import tile_rows
from gpudm.backend.ops import arange, as_float64, gather, scatter
from gpudm.backend.threads import spans
from gpudm.core import Rows, register, saved
from gpudm.core.parameters import Positive
from gpudm.core.rows import join
from gpudm.errors import GpudmWarning
from gpudm.kernels.dispatch import Memo
from gpudm.kernels.distance_tiles import Form, distance_tile
from gpudm.kernels.kernel_rows import KernelFunction, KernelRows
from gpudm.neighbors.index import NeighborIndex
from gpudm.outlier.base import Detector

# The kernel rounds values under exp(-50) up to that. A mean above this loses nothing by it.
_LEAST_TRUSTED_MEAN = 1e-11
# In spreads of the table. A new row beyond it is kept from the kernel, whose squares it could overflow.
_FARTHEST_SUMMED = 1e6
# Where the other kernels add less than this to a row's own, rounding would set the order of the scores.
_LEAST_SEEN = 1e-10
_ORDERING_NEIGHBORS = 16


@register("kde")
@saved(index="_index", log_volume="_log_volume", lonely_share="_lonely_share", reach="_reach", width="_width")
@dataclass(eq=False, repr=False)
class KDE(Detector):
    """The negative logarithm of a Gaussian kernel density. A training row includes its own kernel.

    Parameters
    ----------
    bandwidth : float, default=1
        The kernel's standard deviation, in the table's units.

    Notes
    -----
    Every pair of distinct rows is summed, in float64. The score of a far row keeps growing with its
    distance, where the density itself would underflow. Training rows that get under 1e-10 of their density
    from other rows are ordered within that margin by the kernels of their 16 nearest.

    References
    ----------
    .. [1] Parzen. "On Estimation of a Probability Density Function and Mode." Annals of Mathematical
       Statistics, 1962.
    """

    overfits_below = math.inf  # a training row lies under its own kernel

    bandwidth: Positive = 1.0

    def _fit_scores(self, rows: Rows) -> Array:
        self._index = index = NeighborIndex(rows, "euclidean", 2)
        n, d = rows.shape
        self._log_volume = math.log(n) + d * (math.log(self.bandwidth) + math.log(2 * math.pi) / 2)
        self._width = min(max(self.bandwidth / index.distance.unit, 1e-150), 1e150)
        self._reach = _FARTHEST_SUMMED * rows.bounds.spread / index.distance.unit
        xp, sums = rows.place.xp, index.per_row(self._sums(index.nodes))
        self._lonely_share = int(xp.count_nonzero(sums < 2)) / n
        logs, alone = xp.log(sums), xp.nonzero(sums < 1 + _LEAST_SEEN)[0]
        if alone.shape[0] > 1:
            logs = scatter(logs, alone, _LEAST_SEEN * self._density_ranks(rows.take(alone)))
        return self._log_volume - logs

    def _density_ranks(self, alone: Array) -> Array:
        """For training rows, the share of them to which the other rows give less density."""
        xp, k = namespace(alone), min(_ORDERING_NEIGHBORS + 1, self._index.n_rows)
        distances = self._index.nearest_rows(alone, k).distances[:, 1:]
        with np.errstate(over="ignore"):
            logs = _log_sums(distances / self.bandwidth, xp.ones_like(distances[0, :]))
        return as_float64(xp.searchsorted(xp.sort(logs), logs)) / alone.shape[0]

    def _new_scores(self, rows: Rows) -> Array:
        if self._lonely_share > 0.5 and self.contamination != "auto":  # which allows for that
            warnings.warn(
                f"At bandwidth {self.bandwidth:g}, {self._lonely_share:.0%} of the training rows get most of "
                "their density from their own kernel. New rows have none, so as many ordinary ones will be "
                "flagged. Widen the bandwidth, or use knn_distance.",
                GpudmWarning,
                stacklevel=3,
            )
        return rows.collect(lambda _, block: self._score_block(self._index.distance.embed(block)))

    def _model_place(self) -> Placement:
        return self._index.place

    def _sums(self, points: Array) -> Array:
        nodes = as_float64(self._index.nodes)
        kernel = KernelRows(KernelFunction("rbf", 0.5 / self._width**2), as_float64(points), nodes)
        targets, sources = (arange(table.shape[0], table)[None, :] for table in (points, nodes))
        with np.errstate(over="ignore"):
            return kernel.sums(targets, sources, as_float64(self._index.multiplicity)[None, :])[0, :]

    def _score_block(self, points: Array) -> Array:
        xp = namespace(points)
        offsets = xp.max(xp.abs(as_float64(points) - as_float64(self._index.nodes[:1, :])), axis=1)
        sums, near = xp.zeros_like(offsets), xp.nonzero(offsets <= self._reach)[0]
        if near.shape[0]:
            sums = scatter(sums, near, self._sums(gather(points, near)))
        least = _LEAST_TRUSTED_MEAN * self._index.n_rows
        logs, far = xp.log(xp.clip(sums, min=least)), xp.nonzero(sums < least)[0]
        if far.shape[0]:
            logs = scatter(logs, far, self._far_logs(gather(points, far)))
        return self._log_volume - logs

    def _far_logs(self, points: Array) -> Array:
        nodes, multiplicity = self._index.nodes, as_float64(self._index.multiplicity)
        memo: Memo = {}

        def logs(tile: Array) -> Array:
            distances = distance_tile(tile, nodes, Form(), memo=memo)
            return _log_sums(distances / self._width, multiplicity)

        tiles = spans(points.shape[0], tile_rows(self._index.place, 8 * nodes.shape[0], at_least=16))
        with np.errstate(over="ignore"):
            return join([logs(points[first:last, :]) for first, last in tiles])


def _log_sums(widths: Array, multiplicity: Array) -> Array:
    """Logarithms of sums of kernels so many bandwidths away, taken relative to each row's largest term."""
    xp = namespace(widths)
    exponents = xp.clip(widths * widths / 2, max=sys.float_info.max / 4)
    least = xp.min(exponents, axis=1)
    return xp.log(xp.vecdot(xp.exp(least[:, None] - exponents), multiplicity)) - least
