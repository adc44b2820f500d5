"""Radius search on the Array API: a mask for each tile, with close calls measured again."""

from collections.abc import Callable, Iterator

import numpy as np

from gpudm.backend import Array, Placement, namespace, placement_of, to_host
from gpudm.backend.memory import map_tiles, tile_rows
from gpudm.backend.ops import arange, as_float64, gather, scatter
from gpudm.backend.threads import spans
from gpudm.kernels import components as edges
from gpudm.kernels.column_bounds import ColumnBounds
from gpudm.kernels.dispatch import Memo
from gpudm.kernels.pairwise import DotScreen, direct_distances, norm

# Its square is finite, and no table in a safe unit is as wide.
_LARGEST_RADIUS = 1e150


class _Masks:
    def __init__(self, references: Array, p: float, bounds: ColumnBounds) -> None:
        self._references, self._p = references, p
        self._screen = DotScreen(references, placement_of(references).put(bounds.origin)) if p == 2 else None

    def within(self, tile: Array, radii: list[float]) -> Iterator[Array]:
        """A (tile, references) mask for each radius."""
        if self._screen is None:
            distances = direct_distances(tile, self._references, self._p)
            yield from (distances <= radius for radius in radii)
            return
        xp, n = namespace(tile), self._references.shape[0]
        squares, slack = self._screen.squares(tile)
        for radius in radii:
            square = min(radius, _LARGEST_RADIUS) ** 2
            doubt = slack[:, None] + 2 * self._screen.relative_error * square
            inside = xp.reshape(squares < square - doubt, (-1,))
            close = xp.nonzero(xp.reshape(squares <= square + doubt, (-1,)) ^ inside)[0]
            if close.shape[0]:
                distances = map_tiles(
                    lambda pairs: norm(
                        as_float64(gather(tile, pairs // n))
                        - as_float64(gather(self._references, pairs % n)),
                        2,
                    ),
                    close,
                    bytes_per_row=8 * tile.shape[1],
                )
                inside = scatter(inside, close, distances <= radius)
            yield xp.reshape(inside, squares.shape)


def tally(masks: Iterator[Array], weights: Array | None) -> Array:
    """Each mask's float64 row sums, side by side. `weights` has one column, or one for each mask."""
    sums = []
    for column, mask in enumerate(masks):
        xp = namespace(mask)
        if weights is None:
            sums.append(as_float64(xp.count_nonzero(mask, axis=1)))
        else:
            sums.append(xp.sum(xp.where(mask, weights[:, column % weights.shape[1]], 0.0), axis=1))
    return xp.stack(sums, axis=1)


def link(place: Placement, members: Array, within: Callable[[Array], Array]) -> Array:
    """`components`, where `within(rows)` is the mask of those rows against all members."""
    xp = place.xp
    rows = xp.nonzero(members)[0]
    n = rows.shape[0]
    roots = arange(n, rows)
    for first, last in spans(n, tile_rows(place, (64 if place.is_gpu else 8) * n, at_least=16)):
        new = within(rows[first:last])[:, :last] & (roots[first:last, None] != roots[None, :last])
        pairs = xp.nonzero(xp.reshape(new, (-1,)))[0]
        if pairs.shape[0]:
            ends = (to_host(gather(roots, end)) for end in (first + pairs // last, pairs % last))
            roots = gather(place.put(edges.components(n, *ends).astype(np.int64)), roots)
    return scatter(arange(members.shape[0], rows), rows, gather(rows, roots))


def counts(
    queries: Array,
    references: Array,
    radii: list[float],
    weights: Array | None,
    enough: float,
    p: float,
    bounds: ColumnBounds,
    memo: Memo,
) -> Array:
    masks = _Masks(references, p, bounds)
    return map_tiles(
        lambda tile: tally(masks.within(tile, radii), weights), queries, bytes_per_row=8 * references.shape[0]
    )


def components(
    table: Array, _: Array, radius: float, members: Array, p: float, bounds: ColumnBounds, memo: Memo
) -> Array:
    place = placement_of(table)
    masks = _Masks(gather(table, place.xp.nonzero(members)[0]), p, bounds)
    return link(place, members, lambda rows: next(masks.within(gather(table, rows), [radius])))
