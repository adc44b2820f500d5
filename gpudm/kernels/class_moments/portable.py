"""Class moments on the Array API, as products with the classes' indicators."""

from gpudm.backend import Array, placement_of
from gpudm.backend.ops import arange, as_float64
from gpudm.kernels.by_column import by_column


def class_moments(
    block: Array, codes: Array, weights: Array | None, k: int, columns: Array, frame: Array
) -> tuple[Array, Array, Array]:
    place = placement_of(block)
    xp = place.xp
    tile = (by_column(block, columns) - place.put(frame[0, :, None])) * place.put(frame[1, :, None])
    members = as_float64(codes == arange(k, codes)[:, None])  # (k, m)
    weighed, known = (members if weights is None else members * weights).T, ~xp.isnan(tile)
    weight = as_float64(known) @ weighed
    mean = xp.where(known, tile, 0.0) @ weighed / xp.where(weight > 0, weight, 1.0)
    return weight, mean, xp.where(known, tile - mean @ members, 0.0) ** 2 @ weighed
