"""Label rows by the nearest of some points, as BIRCH and CURE do."""

import numpy as np

from gpudm.backend import HOST, Array
from gpudm.core import Rows
from gpudm.core.rows import ArrayRows, in_safe_units
from gpudm.kernels.dispatch import SMALL_ROWS
from gpudm.neighbors.search import Search

# Up to here a plain scan beats the portable search, and compiles in a moment.
_SCANNED_CELLS = 1 << 27


def nearest_point(rows: Rows, points: Array) -> Array:
    """For each row, where it lives, the index of the nearest of the host's `points`."""
    rows, points, _, _ = in_safe_units(rows, points)
    if rows.place == HOST and rows.shape[0] <= SMALL_ROWS and rows.shape[0] * points.size <= _SCANNED_CELLS:
        from gpudm.cluster.hierarchical._scans import nearest_columns, padded

        nearest = np.empty(rows.shape[0], np.int64)
        nearest_columns(np.array(rows.whole(), np.float64), padded(points.T), nearest)
        return nearest
    return Search(ArrayRows(points), 2.0).nearest(rows, 1).indices[:, 0]
