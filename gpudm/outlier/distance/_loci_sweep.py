"""Exact LOCI: one sweep through every radius at which anything changes.

As the radius grows, a training row's count rises at each of its distances over alpha, and each query that
holds the row in its neighbourhood adds that change to its sums. So no neighbourhood is ever summed anew.
"""

import math

import numpy as np

from gpudm.backend import Array
from gpudm.kernels._numba.jit import inline, kernel

# A query's sum of counts takes these low bits of one integer, and its sum of squares the rest.
_LOW_BITS = 25


@inline
def _raise_count(row: int, counts: Array, inside: Array, holders: Array, sums: Array) -> int:
    """Count one more for a row. Returns the change instead of adding it, if every query holds the row."""
    change = ((2 * counts[row] + 1) << _LOW_BITS) + 1
    counts[row] += 1
    if holders[row] == len(sums):
        return int(change)
    if holders[row]:
        for query in range(len(sums)):
            sums[query] += change & np.int64(inside[row, query])
    return 0


@kernel
def sweep(
    pairs: tuple[Array, Array, Array],
    distances: Array,
    queries: Array,
    rows: Array,
    shape: tuple[int, int],
    settings: tuple[float, int, float],
    are_new: bool,
    whole_curve: bool,
    out: Array,
) -> None:
    """Fill `out` with each query's reading of highest ratio or, for one query, with all of its readings.

    `pairs` holds the training pairs' ascending distances over alpha, and their two ends. `distances`
    ascend too, and lie between `queries` and `rows`. `shape` counts all queries and all training rows.
    """
    (m, n), (alpha, n_min, r_max), (pair_radii, firsts, seconds) = shape, settings, pairs
    inside, holders, counts = np.zeros((n, m), np.int8), np.zeros(n, np.int64), np.ones(n, np.int64)
    sums, members, own = np.zeros(m, np.int64), np.full(m, int(are_new)), np.full(m, int(are_new))
    best = np.full(m, -math.inf)
    pair = joined = counted = common = written = 0
    while counted < len(distances):
        radius = distances[counted] / alpha
        if joined < len(distances):
            radius = min(radius, distances[joined])
        if radius > r_max:
            break
        while pair < len(pair_radii) and pair_radii[pair] <= radius:
            common += _raise_count(firsts[pair], counts, inside, holders, sums)
            common += _raise_count(seconds[pair], counts, inside, holders, sums)
            pair += 1
        first_joined, first_counted = joined, counted
        while joined < len(distances) and distances[joined] <= radius:
            query, row = queries[joined], rows[joined]
            inside[row, query] = -1
            holders[row] += 1
            members[query] += 1
            sums[query] += (counts[row] ** 2 << _LOW_BITS) + counts[row]
            joined += 1
        while counted < len(distances) and distances[counted] / alpha <= radius:
            own[queries[counted]] += 1
            counted += 1
        n_joined = joined - first_joined
        for event in range(1 if whole_curve else n_joined + counted - first_counted):
            at = first_joined + event if event < n_joined else first_counted + event - n_joined
            query = queries[at]
            size, count, both = members[query], own[query], sums[query] + common
            if size < n_min:
                continue
            total = (both & ((1 << _LOW_BITS) - 1)) + are_new * count
            spread = size * ((both >> _LOW_BITS) + are_new * count * count) - total * total
            excess = total - size * count
            signed_square = excess * abs(excess) / max(spread, 1)
            if whole_curve or signed_square > best[query]:
                best[query], line = signed_square, written if whole_curve else np.int64(query)
                out[line, 0], out[line, 1], out[line, 2] = radius, count, size
                out[line, 3], out[line, 4] = excess, spread
                written += 1
