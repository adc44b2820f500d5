"""Each class's weight, mean and sum of squares in some columns. On a GPU these are three products."""

from gpudm.backend import Array
from gpudm.kernels.dispatch import run


def class_moments(
    body: str, block: Array, codes: Array, weights: Array | None, k: int, columns: Array, frame: Array
) -> tuple[Array, Array, Array]:
    """Three (columns, k) float64 arrays, of the known cells as (cell - frame[0]) * frame[1].

    The squares are about the mean, which is 0 for a class without weight. `columns` and `frame` are on the
    host. `body` is that of the whole table, of which `block` is a tile.
    """
    body = "cpu" if body == "cpu" else "portable"
    weight, mean, squares = run(__name__, body, "class_moments", block, codes, weights, k, columns, frame)
    return weight, mean, squares
