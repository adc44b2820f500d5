"""Nearest Euclidean partners in a small table, from all squares."""

import math

import numpy as np

from gpudm.backend import Array
from gpudm.backend.threads import parallel_map
from gpudm.kernels._numba.small_table import SmallTable
from gpudm.kernels.dispatch import Memo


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
    if "small" not in memo:
        memo["small"] = SmallTable(table)
    small, is_weighted = memo["small"], (lightness != 0.5).any()

    def search(tile: tuple[int, int]) -> tuple[Array, Array]:
        rows = asking[slice(*tile)]
        apart = small.squares(table[rows])
        apart = np.sqrt(apart, out=apart)[:, : small.n]
        if is_weighted:
            apart /= np.sqrt(lightness[rows, None] + lightness)
        np.maximum(apart, cores, out=apart)
        np.copyto(apart, math.inf, where=groups[rows, None] == groups)
        partners = apart.argmin(axis=1)
        return apart[np.arange(len(rows)), partners], partners

    apart, partners = zip(*parallel_map(search, small.tiles(len(asking))), strict=True)
    return np.concatenate(apart), np.concatenate(partners)
