"""Deviation-based outliers: the rows whose removal lowers the variance most."""

import math
from dataclasses import dataclass

import numpy as np

from gpudm.backend import Array, to_host
from gpudm.backend.ops import as_float64
from gpudm.core import ArrayRows, Rows, register, saved
from gpudm.core.moments import is_constant, known_means
from gpudm.core.parameters import Count
from gpudm.errors import InputError
from gpudm.kernels.distinct_rows import distinct_rows
from gpudm.outlier._flag_rule import SetDetector
from gpudm.outlier.statistical._base import score_tiles

_FEW_CELLS = 1024
_SHORTLIST = 6  # one row in so many goes down to the next level
_TIE = 1e-12


@register("deviation")
@saved(n_rows="_n_rows", unit="_unit", variance="_variance")
@dataclass(eq=False, repr=False, kw_only=True)
class DeviationOutlier(SetDetector):
    """The smoothing factor of a row: the variance that its removal takes away, times the rows left.

    By default it flags an exception set, grown one row at a time while the set's factor rises.

    Parameters
    ----------
    max_size : int, optional
        The most rows in that set. By default a tenth of the table: the factor alone would go on
        rising until a third or more of plain noise had gone.

    Attributes
    ----------
    mean_ : (d,) float64 array
        The columns' means.

    References
    ----------
    .. [1] Arning, Agrawal, Raghavan. "A Linear Method for Deviation Detection in Large Databases." KDD 1996.
    """

    rule_parameters = ("max_size",)

    max_size: Count | None = None

    def check_shape(self, n_rows: int, n_features: int) -> None:
        super().check_shape(n_rows, n_features)
        if n_rows < 2:
            raise InputError("Removing a row leaves nothing of 1 sample. Give more rows, or use zscore.")

    def memory_needed(self, n_rows: int, n_features: int) -> int:
        return 0 if self._rules_given() else 24 * n_rows * n_features

    def _fit_scores(self, rows: Rows) -> Array:
        self.mean_, self._n_rows = known_means(rows), rows.shape[0]
        self._unit = rows.bounds.unit
        squares = self._squares(rows)
        self._variance = float(rows.place.xp.mean(squares))
        if not self._rules_given():
            self._keep_rule(rows.place.put(self._exceptions(rows)), 0.0)
        return self._factors(squares)

    def _new_scores(self, rows: Rows) -> Array:
        return self._factors(self._squares(rows))

    def _squares(self, rows: Rows) -> Array:
        xp, mean = rows.place.xp, rows.place.put(self.mean_)
        return score_tiles(rows, lambda tile: xp.vecdot(*[(tile - mean) / self._unit] * 2))

    def _factors(self, squares: Array) -> Array:
        weight, unit = self._n_rows / (self._n_rows - 1), self._unit
        return score_tiles(
            ArrayRows(squares[:, None]), lambda tile: (weight * tile[:, 0] - self._variance) * unit * unit
        )

    def _exceptions(self, rows: Rows) -> Array:
        flags = np.zeros(rows.shape[0], bool)
        if is_constant(rows).all():
            return flags
        first_rows, of_row, multiplicity = distinct_rows(rows.whole())
        points = to_host((as_float64(rows.take(first_rows)) - self.mean_) / self._unit)
        room = self.max_size or math.ceil(len(flags) / 10)
        search = _Removal(points, to_host(multiplicity), self._variance, room)
        search.among(np.arange(len(points)), -math.inf, search.mean)
        of_row = to_host(of_row)
        flags = search.removed[of_row] > 0
        for point in np.flatnonzero((search.removed > 0) & (search.removed < search.multiplicity)):
            flags[np.flatnonzero(of_row == point)[search.removed[point] :]] = False
        return flags


class _Removal:
    """Remove the centred point that is furthest from the mean of those left, while that gains anything.

    One removal moves the mean little, so most steps need measure only a shortlist of a shortlist.
    """

    def __init__(self, points: Array, multiplicity: Array, variance: float, room: int) -> None:
        self.points, self.multiplicity, self.variance = points, multiplicity, variance
        self.removed, self.mean, self.n_left = (
            np.zeros_like(multiplicity),
            np.zeros(points.shape[1]),
            multiplicity.sum(),
        )
        self.room = min(room, self.n_left - 1)

    def among(self, listed: Array, bound: float, anchor: Array) -> None:
        """Go on while the furthest is surely among `listed`: all others lie within `bound` of `anchor`."""
        points = self.points[listed]
        while self.room:
            mean = self.mean
            gaps, drift = points - mean, mean - anchor
            squares = np.einsum("ij,ij->i", gaps, gaps)
            squares[self.removed[listed] > 0] = 0.0
            at, others = squares.argmax(), bound + math.sqrt(drift @ drift)
            if math.sqrt(squares[at]) <= others:
                return
            if squares[at] * self.n_left / (self.n_left - 1) <= self.variance * (1 + _TIE):
                self.room = 0
                return
            # Once one duplicate has gone, the next is further still.
            self.removed[listed[at]] = count = min(self.multiplicity[listed[at]], self.room)
            self.room, self.n_left = self.room - count, self.n_left - count
            self.mean = mean - gaps[at] * (count / self.n_left)
            if gaps.size > _FEW_CELLS and len(listed) > 4 * _SHORTLIST:
                del gaps
                cut = len(listed) - len(listed) // _SHORTLIST
                order = np.argpartition(squares, cut - 1)
                nearer = math.sqrt(squares[order[cut - 1]])
                self.among(listed[np.sort(order[cut:])], max(others, nearer), mean)
