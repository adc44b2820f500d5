"""Transposed tiles, as (columns, rows). Array code along long rows is several times quicker."""

import numpy as np

from gpudm.backend import Array, placement_of
from gpudm.backend.ops import as_float64, contiguous, gather


def by_column(block: Array, columns: Array) -> Array:
    """The ascending `columns` of a block, in float64. It may be a view."""
    if len(columns) < block.shape[1]:
        return as_float64(gather(block.T, placement_of(block).put(columns)))
    return as_float64(contiguous(block.T))


def level_slots(block: Array, columns: Array, n_levels: Array, all_are_levels: bool = False) -> Array:
    """Where each cell's level stands among those of all `columns`; after them all if it is none."""
    place, tile = placement_of(block), by_column(block, columns)
    xp, firsts = place.xp, place.put((np.cumsum(n_levels) - n_levels)[:, None])
    if all_are_levels:
        slots = xp.astype(tile, xp.int64)
        slots += firsts
        return slots
    is_level = (tile >= 0) & (tile < place.put(n_levels[:, None].astype(float))) & (tile == xp.floor(tile))
    codes = xp.astype(xp.where(is_level, tile, 0.0), xp.int64)
    return xp.where(is_level, codes + firsts, int(n_levels.sum()))
