"""ABOD over all rows, without visiting their pairs.

A pair's value is the product u·v of two inverted vectors. So its sum over pairs is the square of
Σ u, and the sum of its squares is the squared norm of Σ u uᵀ: n d² steps for a query, not n² d.
"""

from gpudm.backend import Array, namespace
from gpudm.backend.memory import map_tiles
from gpudm.backend.ops import arange, as_float64
from gpudm.kernels.neighbor_pairs import NO_PAIR
from gpudm.kernels.neighbor_pairs.portable import inverted


def variances_over_all(queries: Array, nodes: Array, multiplicity: Array, weighted: bool) -> Array:
    """What `angle_variances` gives if every list holds every node."""
    xp, (n, d) = namespace(nodes), nodes.shape
    nodes, positions, turned = as_float64(nodes), arange(n, nodes), xp.matrix_transpose

    def variances(tile: Array) -> Array:
        vectors, weights = inverted(nodes[None, :, :] - as_float64(tile)[:, None, :], weighted)
        sizes = xp.vecdot(vectors, vectors)
        nearest = xp.argmax(sizes, axis=1)[:, None]
        furthest = xp.argmin(xp.where(weights > 0, sizes, xp.inf), axis=1)[:, None]
        left, right = _centred(vectors, _entry(vectors, furthest))
        # Each row's pair with itself is taken off again. The nearest row's could drown all other
        # pairs, so that row stays out of the moments and is paired directly.
        others = weights * (multiplicity - as_float64(positions == nearest))
        with_nearest = 2 * others * xp.take_along_axis(weights, nearest, axis=1)
        values, own = (left @ turned(_entry(right, nearest)))[:, :, 0], xp.vecdot(left, right)
        own_weights, left = others * weights, left * others[:, :, None]
        moments = turned(left) @ right if d < n else right @ turned(left)

        total = xp.sum(others, axis=1) ** 2 - xp.sum(own_weights, axis=1) + xp.sum(with_nearest, axis=1)
        linear = xp.vecdot(xp.sum(left, axis=1), (others[:, None, :] @ right)[:, 0, :])
        linear += xp.vecdot(with_nearest, values) - xp.vecdot(own_weights, own)
        quadratic = xp.sum(moments * turned(moments), axis=(1, 2))
        quadratic += xp.vecdot(with_nearest * values, values) - xp.vecdot(own_weights * own, own)
        paired = xp.any(with_nearest != 0, axis=1)
        total = xp.where(paired, total, 1.0)
        return xp.where(paired, xp.clip(quadratic / total - (linear / total) ** 2, min=0.0), NO_PAIR)

    return map_tiles(variances, queries, bytes_per_row=8 * n * (d + 2))


def _entry(vectors: Array, position: Array) -> Array:
    """(m, 1, d): each query's vector at its (m, 1) position."""
    xp, (m, _, d) = namespace(vectors), vectors.shape
    return xp.take_along_axis(vectors, xp.broadcast_to(position[:, :, None], (m, 1, d)), axis=1)


def _centred(vectors: Array, centre: Array) -> tuple[Array, Array]:
    """Factors whose products are u·v - c·c. A far query's values barely differ, and this keeps the digits."""
    xp = namespace(vectors)
    offsets = vectors - centre
    along = offsets @ xp.matrix_transpose(centre)
    ones = xp.ones_like(along)
    return xp.concat([offsets, along, ones], axis=2), xp.concat([offsets, ones, along], axis=2)
