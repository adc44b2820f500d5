"""Distance sums on the Array API: the float64 dot form, with close pairs redone directly."""

import numpy as np

from gpudm.backend import Array, placement_of
from gpudm.backend.memory import map_tiles, tile_rows
from gpudm.backend.ops import as_float64, gather, scatter, segment_sums
from gpudm.kernels.dispatch import Memo
from gpudm.kernels.distance_sums import PassPlan
from gpudm.kernels.pairwise import DotScreen, direct_distances, norm
from gpudm.kernels.precision import TOLERANCE


def distance_sums(table: Array, weights: Array, start: int, stop: int, plan: PassPlan, memo: Memo) -> Array:
    place, (edges, p, frame, _) = placement_of(table), plan
    xp = place.xp
    (n, d), n_labels = table.shape, len(edges) - 1
    sizes = place.put(np.diff(edges))
    screen = DotScreen(table, place.put(frame.origin))

    def euclidean(tile: Array) -> Array:
        squares, slack = screen.squares(tile)
        close = xp.nonzero(xp.reshape(squares <= slack[:, None] / TOLERANCE["float64"], (-1,)))[0]
        redone = map_tiles(
            lambda pairs: norm(
                as_float64(gather(tile, pairs // n)) - as_float64(gather(table, pairs % n)), 2
            ),
            close,
            bytes_per_row=8 * d,
        )
        return xp.reshape(xp.sqrt(scatter(xp.reshape(squares, (-1,)), close, redone * redone)), (-1, n))

    # One product adds up all labels at once, while their indicator matrix is small.
    members = None
    if n_labels <= min(64, tile_rows(place, 8 * n, at_least=64)):
        members = place.put(np.repeat(np.eye(n_labels), np.diff(edges), axis=0)) * weights[:, None]

    def sum_tile(tile: Array) -> Array:
        distances = euclidean(tile) if p == 2 else direct_distances(tile, table, p)
        return segment_sums((distances * weights).T, sizes).T if members is None else distances @ members

    return map_tiles(sum_tile, table[start:stop, :], bytes_per_row=8 * n)
