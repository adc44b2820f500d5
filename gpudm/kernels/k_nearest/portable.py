"""Nearest neighbours on the Array API: shortlist, verify, and lengthen the list until it is proved."""

import math

from gpudm.backend import Array, placement_of
from gpudm.backend.memory import map_on, tile_rows
from gpudm.backend.ops import arange, gather, scatter, smallest
from gpudm.backend.threads import spans
from gpudm.kernels.column_bounds import ColumnBounds
from gpudm.kernels.dispatch import Memo
from gpudm.kernels.k_nearest import closest_first
from gpudm.kernels.pairwise import DotScreen, chosen_distances, direct_distances

_SPARE = 3


def k_nearest(
    queries: Array, references: Array, own: Array | None, k: int, p: float, bounds: ColumnBounds, memo: Memo
) -> tuple[Array, Array]:
    place = placement_of(queries)
    xp = place.xp
    n = references.shape[0]
    screen = DotScreen(references, place.put(bounds.origin)) if p == 2 else None

    def search(tile: Array, left_out: Array, length: int) -> tuple[Array, Array]:
        scores, slack = screen.squares(tile) if screen else (direct_distances(tile, references, p), None)
        shortlist = smallest(scores, length)
        exact = chosen_distances(tile, references, shortlist, p)
        distances, indices = closest_first(
            xp.where(shortlist == left_out[:, None], math.inf, exact), shortlist, k
        )
        if length == n:
            return distances, indices
        # No reference off the shortlist scores under `floor`, and none that belongs scores over `reach`.
        floor = xp.max(xp.take_along_axis(scores, shortlist, axis=1), axis=1)
        kth = distances[:, -1]
        reach = kth * kth * (1 + 2 * screen.relative_error) + slack if screen else kth * (1 + 1e-12)
        unproved = xp.nonzero(floor <= reach)[0]
        if unproved.shape[0]:
            again = search(gather(tile, unproved), gather(left_out, unproved), min(n, 4 * length))
            distances, indices = scatter(distances, unproved, again[0]), scatter(indices, unproved, again[1])
        return distances, indices

    if own is None:
        own = xp.full_like(arange(queries.shape[0], queries), -1)

    def search_tile(tile: tuple[int, int]) -> tuple[Array, Array]:
        return search(queries[tile[0] : tile[1], :], own[tile[0] : tile[1]], min(n, k + 1 + _SPARE))

    tiles = spans(queries.shape[0], tile_rows(place, 8 * n, at_least=16))
    distances, indices = zip(*map_on(place, search_tile, tiles), strict=True)
    return xp.concat(distances), xp.concat(indices)
