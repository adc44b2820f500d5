"""Sums of rows by label, in float64, with the same bits on every run."""

from gpudm.backend import Array
from gpudm.kernels.dispatch import Memo, choose_body, run
from gpudm.kernels.frame import Frame

WEIGHT = -2
COUNT = -1


def grouped_sums(
    table: Array,
    labels: Array,
    n_groups: int,
    frame: Frame,
    *,
    weights: Array | None = None,
    previous: Array | None = None,
    memo: Memo | None = None,
) -> Array:
    """(n_groups, d + 2): each group's sum of weight * (row - origin), then its WEIGHT and its COUNT.

    COUNT counts the rows of positive weight. It stays exact when changes are added up.

    Labels are int32 in range(n_groups) and weights float64. Given `previous` labels, the result is
    the change from their sums, and only the rows that moved are read.
    """
    arguments = (table, labels, previous, weights, n_groups, frame, {} if memo is None else memo)
    return run(__name__, choose_body(table), "grouped_sums", *arguments)
