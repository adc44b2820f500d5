"""What the leading components cannot reconstruct."""

import warnings
from dataclasses import dataclass

import numpy as np

from gpudm.backend import Array
from gpudm.core import Rows, register
from gpudm.core.parameters import Count
from gpudm.errors import GpudmWarning, InputError
from gpudm.outlier.base import Detector
from gpudm.outlier.measurements import rounding_of, score_tiles
from gpudm.preprocessing.projection import PCA, Share, TruncatedSVD


@register("pca_outlier")
@dataclass(eq=False, repr=False, kw_only=True)
class PCAOutlier(Detector):
    """The distance between a row and its reconstruction from the leading principal components.

    Parameters
    ----------
    n_components : int, or the share of the variance to keep, default=0.9
        A share always leaves one direction out, since all of them would reconstruct every row.
    center : bool, default=True
        False takes the singular vectors of the table as it is.

    Attributes
    ----------
    mean_ : (d,) float64 array, zeros if not centred
    components_ : (n_components_, d) float64 array
    """

    n_components: Count | Share = 0.9
    center: bool = True

    def check_shape(self, n_rows: int, n_features: int) -> None:
        super().check_shape(n_rows, n_features)
        most = min(n_features, n_rows - self.center) - 1
        if max(1, self.n_components) > most:
            remedy = f"Set n_components to at most {most}." if most > 0 else "Use zscore."
            raise InputError(
                f"{max(1, self.n_components)} component(s) reconstruct all {n_rows} rows "
                f"(n_samples={n_rows}) of {n_features} feature(s) exactly. {remedy}"
            )

    def memory_needed(self, n_rows: int, n_features: int) -> int:
        return 32 * min(n_rows, n_features) * n_features

    def _fit_scores(self, rows: Rows) -> Array:
        (n, d), frame = rows.shape, rows.frame
        projection = (PCA if self.center else TruncatedSVD)(n_components=self.n_components).fit(rows)
        self.n_components_ = min(projection.n_components_, min(d, n - self.center) - 1)
        self.mean_, self.components_ = projection.mean_, projection.components_[: self.n_components_, :]
        size = frame.spread if self.center else float(np.abs([frame.low, frame.high]).max())
        self._unit, self._noise = size if size and not 1e-100 < size < 1e100 else 1.0, 0.0
        errors = self._new_scores(rows)
        noise = 1e-13 * d * size + float(np.hypot.reduce(rounding_of(rows)[frame.low < frame.high]))
        if float(rows.place.xp.max(errors)) > noise:
            return errors
        message = "The components reconstruct every training row, so all score 0. Lower n_components."
        warnings.warn(message, GpudmWarning, stacklevel=3)
        self._noise = noise
        return errors * 0.0

    def _new_scores(self, rows: Rows) -> Array:
        xp, mean, axes = rows.place.xp, rows.place.put(self.mean_), rows.place.put(self.components_)
        k, d = axes.shape
        # Whichever takes fewer products: the other directions, or there and back along these.
        others = xp.linalg.qr(axes.mT, mode="complete")[0][:, k:].mT if d < 3 * k else None

        def of_tile(tile: Array) -> Array:
            centred = tile - mean
            if self._unit != 1:
                centred /= self._unit
            if others is None:
                centred -= (centred @ axes.mT) @ axes
                errors = xp.sqrt(xp.vecdot(centred, centred)) * self._unit
            else:
                errors = xp.sqrt(xp.sum(xp.square(others @ centred.mT), axis=0)) * self._unit
            return xp.where(errors <= self._noise, 0.0, errors) if self._noise else errors

        return score_tiles(rows, of_tile)
