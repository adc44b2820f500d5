"""Reductions over the pairs in each query's list of references, in float64 by direct differences."""

import math

from gpudm.backend import Array
from gpudm.kernels.dispatch import choose_body, run

# Edges within this factor are equally short, so that rounding cannot choose between two paths.
TIE = 1 + 2.0**-33
NO_PAIR = -1.0
# A longer list does not fit the registers of one Triton program.
_LONGEST_GPU_LIST = 256


def chaining_distances(
    queries: Array, references: Array, indices: Array, p: float = 2.0, squared: bool = False
) -> Array:
    """(m,) Σ eᵢ · 2(k + 1 - i) / (k(k + 1)) over the edges of Prim's tree, grown from each query.

    Among equally near members, the first in the list joins. With `squared`, for p = 2, an edge
    counts as its square.
    """
    body = _body(queries, references, indices) if p in (1, 2, math.inf) else "portable"
    return run(__name__, body, "chaining_distances", queries, references, indices, p, squared)


def angle_variances(
    queries: Array, references: Array, indices: Array, multiplicity: Array | None, weighted: bool
) -> Array:
    """(m,) variances of a·b / (|a|² |b|²) over pairs of vectors from a query to its members, or NO_PAIR.

    Lists are nearest first. A reference stands for `multiplicity` (float64) equal rows, which also pair
    with each other. Zero vectors are skipped, and a `weighted` pair counts 1 / (|a| |b|).
    """
    body = _body(queries, references, indices)
    return run(__name__, body, "angle_variances", queries, references, indices, multiplicity, weighted)


def _body(queries: Array, references: Array, indices: Array) -> str:
    body = choose_body(queries, references)
    return "portable" if body == "gpu" and indices.shape[1] > _LONGEST_GPU_LIST else body
