"""Each row's nearest centre: the label that float64 direct differences give, ties to the lower one."""

from gpudm.backend import Array
from gpudm.kernels.dispatch import Memo, choose_body, run
from gpudm.kernels.frame import Frame

MAY_COPY = "may copy"
"""Set this in a memo that will serve many calls, if there is room for `copy_bytes` in it."""


def copy_bytes(n_rows: int, n_columns: int) -> int:
    """What 8-bit codes of a table take, with each row's bounds."""
    return n_rows * (n_columns + 160)


def nearest_centre(table: Array, centres: Array, frame: Frame, memo: Memo | None = None) -> Array:
    """(n,) int32 labels for (k, d) float64 centres. `frame` must cover the rows and the centres.

    Pass one `memo` with every call on the same table and frame, and later calls do less work.
    """
    body = choose_body(table, centres)
    return run(__name__, body, "nearest_centre", table, centres, frame, {} if memo is None else memo)


def squares_to_own_centre(table: Array, centres: Array, labels: Array) -> Array:
    """(n,) float64 squared distances from each row to centres[label], by direct differences."""
    return run(__name__, choose_body(table), "squares_to_own_centre", table, centres, labels)
