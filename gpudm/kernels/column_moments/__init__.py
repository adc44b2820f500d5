"""Each column's power sums, of all rows or by class. On a GPU, array code is quick enough at that."""

from gpudm.backend import Array, namespace
from gpudm.kernels.dispatch import choose_body, run


def column_moments(table: Array, origin: Array, unit: Array, weights: Array | None = None) -> Array:
    """(3, d) float64 weighted sums of 1, z and z², where z = (value - origin) / unit, over known values."""
    return _power_sums(choose_body(table), table, origin[None, :], unit, weights, None)[:, 0, :]


def class_moments(
    block: Array, origin: Array, unit: Array, weights: Array | None, codes: Array, n_classes: int
) -> tuple[Array, Array, Array]:
    """Each class's weight, mean z and sum of squares about that mean, each (d, n_classes).

    A class without weight has mean 0.
    """
    xp, body = namespace(block), choose_body(block)
    centres = origin + xp.zeros((n_classes, 1), dtype=xp.float64, device=block.device)
    weight, sums, _ = xp.unstack(_power_sums(body, block, centres, unit, weights, codes))
    divisor = xp.where(weight > 0, weight, 1.0)
    # About the classes' own means, the squares do not cancel.
    centres = centres + sums / divisor * unit
    _, sums, squares = xp.unstack(_power_sums(body, block, centres, unit, weights, codes))
    means = (centres - origin) / unit + sums / divisor
    return weight.T, means.T, xp.clip(squares - sums / divisor * sums, min=0.0).T


def _power_sums(
    body: str, table: Array, origins: Array, unit: Array, weights: Array | None, codes: Array | None
) -> Array:
    """(3, classes, d), about each class's origin. Without `codes` all rows are of one class."""
    return run(
        __name__, "cpu" if body == "cpu" else "portable", "power_sums", table, origins, unit, weights, codes
    )
