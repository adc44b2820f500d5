"""Factorisations that the Array API lacks, or that each library fails in its own way. All take stacks."""

import math
from contextlib import suppress
from importlib import import_module

import numpy as np

from gpudm.backend.arrays import Array, placement_of, to_host
from gpudm.backend.ops import contiguous


def cholesky(matrices: Array) -> Array:
    """Lower factors of (..., d, d) matrices; all NaN for one that is not positive definite."""
    place = placement_of(matrices)
    xp = place.xp
    if place.backend == "torch":
        factors, failure = import_module("torch").linalg.cholesky_ex(matrices)
        return xp.where(failure[..., None, None] == 0, factors, math.nan)
    if place.backend == "cupy":  # it stops at the bad pivot and leaves that on the diagonal
        factors = xp.linalg.cholesky(matrices)
    else:
        factors = place.put(_host_cholesky(to_host(matrices)))
    return xp.where(xp.all(xp.linalg.diagonal(factors) > 0, axis=-1)[..., None, None], factors, math.nan)


def _host_cholesky(matrices: Array) -> Array:
    with suppress(np.linalg.LinAlgError):
        return np.linalg.cholesky(matrices)
    if matrices.ndim == 2:
        return np.full_like(matrices, np.nan)
    return np.stack([_host_cholesky(matrix) for matrix in matrices])


def solve_triangular(lower: Array, right: Array) -> Array:
    """X with lower @ X = right. Shapes: (..., d, d), (..., d, m)."""
    place = placement_of(lower)
    if place.backend == "torch":
        return import_module("torch").linalg.solve_triangular(lower, right, upper=False)
    if place.backend == "strict":
        return place.put(solve_triangular(to_host(lower), to_host(right)))
    if lower.ndim > 2 and place.backend == "numpy":
        return np.stack([solve_triangular(*pair) for pair in zip(lower, right, strict=True)])
    library = import_module("scipy.linalg" if place.backend == "numpy" else "cupyx.scipy.linalg")
    return library.solve_triangular(lower, right, lower=True, check_finite=False)


def invert_lower(lower: Array) -> Array:
    """The inverses of (k, d, d) lower triangular matrices."""
    place = placement_of(lower)
    if place.backend == "numpy":  # a third of the work of a solve
        invert = import_module("scipy.linalg").get_lapack_funcs("trtri", [lower])
        return np.stack([invert(matrix.T, lower=False)[0].T for matrix in lower])
    identity = place.xp.eye(lower.shape[1], dtype=lower.dtype, device=lower.device)
    return solve_triangular(lower, contiguous(place.xp.broadcast_to(identity, lower.shape)))
