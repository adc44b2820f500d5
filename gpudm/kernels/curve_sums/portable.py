"""Curve sums on the Array API, a class at a time."""

from gpudm.backend import Array, namespace
from gpudm.backend.ops import as_float64
from gpudm.kernels.by_column import by_column


def curve_sums(block: Array, columns: Array, frame: Array, curves: Array, base: Array) -> Array:
    xp = namespace(block)
    origin, scale, reach = (frame[at, :, None] for at in range(3))
    tile = xp.minimum(xp.maximum(by_column(block, columns) - origin, -reach), reach) * scale
    known = ~xp.isnan(tile)
    has_missing = not bool(xp.all(known))

    def of_class(at: int) -> Array:
        gaps = tile - curves[0, at, :, None]
        gaps *= gaps
        return curves[1, at, :] @ (xp.where(known, gaps, 0.0) if has_missing else gaps)

    heights = as_float64(known).T @ curves[2, ...].T if has_missing else xp.sum(curves[2, ...], axis=1)
    return xp.stack([of_class(at) for at in range(curves.shape[1])], axis=1) + (heights + base)
