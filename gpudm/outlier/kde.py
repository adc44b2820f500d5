"""Kernel density estimation."""

import math
import sys
from dataclasses import dataclass

import numpy as np

from gpudm.backend import Array, Placement, namespace
from gpudm.backend.memory import tile_rows
from gpudm.backend.ops import arange, as_float64, gather, scatter
from gpudm.backend.threads import spans
from gpudm.core import Rows, register
from gpudm.core.parameters import Positive
from gpudm.core.rows import join
from gpudm.kernels.dispatch import Memo, choose_body
from gpudm.kernels.distance_tiles import Form, distance_tile
from gpudm.kernels.kernel_rows import KernelFunction, KernelRows
from gpudm.neighbors.index import NeighborIndex
from gpudm.outlier.base import Detector

# The kernel rounds values under exp(-50) up to that. A mean above this loses nothing by it.
_LEAST_TRUSTED_MEAN = 1e-11
# In spreads of the table. A new row beyond it is kept from the kernel, whose squares it could overflow.
_FARTHEST_SUMMED = 1e6


@register("kde")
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
    distance, where the density itself would underflow.

    References
    ----------
    .. [1] Parzen. "On Estimation of a Probability Density Function and Mode." Annals of Mathematical
       Statistics, 1962.
    """

    bandwidth: Positive = 1.0

    def _fit_scores(self, rows: Rows) -> Array:
        self._index = index = NeighborIndex(rows, "euclidean", 2)
        n, d = rows.shape
        self._log_volume = math.log(n) + d * (math.log(self.bandwidth) + math.log(2 * math.pi) / 2)
        self._width = min(max(self.bandwidth / index.distance.unit, 1e-150), 1e150)
        self._reach = _FARTHEST_SUMMED * rows.frame.spread / index.distance.unit
        return index.per_row(self._log_volume - rows.place.xp.log(self._sums(index.nodes)))

    def _new_scores(self, rows: Rows) -> Array:
        return rows.collect(lambda _, block: self._score_block(self._index.distance.embed(block)))

    def _model_place(self) -> Placement:
        return self._index.place

    def _sums(self, points: Array) -> Array:
        nodes = as_float64(self._index.nodes)
        kernel = KernelRows(KernelFunction("rbf", 0.5 / self._width**2), as_float64(points), nodes)
        targets, sources = (arange(table.shape[0], table)[None, :] for table in (points, nodes))
        with np.errstate(over="ignore"):
            return kernel.sums(targets, sources, as_float64(self._index.copies)[None, :])[0, :]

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
        """Logarithms of the sums, taken relative to each row's largest term."""
        xp, nodes, copies = namespace(points), self._index.nodes, as_float64(self._index.copies)
        memo: Memo = {}

        def logs(tile: Array) -> Array:
            widths = distance_tile(tile, nodes, Form(), choose_body(nodes), memo) / self._width
            exponents = xp.clip(widths * widths / 2, max=sys.float_info.max / 4)
            least = xp.min(exponents, axis=1)
            return xp.log(xp.vecdot(xp.exp(least[:, None] - exponents), copies)) - least

        tiles = spans(points.shape[0], tile_rows(self._index.place, 8 * nodes.shape[0], at_least=16))
        with np.errstate(over="ignore"):
            return join([logs(points[first:last, :]) for first, last in tiles])
