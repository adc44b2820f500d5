"""What the depth detectors share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from gpudm.backend import Array, Placement, to_host
from gpudm.backend.ops import as_float64
from gpudm.core import Rows, saved
from gpudm.core.parameters import Count
from gpudm.outlier.depths._exact_axes import ExactAxes
from gpudm.outlier.statistical._base import MeasurementDetector


@saved(axes="_axes")
@dataclass(eq=False, repr=False, kw_only=True)
class DepthDetector(MeasurementDetector, ABC):
    """Scores minus the depth, which is 1 at the outside. A new row gets the depth that it would have.

    Parameters
    ----------
    max_depth : int, default=1
        By default, rows up to this depth are flagged.
    """

    rule_parameters = None

    max_depth: Count = 1

    @abstractmethod
    def _fit_depths(self, points: Array, place: Placement) -> Array:
        """For host points on `ExactAxes`, as a host array. `place` is where heavy work may go."""

    @abstractmethod
    def _new_depths(self, points: Array, place: Placement) -> Array:
        """Likewise."""

    def _fit_scores(self, rows: Rows) -> Array:
        rows = self._choose(rows)
        table = to_host(rows.whole())
        self._axes = ExactAxes.of(table)
        return rows.place.put(-as_float64(self._fit_depths(self._axes.into(table), rows.place)))

    def _new_scores(self, rows: Rows) -> Array:
        def of_block(_: int, block: Array) -> Array:
            return rows.place.put(-as_float64(self._new_depths(self._axes.into(to_host(block)), rows.place)))

        return self._chosen(rows).collect(of_block)

    def _own_threshold(self, scores: Array) -> float:
        return -self.max_depth - 0.5
