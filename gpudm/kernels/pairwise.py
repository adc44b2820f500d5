"""Minkowski distances on the Array API, in float64: what the portable bodies share."""

import math

from gpudm.backend import Array, namespace
from gpudm.backend.memory import map_tiles
from gpudm.backend.ops import as_float64, gather
from gpudm.kernels import rounding


def norm(differences: Array, p: float) -> Array:
    """The p-norm along the last axis."""
    xp = namespace(differences)
    if p == 2:
        return xp.sqrt(xp.sum(differences * differences, axis=-1))
    sizes = xp.abs(differences)
    if p == 1:
        return xp.sum(sizes, axis=-1)
    largest = xp.max(sizes, axis=-1)
    if p == math.inf:
        return largest
    # Relative to the largest, high powers neither overflow nor vanish.
    relative = sizes / xp.where(largest > 0, largest, 1.0)[..., None]
    return largest * xp.sum(relative**p, axis=-1) ** (1 / p)


def direct_distances(queries: Array, references: Array, p: float) -> Array:
    """(m, n) distances by direct differences."""
    references = as_float64(references)
    return map_tiles(
        lambda tile: norm(as_float64(tile)[:, None, :] - references[None, :, :], p),
        queries,
        bytes_per_row=8 * math.prod(references.shape),
    )


def chosen_distances(queries: Array, references: Array, chosen: Array, p: float) -> Array:
    """(m, c) distances from each query to its own c references, by direct differences."""
    return map_tiles(
        lambda tile, rows: norm(as_float64(tile)[:, None, :] - as_float64(gather(references, rows)), p),
        queries,
        chosen,
        bytes_per_row=8 * chosen.shape[1] * queries.shape[1],
    )


class DotScreen:
    """Squared Euclidean distances to fixed references through one matrix product, with their error."""

    def __init__(self, references: Array, origin: Array) -> None:
        xp = namespace(references)
        self._origin = origin
        centred = as_float64(references) - origin
        norms = xp.sum(centred * centred, axis=1, keepdims=True)
        self._factors = xp.concat([-2 * centred, norms, xp.ones_like(norms)], axis=1).T
        self._error = rounding.dot_error(references.shape[1], rounding.FLOAT64)
        # The error is at most g (2|q| + distance)², so under `slack` plus this share of the square.
        self.relative_error = 2 * self._error

    def squares(self, queries: Array) -> tuple[Array, Array]:
        """(m, n) approximate squares, and each query's (m,) absolute slack."""
        xp = namespace(queries)
        centred = as_float64(queries) - self._origin
        norms = xp.sum(centred * centred, axis=1, keepdims=True)
        squares = xp.concat([centred, xp.ones_like(norms), norms], axis=1) @ self._factors
        return squares, 8 * self._error * norms[:, 0]
