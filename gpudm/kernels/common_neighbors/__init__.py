"""How many neighbours each pair of rows has in common."""

from gpudm.backend import Array
from gpudm.kernels.dispatch import choose_body, run


def common_neighbors(adjacent: Array) -> Array:
    """(n, n) int32 counts from a symmetric boolean matrix.

    On a GPU this is a matrix product of zeros and ones, which the library's own routine does exactly.
    """
    body = "cpu" if choose_body(adjacent[:, :1]) == "cpu" else "portable"
    return run(__name__, body, "common_neighbors", adjacent)
