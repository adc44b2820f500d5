"""Power sums without a compiler."""

from gpudm.backend import Array, namespace
from gpudm.backend.memory import map_tiles
from gpudm.backend.ops import as_float64


def column_moments(table: Array, origin: Array, unit: Array) -> Array:
    xp = namespace(table)

    def of_tile(tile: Array) -> Array:
        known = ~xp.isnan(tile)
        z = xp.where(known, (as_float64(tile) - origin) / unit, 0.0)
        return xp.stack([xp.sum(power, axis=0) for power in (as_float64(known), z, z * z)])[None, ...]

    return xp.sum(map_tiles(of_tile, table), axis=0)
