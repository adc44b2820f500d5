"""Each column's power sums. A GPU's library is quick at that, so there is no Triton body."""

from gpudm.backend import Array
from gpudm.kernels.dispatch import choose_body, run


def column_moments(table: Array, origin: Array, unit: Array) -> Array:
    """(3, d) float64 sums of 1, z and z², where z = (value - origin) / unit, over values that are not NaN."""
    body = "cpu" if choose_body(table) == "cpu" else "portable"
    return run(__name__, body, "column_moments", table, origin, unit)
