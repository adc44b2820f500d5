"""Depth by peeling convex hulls."""

from dataclasses import dataclass

import numpy as np

from gpudm.backend import Array, Placement
from gpudm.backend.memory import map_tiles
from gpudm.core import register, saved
from gpudm.errors import InputError
from gpudm.kernels.distinct_rows import distinct_rows
from gpudm.outlier.depths._base import DepthDetector
from gpudm.outlier.depths._peeling import peel

_MOST_COLUMNS = 3
_ON_A_WALL = 1e-12


@register("hull_depth")
@saved(layers="_layers", points="_points", starts="_starts", walls="_walls")
@dataclass(eq=False, repr=False, kw_only=True)
class HullDepth(DepthDetector):
    """The layer in which a row goes when convex hulls are peeled away, in up to three columns.

    A layer is a hull's corners, with all their duplicates.

    Attributes
    ----------
    n_layers_ : int
        The number of hulls peeled.
    """

    def check_shape(self, n_rows: int, n_features: int) -> None:
        super().check_shape(n_rows, n_features)
        if (width := self._width(n_features)) > _MOST_COLUMNS:
            raise InputError(
                f"Hull depth takes up to {_MOST_COLUMNS} columns, and there are {width}: in so many, most "
                "rows are on the hull. Name some under `columns`, or use mahalanobis or isolation_forest."
            )

    def _fit_depths(self, points: Array, place: Placement) -> Array:
        first_rows, of_row, _ = distinct_rows(points)
        self._points, self._layers = points[first_rows], np.empty(len(first_rows), np.int64)
        spanned, walls = self._spanned(self._points), []
        if spanned.shape[1] == 1:
            ranks = np.argsort(np.argsort(spanned[:, 0]))
            self._layers = 1 + np.minimum(ranks, len(ranks) - 1 - ranks)
        for hull in peel(spanned) if spanned.shape[1] > 1 else ():
            walls.append(hull.walls)
            self._layers[hull.corners] = len(walls)
        self.n_layers_ = int(self._layers.max())
        self._walls = np.vstack(walls) if walls else None
        self._starts = np.cumsum([0, *map(len, walls)])
        return self._layers[of_row]

    def _spanned(self, points: Array) -> Array:
        return points[:, :1] if self._axes.is_flat.all() else points[:, ~self._axes.is_flat]

    def _new_depths(self, points: Array, place: Placement) -> Array:
        spanned, n_known = self._spanned(points), len(self._points)
        if self._walls is None:
            below = np.searchsorted(np.sort(self._spanned(self._points)[:, 0]), spanned[:, 0])
            layers = 1 + np.minimum(below, n_known - below)
        else:
            layers = np.empty(len(points), np.int64)
            self._bisect(spanned, np.arange(len(points)), 0, self.n_layers_, layers)
        layers[np.any(points[:, self._axes.is_flat] != 0, axis=1)] = 1
        twins = distinct_rows(np.vstack([self._points, points])).of_row[n_known:]
        layers[twins < n_known] = self._layers[twins[twins < n_known]]
        return layers

    def _bisect(self, points: Array, rows: Array, low: int, high: int, layers: Array) -> None:
        """These rows lie within `low` to `high` of the nested hulls."""
        if low == high or not len(rows):
            layers[rows] = low + 1
            return
        middle = (low + high) // 2
        walls = np.asarray(self._walls)[self._starts[middle] : self._starts[middle + 1]]

        def is_within(tile: Array) -> Array:
            slack = _ON_A_WALL * (np.abs(tile).sum(axis=1) + 1)
            return np.max(walls[:, :-1] @ tile.T + walls[:, -1:], axis=0) <= slack

        within = map_tiles(is_within, points[rows], bytes_per_row=8 * len(walls))
        self._bisect(points, rows[~within], low, middle, layers)
        self._bisect(points, rows[within], middle + 1, high, layers)
