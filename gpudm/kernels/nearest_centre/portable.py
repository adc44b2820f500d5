"""Nearest centre on the Array API: screen by a float64 product, redo close calls directly."""

from gpudm.backend import Array, namespace, placement_of
from gpudm.backend.memory import map_tiles
from gpudm.backend.ops import as_float64, gather, scatter
from gpudm.kernels.column_bounds import ColumnBounds
from gpudm.kernels.dispatch import Memo
from gpudm.kernels.pairwise import DotScreen, direct_distances


def nearest_centre(table: Array, centres: Array, bounds: ColumnBounds, memo: Memo) -> Array:
    place = placement_of(table)
    xp = place.xp
    screen = DotScreen(centres, place.put(bounds.origin))

    def label_tile(tile: Array) -> Array:
        squares, slack = screen.squares(tile)
        labels = xp.argmin(squares, axis=1)
        best = xp.take_along_axis(squares, labels[:, None], axis=1)
        contenders = squares <= (best + 2 * slack[:, None]) * (1 + 3 * screen.relative_error)
        if int(xp.count_nonzero(contenders)) > tile.shape[0]:
            close = xp.nonzero(xp.count_nonzero(contenders, axis=1) > 1)[0]
            labels = scatter(
                labels, close, xp.argmin(direct_distances(gather(tile, close), centres, 2), axis=1)
            )
        return xp.astype(labels, xp.int32)

    return map_tiles(label_tile, table, bytes_per_row=8 * max(centres.shape))


def squares_to_own_centre(table: Array, centres: Array, labels: Array) -> Array:
    xp = namespace(table)
    return map_tiles(
        lambda tile, own: xp.sum((as_float64(tile) - gather(centres, own)) ** 2, axis=1), table, labels
    )
