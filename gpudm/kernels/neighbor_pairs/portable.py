"""Pair reductions on the Array API, a tile of whole neighbourhoods at a time."""

import math

from gpudm.backend import Array, namespace
from gpudm.backend.memory import map_tiles
from gpudm.backend.ops import arange, as_float64, gather
from gpudm.kernels.neighbor_pairs import NO_PAIR, TIE
from gpudm.kernels.pairwise import norm


def chaining_distances(queries: Array, references: Array, indices: Array, p: float, squared: bool) -> Array:
    xp, k = namespace(queries), indices.shape[1]
    ranks = arange(k, indices)

    def chain(tile: Array, lists: Array) -> Array:
        members, newest = as_float64(gather(references, lists)), as_float64(tile)
        reach = xp.full_like(members[:, :, 0], math.inf)
        joined = xp.zeros_like(reach, dtype=xp.bool)
        summed = xp.zeros_like(reach[:, 0])
        for step in range(k):
            differences = members - newest[:, None, :]
            lengths = xp.vecdot(differences, differences) if p == 2 else norm(differences, p)
            reach = xp.where(joined, math.inf, xp.minimum(reach, lengths))
            edge = xp.min(reach, axis=1, keepdims=True)
            pick = xp.min(xp.where(reach <= edge * TIE, ranks, k - 1), axis=1, keepdims=True)
            summed += (k - step) * (xp.sqrt(edge) if p == 2 and not squared else edge)[:, 0]
            joined |= ranks == pick
            newest = as_float64(gather(references, xp.take_along_axis(lists, pick, axis=1)[:, 0]))
        return summed * (2 / (k * (k + 1)))

    return map_tiles(chain, queries, indices, bytes_per_row=8 * k * (queries.shape[1] + 2))


def inverted(vectors: Array, weighted: bool) -> tuple[Array, Array]:
    """(m, k, d) vectors a as a / |a|², and their (m, k) weights up to a factor; both 0 for a zero vector."""
    xp = namespace(vectors)
    squares = xp.vecdot(vectors, vectors)
    inverse = 1 / xp.where(squares > 0, squares, math.inf)
    weights = xp.sqrt(inverse * xp.max(squares, axis=1, keepdims=True)) if weighted else xp.sign(squares)
    return vectors * inverse[:, :, None], weights


def angle_variances(
    queries: Array, references: Array, indices: Array, multiplicity: Array | None, weighted: bool
) -> Array:
    xp, k = namespace(queries), indices.shape[1]
    same = xp.eye(k, dtype=xp.float64, device=indices.device)

    def variances(tile: Array, lists: Array) -> Array:
        vectors = as_float64(gather(references, lists)) - as_float64(tile)[:, None, :]
        vectors, weights = inverted(vectors, weighted)
        counts = xp.ones_like(weights) if multiplicity is None else gather(multiplicity, lists)
        pairs = (weights * counts)[:, :, None] * (weights[:, None, :] * (counts[:, None, :] - same))
        values = vectors @ xp.matrix_transpose(vectors)
        pairs, values = xp.reshape(pairs, (-1, k * k)), xp.reshape(values, (-1, k * k))
        total = xp.sum(pairs, axis=1)
        divisor = xp.where(total > 0, total, 1.0)
        values = values - xp.take_along_axis(values, xp.argmax(pairs, axis=1)[:, None], axis=1)
        values = values - (xp.vecdot(pairs, values) / divisor)[:, None]
        return xp.where(total > 0, xp.vecdot(pairs * values, values) / divisor, NO_PAIR)

    return map_tiles(variances, queries, indices, bytes_per_row=8 * k * (queries.shape[1] + k))
