"""Equal rows on the Array API: sort by a hash, then check every match."""

import itertools
from functools import lru_cache

import numpy as np

from gpudm.backend import Array, namespace, placement_of
from gpudm.backend.memory import map_tiles
from gpudm.backend.ops import as_float64, float_bits, gather, scatter


@lru_cache(maxsize=16)
def _multipliers(salt: int, d: int) -> Array:
    return np.random.default_rng(salt).integers(-(2**63), 2**63, (2, d)) | 1


def hash_rows(table: Array, salt: int) -> Array:
    place = placement_of(table)
    odd = place.put(_multipliers(salt, table.shape[1]))

    def hash_tile(tile: Array) -> Array:
        bits = float_bits(as_float64(tile) + 0.0)
        mixed = (bits + (bits >> 32)) * odd[0, :]
        return place.xp.sum((mixed ^ (mixed >> 29)) * odd[1, :], axis=1)

    return map_tiles(hash_tile, table)


def first_equal_rows(table: Array) -> Array:
    """For each row, the lowest index of a row equal to it."""
    xp = namespace(table)
    for salt in itertools.count():
        hashes = hash_rows(table, salt)
        order = xp.argsort(hashes, stable=True)
        ordered = gather(hashes, order)
        first = scatter(xp.empty_like(order), order, gather(order, xp.searchsorted(ordered, ordered)))
        if bool(
            xp.all(map_tiles(lambda tile, rows: xp.all(tile == gather(table, rows), axis=1), table, first))
        ):
            break
    return first
