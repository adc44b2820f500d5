"""For each row and class, the sum of its known cells' log densities under normal curves."""

from gpudm.backend import Array
from gpudm.kernels.dispatch import choose_body, run


def curve_sums(block: Array, columns: Array, frame: Array, curves: Array, base: Array) -> Array:
    """(m, k) float64: `base` plus, over the columns, height + steepness * (z - mean)², by direct differences.

    z is (cell - frame[0]) * frame[1], held within frame[2] of the origin so that squares stay finite.
    `curves` is (3, k, columns): mean, steepness, height. `columns` is on the host.
    """
    body = "cpu" if choose_body(block) == "cpu" else "portable"
    return run(__name__, body, "curve_sums", block, columns, frame, curves, base)
