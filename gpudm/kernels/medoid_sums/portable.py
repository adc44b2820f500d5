"""Swap sums on the Array API."""

import numpy as np

from gpudm.backend import Array, placement_of
from gpudm.backend.ops import gather
from gpudm.kernels.medoid_sums import Terms


def sums_of_matrix(matrix: Array, terms: Terms) -> Array:
    place = placement_of(matrix)
    xp, limits = place.xp, place.put(terms.limits)
    whole = np.array_equal(terms.rows, np.arange(matrix.shape[0]))
    distances = matrix if whole else gather(matrix, place.put(terms.rows))
    sums = xp.zeros((terms.n_groups + 1, matrix.shape[1]), dtype=xp.float64, device=matrix.device)
    for side, sign in enumerate((1.0, -1.0)):
        near, far = terms.limits[:, 2 * side], terms.limits[:, 2 * side + 1]
        if far.any():
            # Products add the rows up by group, in a fixed order.
            shares = sign * ((np.arange(terms.n_groups + 1)[:, None] == terms.groups[:, side]) & (near < far))
            if shares.any():
                sums += place.put(shares) @ xp.minimum(distances, limits[:, 2 * side + 1 : 2 * side + 2])
            shares[-1] = -sign
            sums -= place.put(shares) @ xp.minimum(distances, limits[:, 2 * side : 2 * side + 1])
    return sums
