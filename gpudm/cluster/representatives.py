"""Label rows by the nearest of some points, as BIRCH and CURE do."""

from gpudm.backend import Array
from gpudm.backend.ops import as_float64
from gpudm.core import Rows
from gpudm.core.rows import ArrayRows
from gpudm.kernels.frame import Frame
from gpudm.neighbors.search import Search


def in_safe_units(rows: Rows, points: Array) -> tuple[Rows, Array, float]:
    """The rows and the host's `points` beside them, both divided by the unit that is returned."""
    unit = rows.frame.covering(Frame.of(points)).unit
    scaled = rows if unit == 1 else rows.transformed(lambda block: as_float64(block) / unit)
    return scaled, rows.place.put(points / unit), unit


def nearest_point(rows: Rows, points: Array) -> Array:
    """For each row, where it lives, the index of the nearest of the host's `points`."""
    rows, points, _ = in_safe_units(rows, points)
    return Search(ArrayRows(points), 2.0).nearest(rows, 1).indices[:, 0]
