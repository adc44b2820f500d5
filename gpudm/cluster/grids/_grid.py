"""The equal-width grid under STING and CLIQUE. Only cells that hold rows ever exist."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gpudm.backend import Array, placement_of, to_host
from gpudm.backend.memory import map_tiles
from gpudm.backend.ops import as_float64
from gpudm.core import Estimator, Rows, saved
from gpudm.core.columns import numbered
from gpudm.kernels.components import components

OUTSIDE = -1
_MOST_SLACK = 1e-3


@saved("cell_grid")
@dataclass(frozen=True, eq=False)
class Grid:
    """Each column's range in equal intervals, closed below. The last one holds the maximum too."""

    low: Array
    high: Array
    n_intervals: int
    slack: Array  # in intervals: how far rounding can leave a value short of the boundary that it is on
    shift: Array  # with `scale`, undoes a run's standardising
    scale: Array

    @classmethod
    def over(cls, rows: Rows, n_intervals: int, model: Estimator) -> Self:
        low, high = rows.bounds.low.copy(), rows.bounds.high.copy()
        columns = getattr(model, "columns_", None) or numbered(len(low))
        shift, scale = np.array([(column.shift, column.scale) for column in columns]).T
        eps = float(rows.place.xp.finfo(next(iter(rows))[1].dtype).eps)
        noise = 4 * eps * (np.maximum(np.abs(low), np.abs(high)) + np.abs(shift) / scale)
        slack = np.minimum(noise / np.where(high > low, high - low, np.inf) * n_intervals, _MOST_SLACK)
        return cls(low, high, int(n_intervals), slack, shift, scale)

    def intervals(self, rows: Rows) -> Array:
        """(n, d) interval numbers on the host; OUTSIDE for a value beyond its column's range."""

        def of_tile(tile: Array) -> Array:
            place, values = placement_of(tile), as_float64(tile)
            xp, low, high = place.xp, place.put(self.low), place.put(self.high)
            steps = (values - low) * self.n_intervals / xp.where(high > low, high - low, 1.0)
            steps += place.put(self.slack)
            last = xp.asarray(self.n_intervals - 1.0, dtype=xp.float64, device=tile.device)
            return xp.astype(
                xp.where((values < low) | (values > high), float(OUTSIDE), xp.minimum(steps, last)), xp.int32
            )

        return to_host(rows.collect(lambda _, block: map_tiles(of_tile, block)))

    def edge(self, columns: Array, intervals: Array) -> Array:
        """Where those intervals of those columns begin, in the user's units."""
        step = (self.high - self.low)[columns] / self.n_intervals
        edges = self.shift[columns] + self.scale[columns] * (self.low[columns] + step * intervals)
        return np.where(np.abs(edges) <= (self.slack * self.scale)[columns] * step, 0.0, edges)


def cell_keys(cells: Array) -> Array:
    """One integer for each row of (m, k) numbers from OUTSIDE up, ordered as the rows would sort."""
    keys, span = np.zeros(len(cells), np.int64), 1
    base = int(cells.max(initial=0)) + 2
    for column in cells.T:
        if span * base >= 2**62:
            distinct, keys = np.unique(keys, return_inverse=True)
            span = len(distinct)
        keys, span = keys * base + (column + 1), span * base
    return keys


def locate(cells: Array, wanted: Array) -> Array:
    """Where each wanted row stands among the sorted, distinct `cells`; OUTSIDE if nowhere."""
    if not len(cells):
        return np.full(len(wanted), OUTSIDE)
    known, asked = np.split(cell_keys(np.concatenate([cells, wanted])), [len(cells)])
    places = np.minimum(np.searchsorted(known, asked), len(cells) - 1)
    return np.where(known[places] == asked, places, OUTSIDE)


def connect_faces(cells: Array) -> Array:
    """Number the groups of sorted, distinct cells that are connected through shared faces."""
    firsts, seconds = [], []
    for step in np.eye(cells.shape[1], dtype=cells.dtype):
        following = locate(cells, cells + step)
        firsts.append(np.flatnonzero(following >= 0))
        seconds.append(following[following >= 0])
    return np.unique(
        components(len(cells), np.concatenate(firsts), np.concatenate(seconds)), return_inverse=True
    )[1]


def column_names(model: Estimator) -> list[str]:
    if hasattr(model, "columns_"):
        return [column.name for column in model.columns_]
    return [
        str(name)
        for name in getattr(model, "feature_names_in_", (f"x{i}" for i in range(model.n_features_in_)))
    ]
