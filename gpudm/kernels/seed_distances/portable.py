"""The k-means++ step on the Array API."""

from gpudm.backend import Array, namespace
from gpudm.backend.memory import map_tiles
from gpudm.backend.ops import as_float64
from gpudm.kernels.column_bounds import ColumnBounds
from gpudm.kernels.dispatch import Memo
from gpudm.kernels.seed_distances import CHUNK


def seed_distances(
    table: Array, candidates: Array, closest: Array, weights: Array | None, bounds: ColumnBounds, memo: Memo
) -> tuple[Array, Array]:
    xp = namespace(table)
    count, d = candidates.shape

    def squares_of(tile: Array) -> Array:
        differences = as_float64(tile)[:, None, :] - candidates[None, :, :]
        return xp.vecdot(differences, differences)

    squares = map_tiles(squares_of, table, bytes_per_row=8 * count * d).T
    padding = xp.zeros((count, closest.shape[0] - table.shape[0]), dtype=xp.float64, device=table.device)
    lowered = xp.minimum(xp.concat([squares, padding], axis=1), closest)
    weighted = lowered if weights is None else lowered * weights
    return lowered, xp.sum(xp.reshape(weighted, (count, -1, CHUNK)), axis=2)
