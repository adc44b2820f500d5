"""Nearest partners on the Array API: screen every row, then measure those that could win."""

import math

from gpudm.backend import Array, placement_of
from gpudm.backend.memory import map_on, tile_rows
from gpudm.backend.ops import gather, smallest
from gpudm.backend.threads import spans
from gpudm.kernels.column_bounds import ColumnBounds
from gpudm.kernels.dispatch import Memo
from gpudm.kernels.k_nearest import closest_first
from gpudm.kernels.pairwise import DotScreen, chosen_distances, direct_distances


def nearest_partner(
    table: Array,
    asking: Array,
    groups: Array,
    limits: Array,
    lightness: Array,
    cores: Array,
    p: float,
    memo: Memo,
) -> tuple[Array, Array]:
    place = placement_of(table)
    xp = place.xp
    if "screen" not in memo:
        memo["screen"] = DotScreen(table, place.put(ColumnBounds.of(table).origin)) if p == 2 else None
    screen = memo["screen"]

    def search(tile: tuple[int, int]) -> tuple[Array, Array]:
        rows = asking[tile[0] : tile[1]]
        queries, group, own = gather(table, rows), gather(groups, rows)[:, None], gather(lightness, rows)

        def measure(shortlist: Array) -> tuple[Array, Array]:
            distances = chosen_distances(queries, table, shortlist, p)
            apart = distances / xp.sqrt(own[:, None] + gather(lightness, shortlist))
            apart = xp.maximum(apart, gather(cores, shortlist))
            outside = xp.where(gather(groups, shortlist) == group, math.inf, apart)
            apart, partners = closest_first(outside, shortlist, 1)
            return apart[:, 0], partners[:, 0]

        if screen is None:
            scores = xp.maximum(direct_distances(queries, table, p), cores)
            return measure(xp.argmin(xp.where(groups == group, math.inf, scores), axis=1, keepdims=True))
        squares, slack = screen.squares(queries)
        floors = xp.maximum((squares - slack[:, None]) / (own[:, None] + lightness), cores * cores)
        floors = xp.where(groups == group, math.inf, floors)
        apart, partners = measure(xp.argmin(floors, axis=1, keepdims=True))
        reach = apart * apart * (1 + 2 * screen.relative_error)
        length = int(xp.max(xp.count_nonzero(floors <= reach[:, None], axis=1)))
        return (apart, partners) if length <= 1 else measure(smallest(floors, length))

    tiles = spans(asking.shape[0], tile_rows(place, 8 * table.shape[0], at_least=16))
    apart, partners = zip(*map_on(place, search, tiles), strict=True)
    return xp.concat(apart), xp.concat(partners)
