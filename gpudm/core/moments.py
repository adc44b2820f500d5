"""Column sums and moments in float64, in any units."""

from collections.abc import Callable

import numpy as np

from gpudm.backend import Array
from gpudm.backend.memory import map_tiles
from gpudm.backend.ops import as_float64
from gpudm.core.rows import Rows


def column_sums(rows: Rows, function: Callable[[Array], Array]) -> Array:
    """The column sums of `function` of every float64 tile."""
    xp = rows.place.xp

    def of_tile(tile: Array) -> Array:
        return xp.sum(function(as_float64(tile)), axis=0, keepdims=True)

    return rows.add_up(lambda _, block: xp.sum(map_tiles(of_tile, block), axis=0))


def column_ranges(rows: Rows) -> Array:
    """Each column's greatest value less its least, or 1 where it is constant."""
    frame = rows.frame
    return rows.place.put(np.where(frame.high > frame.low, frame.high - frame.low, 1.0))


def mean_and_scale(rows: Rows) -> tuple[Array, Array]:
    """Each column's mean, and its standard deviation or 1 where it is constant."""
    xp, n = rows.place.xp, rows.shape[0]
    # Relative to its range, no column's squares overflow or vanish.
    origin, ranges = rows.place.put(rows.frame.origin), column_ranges(rows)
    offset = column_sums(rows, lambda tile: (tile - origin) / ranges) / n
    deviation = xp.sqrt(column_sums(rows, lambda tile: ((tile - origin) / ranges - offset) ** 2) / n)
    return origin + offset * ranges, xp.where(deviation > 0, deviation * ranges, 1.0)
