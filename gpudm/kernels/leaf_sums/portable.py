"""Leaf sums on the Array API: all rows of a tile descend all trees together."""

import numpy as np

from gpudm.backend import Array, placement_of
from gpudm.backend.memory import map_rows
from gpudm.backend.ops import arange, as_float64, gather


def leaf_sums(
    block: Array, roots: Array, column: Array, threshold: Array, child: Array, value: Array, depth: int
) -> Array:
    place = placement_of(block)
    roots, column, child = (place.put(one.astype(np.int64)) for one in (roots, column, child))
    xp, threshold, value = place.xp, place.put(threshold), place.put(value)

    def of_tile(tile: Array) -> Array:
        cells, offsets = xp.reshape(as_float64(tile), (-1,)), tile.shape[1] * arange(tile.shape[0], tile)
        nodes = roots[:, None]
        for _ in range(depth):
            goes_right = gather(cells, gather(column, nodes) + offsets) > gather(threshold, nodes)
            nodes = gather(child, nodes) + xp.astype(goes_right, xp.int8)
        return xp.sum(gather(value, nodes), axis=0)

    return map_rows(of_tile, block, 32 * roots.shape[0] + 8 * block.shape[1])
