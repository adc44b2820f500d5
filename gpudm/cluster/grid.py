"""The equal-width grid under STING and CLIQUE. Only cells that hold rows ever exist."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gpudm.backend import Array, placement_of, to_host
from gpudm.backend.memory import map_tiles
from gpudm.backend.ops import as_float64
from gpudm.core import Estimator, Rows
from gpudm.kernels.components import components

OUTSIDE = -1


@dataclass(frozen=True, eq=False)
class Grid:
    """Each column's range in equal intervals, closed below. The last one holds the maximum too."""

    low: Array
    high: Array
    n_intervals: int

    @classmethod
    def over(cls, rows: Rows, n_intervals: int) -> Self:
        return cls(rows.frame.low.copy(), rows.frame.high.copy(), int(n_intervals))

    def intervals(self, rows: Rows) -> Array:
        """(n, d) interval numbers on the host; OUTSIDE for a value beyond its column's range."""

        def of_tile(tile: Array) -> Array:
            place, values = placement_of(tile), as_float64(tile)
            xp, low, high = place.xp, place.put(self.low), place.put(self.high)
            # Multiplying first keeps whole numbers exactly on their boundaries.
            steps = (values - low) * self.n_intervals / xp.where(high > low, high - low, 1.0)
            last = xp.asarray(self.n_intervals - 1.0, dtype=xp.float64, device=tile.device)
            return xp.astype(
                xp.where((values < low) | (values > high), float(OUTSIDE), xp.minimum(steps, last)), xp.int32
            )

        return to_host(rows.collect(lambda _, block: map_tiles(of_tile, block)))

    def edge(self, columns: Array, intervals: Array) -> Array:
        """Where those intervals of those columns begin."""
        return self.low[columns] + (self.high - self.low)[columns] * (intervals / self.n_intervals)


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
