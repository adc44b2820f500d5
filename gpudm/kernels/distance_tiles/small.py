"""Euclidean and cosine distance tiles between the wide rows of small tables."""

import numpy as np

from gpudm.backend import Array
from gpudm.kernels._numba.small_table import SmallTable
from gpudm.kernels.dispatch import Memo
from gpudm.kernels.distance_tiles import Form
from gpudm.kernels.distance_tiles.portable import condense


def distance_tile(queries: Array, references: Array, form: Form, memo: Memo) -> Array:
    if not len(references):
        return np.empty((len(queries), 0))
    if "small" not in memo:
        memo["small"] = SmallTable(references)
    chords = np.sqrt(memo["small"].squares(queries)[:, : len(references)])
    return chords * chords / 2 if form.cosine else chords


def condensed_distances(points: Array, form: Form) -> Array:
    memo: Memo = {}
    return condense(
        lambda start, stop: distance_tile(points[start:stop], points, form, memo)[:, start:], points
    )
