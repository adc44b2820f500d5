"""Each row's nearest centre: the label that float64 direct differences give, ties to the lower one."""

from gpudm.backend import Array, Placement
from gpudm.backend.memory import budget
from gpudm.kernels.column_bounds import ColumnBounds
from gpudm.kernels.dispatch import Memo, choose_body, run

MAY_COPY = "may copy"
"""Set this in a memo that will serve many calls, to what `has_room_for_codes` says of the whole table."""


def has_room_for_codes(shape: tuple[int, int], place: Placement) -> bool:
    """Whether a table's 8-bit codes, with each row's bounds, may be kept beside it."""
    return shape[0] * (shape[1] + 160) <= budget(place) // 4


def nearest_centre(table: Array, centres: Array, bounds: ColumnBounds, memo: Memo | None = None) -> Array:
    """(n,) int32 labels for (k, d) float64 centres. `bounds` must cover the rows and the centres.

    Pass one `memo` with every call on the same table and frame, and later calls do less work.
    """
    body = choose_body(table, centres)
    return run(__name__, body, "nearest_centre", table, centres, bounds, {} if memo is None else memo)


def squares_to_own_centre(table: Array, centres: Array, labels: Array) -> Array:
    """(n,) float64 squared distances from each row to centres[label], by direct differences."""
    return run(__name__, choose_body(table), "squares_to_own_centre", table, centres, labels)
