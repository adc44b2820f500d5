"""For each row, the sum of a table's entries for its categories. On a GPU these are gathers."""

from gpudm.backend import Array
from gpudm.kernels.dispatch import choose_body, run


def level_sums(block: Array, columns: Array, n_levels: Array, entries: Array) -> Array:
    """(m, k) float64. `entries` has a row for each of the `level_slots`; they are added in column order.

    `columns` and `n_levels` are on the host.
    """
    body = "cpu" if choose_body(block) == "cpu" else "portable"
    return run(__name__, body, "level_sums", block, columns, n_levels, entries)
