"""Sums of rows by label, in float64, with the same bits on every run."""

from gpudm.backend import Array
from gpudm.kernels.column_bounds import ColumnBounds
from gpudm.kernels.dispatch import Memo, choose_body, run

WEIGHT = -2
COUNT = -1
# What the Triton body's limbs span, with float64's own digits to spare.
_FIXED_POINT_RANGE = 2.0**100


def grouped_sums(
    table: Array,
    labels: Array,
    n_groups: int,
    bounds: ColumnBounds,
    *,
    weights: Array | None = None,
    previous: Array | None = None,
    memo: Memo | None = None,
) -> Array:
    """(n_groups, d + 2): each group's sum of weight * (row - origin), then its WEIGHT and its COUNT.

    COUNT counts the rows of positive weight. It stays exact when changes are added up.

    Pass `frame.for_sums()` unless every value is near the origin. Labels are int32 in range(n_groups)
    and weights float64. Given `previous` labels, the result is the change from their sums, and only
    the rows that moved are read.
    """
    arguments = (table, labels, previous, weights, n_groups, bounds, {} if memo is None else memo)
    body = choose_body(table)
    if body == "gpu" and bounds.spread > _FIXED_POINT_RANGE * bounds.resolution:
        body = "portable"
    return run(__name__, body, "grouped_sums", *arguments)
