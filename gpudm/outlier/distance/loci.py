"""The local correlation integral."""

import math
import warnings
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Literal

import numpy as np
from annotated_types import Ge, Le
from sklearn.utils.validation import check_is_fitted

from gpudm.backend import Array
from gpudm.core import Rows, register, saved
from gpudm.core.estimator import Findings
from gpudm.core.parameters import Count, Positive, Share, check_value
from gpudm.core.sharing import Need, shared
from gpudm.errors import GpudmWarning, InputError
from gpudm.outlier.distance._base import ProximityDetector
from gpudm.outlier.distance._loci_scans import ExactScan, GridScan, LociSettings, highest_ratio, ratios

MOST_EXACT_ROWS = 4000
# Beyond this, sums of squared counts could overflow.
_MOST_ROWS = 2_000_000
_USUAL_RADII = 48
_MOST_REPORTED_RADII = 400


@register("loci")
@saved(largest_score="_largest_score", scan="_scan", strangest="_strangest")
@dataclass(eq=False, repr=False)
class LOCI(ProximityDetector):
    """The most standard deviations by which a row's density lies below its neighbours', at any radius.

    At a radius r, c counts the rows within alpha r of a row. With its mean and deviation over the rows
    within r, MDEF is 1 - c / mean, and the score is the largest MDEF / (deviation / mean), or 0.

    Parameters
    ----------
    alpha : float, default=0.5
        The counting radius, as a share of the sampling radius.
    k : float, default=3
        Flag scores above this.
    n_min : int, default=20
        A radius counts only if it holds this many rows, the row itself included.
    r_max : float, optional
        The largest radius. A row with fewer than `n_min` rows within it takes the largest score.
    n_radii : 'auto', 'all' or int, default='auto'
        'all' is exact, for up to 4,000 rows. A number tries that many radii, the same for each row.
        'auto' is 'all' up to 4,000 rows, and 48 beyond.

    Attributes
    ----------
    radius_, mdef_, sigma_mdef_ : (n,) arrays
        At the radius that gave each row its score; NaN for a row with no admissible radius.
    radii_ : array or None
        The radii tried, or None where all were.

    Notes
    -----
    A new row counts itself and is one of its own neighbours, but leaves the training rows' counts alone.

    References
    ----------
    .. [1] Papadimitriou, Kitagawa, Gibbons, Faloutsos. "LOCI: Fast Outlier Detection Using the Local
       Correlation Integral." ICDE 2003.
    """

    rule_parameters = None

    alpha: Share = 0.5
    _: KW_ONLY
    k: Positive = 3.0
    n_min: Count = 20
    r_max: Positive | None = None
    n_radii: Literal["auto", "all"] | Annotated[int, Ge(2), Le(1000)] = "auto"

    def check_shape(self, n_rows: int, n_features: int) -> None:
        super().check_shape(n_rows, n_features)
        if n_rows < self.n_min:
            raise InputError(
                f"n_min is {self.n_min}, but the table has only {n_rows} sample(s). "
                "Lower n_min, or use knn_distance."
            )
        if self.n_radii == "all" and n_rows > MOST_EXACT_ROWS:
            raise InputError(
                f"n_radii is 'all', which takes cubic time and at most {MOST_EXACT_ROWS:,} rows; there are "
                f"{n_rows:,}. Set n_radii to a number such as {_USUAL_RADII}, or use lof."
            )
        if n_rows > _MOST_ROWS:
            raise InputError(f"LOCI takes at most {_MOST_ROWS:,} rows, and there are {n_rows:,}. Use lof.")

    def _radius_count(self, n_rows: int) -> int | None:
        if isinstance(self.n_radii, str):
            return None if n_rows <= MOST_EXACT_ROWS else _USUAL_RADII
        return int(self.n_radii)

    def memory_needed(self, n_rows: int, n_features: int) -> int:
        count = self._radius_count(n_rows)
        return 28 * n_rows * n_rows if count is None else 64 * n_rows * count

    def needs(self) -> list[Need]:
        return [Need("LOCI scan", (self.metric, self.p, self.alpha, self.n_min, self.r_max, self.n_radii))]

    def _scan_rows(self, rows: Rows) -> tuple[ExactScan | GridScan, Array]:
        space, count = self._space(rows), self._radius_count(rows.shape[0])
        settings = LociSettings(float(self.alpha), int(self.n_min), float(self.r_max or math.inf))
        scan = ExactScan(space, settings) if count is None else GridScan(space, settings, count)
        return scan, scan.peaks(space)

    def _fit_scores(self, rows: Rows) -> Array:
        self._scan, readings = shared(self.needs()[0], rows, lambda _: self._scan_rows(rows))
        self.radii_ = self._scan.radii if isinstance(self._scan, GridScan) else None
        if self.radii_ is not None and self.n_radii == "auto":
            _warn(
                f"LOCI is exact up to {MOST_EXACT_ROWS:,} rows. It tried {_USUAL_RADII} radii, so scores may "
                "be lower than exact ones. n_radii sets their number."
            )
        self.radius_ = readings[:, 0].copy()
        is_read = ~np.isnan(self.radius_)
        if not is_read.any():
            raise InputError(
                f"No row has n_min={self.n_min} rows within r_max={self.r_max}. Raise r_max or lower n_min."
            )
        if unread := np.count_nonzero(~is_read):
            _warn(
                f"{unread:,} row(s) have fewer than n_min={self.n_min} rows within r_max={self.r_max}, and "
                "take the largest score of any other. Raise r_max to score them."
            )
        own, mean, deviation = _in_counts(np.where(is_read[:, None], readings, math.nan))
        self.mdef_, self.sigma_mdef_ = 1 - own / mean, deviation / mean
        self._strangest = int(highest_ratio(readings))
        self._largest_score = max(0.0, float(ratios(readings[self._strangest])))
        return rows.place.put(self._score(readings))

    def _score(self, readings: Array) -> Array:
        return np.where(np.isnan(readings[:, 0]), self._largest_score, np.maximum(ratios(readings), 0.0))

    def _new_scores(self, rows: Rows) -> Array:
        place = rows.place
        return rows.collect(lambda _, block: place.put(self._score(self._scan.new_peaks(place, block))))

    def _own_threshold(self, scores: Array) -> float:
        return float(self.k)

    def curve(self, index: int | None = None) -> dict[str, Array]:
        """For one training row, by default the strangest: what its LOCI plot shows at each radius."""
        check_is_fitted(self)
        index = self._strangest if index is None else index
        check_value("index", index, Annotated[int, Ge(0), Le(self._scan.n_rows - 1)])
        readings = self._scan.curve(int(index))
        readings = readings[~np.isnan(readings[:, 0])]
        own, mean, deviation = _in_counts(readings)
        rows = np.full(len(own), index)
        return {"row": rows, "radius": readings[:, 0], "count": own, "mean": mean, "deviation": deviation}

    def findings(self) -> Findings:
        curve = self.curve()
        kept = np.zeros(len(curve["radius"]), bool)
        kept[:: 1 + len(kept) // _MOST_REPORTED_RADII] = True
        kept |= curve["radius"] == self.radius_[self._strangest]
        return {"loci": {name: column[kept] for name, column in curve.items()}}


def _in_counts(readings: Array) -> tuple[Array, Array, Array]:
    """The row's own count, and the mean and standard deviation of its neighbours'."""
    _, own, sizes, excess, spread = readings.T
    return own, own + excess / sizes, np.sqrt(np.maximum(spread, 0)) / sizes


def _warn(message: str) -> None:
    warnings.warn(message, GpudmWarning, stacklevel=4)
