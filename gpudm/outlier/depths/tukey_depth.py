"""Tukey's half-plane depth in two columns: of every row, or of the outermost only."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import islice
from typing import Annotated

import numpy as np
from annotated_types import Ge, Le

from gpudm.backend import Array, Placement, to_host
from gpudm.core import register, saved
from gpudm.core.estimator import Findings
from gpudm.errors import InputError
from gpudm.kernels.distinct_rows import distinct_rows
from gpudm.outlier.depths._base import DepthDetector
from gpudm.outlier.depths._halfplanes import contours, tukey_depths
from gpudm.outlier.depths._peeling import peel

_MOST_ROWS = 100_000
_MOST_SHOWN = 1500
_CONTOUR_SHARES = (0.01, 0.05, 0.1, 0.2, 0.3, 0.4)


@saved(copies="_multiplicity", depths="_depths", distinct="_distinct")
@dataclass(eq=False, repr=False, kw_only=True)
class TukeyDetector(DepthDetector, ABC):
    @abstractmethod
    def _usual_depths(self) -> list[int]:
        """Those whose contours a run reports."""

    def check_shape(self, n_rows: int, n_features: int) -> None:
        super().check_shape(n_rows, n_features)
        if (width := self._width(n_features)) != 2:
            remedy = (
                "Name two under `columns`, or use mahalanobis" if width > 2 else "Use hull_depth or zscore"
            )
            raise InputError(f"Tukey depth takes two columns, and there are {width} feature(s). {remedy}.")

    def _keep(self, distinct: Array, multiplicity: Array, place: Placement) -> None:
        self._distinct, self._multiplicity = distinct, multiplicity
        self._depths = self._depths_of(distinct, place)

    @property
    def _points(self) -> Array:
        return np.repeat(self._distinct, self._multiplicity, axis=0)

    def _depths_of(self, pivots: Array, place: Placement) -> Array:
        return to_host(tukey_depths(place.put(pivots), place.put(self._points)))

    def _new_depths(self, points: Array, place: Placement) -> Array:
        return 1 + self._depths_of(points, place)

    def contours(self, depths: list[int] | None = None) -> dict[int, Array]:
        """For each depth, the (corners, 2) polygon of all points at least so deep, unless there are none."""
        wanted = np.unique(self._usual_depths() if depths is None else depths)
        if not len(wanted) or wanted.dtype.kind != "i" or wanted[0] < 1:
            raise InputError(f"depths is {depths!r:.60}, but must list whole numbers from 1.")
        found = contours(
            self._distinct[self._depths <= max(wanted[-1], self._depths.min())], self._points, wanted
        )
        return {
            int(depth): self._axes.back(one) for depth, one in zip(wanted, found, strict=True) if len(one)
        }

    def findings(self) -> Findings:
        """'depth_contours': the contours' corners in order, then the outermost rows and some others."""
        polygons = self.contours()
        order = np.argsort(self._depths, stable=True)
        shown = np.r_[order[:_MOST_SHOWN], order[_MOST_SHOWN :: 1 + len(order) // _MOST_SHOWN]]
        sizes = [len(polygon) for polygon in polygons.values()]
        places = np.vstack([*polygons.values(), self._axes.back(self._distinct[shown])])
        parts = np.where(self._is_flagged[shown], "flagged", "row")
        table = {
            "part": np.r_[np.full(sum(sizes), "contour"), parts],
            "depth": np.r_[np.repeat(list(polygons), sizes), self._depths[shown]],
        }
        names = (f"{axis}: {self.columns_[at].name}" for axis, at in zip("xy", self.chosen_, strict=True))
        return {"depth_contours": table | dict(zip(names, places.T, strict=True))}

    @property
    def _is_flagged(self) -> Array:
        return -self._depths > self.threshold_


@register("isodepth")
@dataclass(eq=False, repr=False, kw_only=True)
class IsoDepth(TukeyDetector):
    """The fewest rows, itself included, in a closed half-plane through a row. Two columns only.

    The time grows as the square of the rows. `contours` gives the polygons of equal depth, and
    `gpudm.plots.depth_contours` draws them.

    References
    ----------
    .. [1] Ruts, Rousseeuw. "Computing Depth Contours of Bivariate Point Clouds." CSDA 1996.
    """

    def check_shape(self, n_rows: int, n_features: int) -> None:
        super().check_shape(n_rows, n_features)
        if n_rows > _MOST_ROWS:
            raise InputError(
                f"isodepth compares all pairs of rows, and takes up to {_MOST_ROWS:,}; there are {n_rows:,}. "
                "Use fdc, which gives the same depths for the outermost rows."
            )

    def _fit_depths(self, points: Array, place: Placement) -> Array:
        first_rows, of_row, multiplicity = distinct_rows(points)
        self._keep(points[first_rows], multiplicity, place)
        return self._depths[of_row]

    def _usual_depths(self) -> list[int]:
        return [
            1,
            self.max_depth + 1,
            *(1 + int(share * self._multiplicity.sum()) for share in _CONTOUR_SHARES),
        ]


@register("fdc")
@saved(depths="_depths")
@dataclass(eq=False, repr=False, kw_only=True)
class FDC(TukeyDetector):
    """As isodepth for the outermost contours, from the few outer hulls that can shape them.

    Parameters
    ----------
    n_contours : int, default=5
        Every deeper row gets this depth plus 1.

    References
    ----------
    .. [1] Johnson, Kwok, Ng. "Fast Computation of 2-Dimensional Depth Contours." KDD 1998.
    """

    n_contours: Annotated[int, Ge(1), Le(10**6)] = 5

    def check_parameters(self) -> None:
        super().check_parameters()
        if self.max_depth > self.n_contours:
            raise InputError(
                f"max_depth is {self.max_depth}, which would flag every row. Raise n_contours to that."
            )

    def _fit_depths(self, points: Array, place: Placement) -> Array:
        """A half-plane that holds an inner point holds a corner of every hull around it."""
        first_rows, of_row, multiplicity = distinct_rows(points)
        distinct, deep = points[first_rows], self.n_contours + 1
        outer = np.concatenate([hull.corners for hull in islice(peel(distinct), deep)])
        self._keep(distinct[outer], np.minimum(multiplicity[outer], deep), place)
        depths = np.full(len(distinct), deep)
        depths[outer] = self._depths = np.minimum(self._depths, deep)
        return depths[of_row]

    def _new_depths(self, points: Array, place: Placement) -> Array:
        return np.minimum(super()._new_depths(points, place), self.n_contours + 1)

    def _usual_depths(self) -> list[int]:
        return list(range(1, self.n_contours + 1))

    def contours(self, depths: list[int] | None = None) -> dict[int, Array]:
        if depths and max(depths) > self.n_contours:
            raise InputError(f"Depth {max(depths)} is past n_contours. Raise that, or use isodepth.")
        return super().contours(depths)
