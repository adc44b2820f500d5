"""Power sums without a compiler."""

from gpudm.backend import Array, namespace
from gpudm.backend.memory import map_tiles
from gpudm.backend.ops import arange, as_float64, gather


def power_sums(
    table: Array, origins: Array, unit: Array, weights: Array | None, codes: Array | None
) -> Array:
    xp, k = namespace(table), origins.shape[0]

    def of_tile(tile: Array, *by_row: Array) -> Array:
        known = ~xp.isnan(tile)
        centres = origins if codes is None else gather(origins, by_row[-1])
        z = xp.where(known, (as_float64(tile) - centres) / unit, 0.0)
        factors = None if weights is None else by_row[0][None, :]
        if codes is not None:
            members = as_float64(by_row[-1] == arange(k, codes)[:, None])
            factors = members if factors is None else members * factors
        powers = as_float64(known), z, z * z
        return xp.stack([xp.sum(p, axis=0)[None, :] if factors is None else factors @ p for p in powers])[
            None, ...
        ]

    by_row = [array for array in (weights, codes) if array is not None]
    return xp.sum(map_tiles(of_tile, table, *by_row, bytes_per_row=8 * max(table.shape[1], k)), axis=0)
