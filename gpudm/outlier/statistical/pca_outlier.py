"""Outlier scores from PCA's reconstruction error."""

import warnings
from dataclasses import dataclass, field

import numpy as np

from gpudm.backend import Array, Placement
from gpudm.backend.blas import single_threaded_blas
from gpudm.backend.ops import contiguous
from gpudm.core import Rows, register, saved
from gpudm.core.parameters import Count, ProperShare
from gpudm.errors import GpudmWarning, InputError
from gpudm.outlier.base import Detector
from gpudm.outlier.statistical._base import projected_lengths, rounding_of, score_tiles
from gpudm.preprocessing.projection import PCA, TruncatedSVD


@register("pca_outlier")
@saved(noise="_noise", others="_others", unit="_unit", usual="_usual")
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
    mean_ : (d,) float64 array
        The columns' means, or zeros if not centred.
    components_ : (n_components_, d) float64 array
        The directions kept, from the greatest variance down.
    n_components_ : int
        The number of components kept.
    """

    overfits_below = 10

    n_components: Count | ProperShare = field(default=0.9, kw_only=False)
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

    def can_stream(self, place: Placement) -> bool:
        return True

    def _fit_scores(self, rows: Rows) -> Array:
        (n, d), bounds = rows.shape, rows.bounds
        size = bounds.spread if self.center else float(np.abs([bounds.low, bounds.high]).max())
        self._unit, self._noise = size if size and not 1e-100 < size < 1e100 else 1.0, 0.0
        with single_threaded_blas():
            projection = (PCA if self.center else TruncatedSVD)(n_components=self.n_components).fit(rows)
            self.n_components_ = k = min(projection.n_components_, min(d, n - self.center) - 1)
            self.mean_, self.components_ = projection.mean_, contiguous(projection.components_[:k, :])
            self._others, self._usual = None, bounds.typical_spread
            if d < 3 * k and self._unit == 1:  # the directions left out then take fewer products
                basis = rows.place.xp.linalg.qr(self.components_.mT, mode="complete")[0]
                self._others = contiguous(basis[:, k:].mT)
        errors = self._new_scores(rows)
        noise = 1e-13 * d * size + float(np.hypot.reduce(rounding_of(rows)[bounds.low < bounds.high]))
        if float(rows.place.xp.max(errors)) > noise:
            return errors
        message = "The components reconstruct every training row, so all score 0. Lower n_components."
        warnings.warn(message, GpudmWarning, stacklevel=3)
        self._noise = noise
        return errors * 0.0

    def _new_scores(self, rows: Rows) -> Array:
        xp, mean, axes = rows.place.xp, rows.place.put(self.mean_), rows.place.put(self.components_)

        def there_and_back(tile: Array) -> Array:
            centred = (tile - mean) / self._unit
            centred -= (centred @ axes.mT) @ axes
            return xp.sqrt(xp.vecdot(centred, centred)) * self._unit

        if self._others is None:
            errors = score_tiles(rows, there_and_back)
        else:
            errors = projected_lengths(rows, mean, self._others, self._usual)
        return xp.where(errors <= self._noise, 0.0, errors) if self._noise else errors
