"""Covariances of Gaussian components, and the whiteners made from them.

Inside gpudm they are (k, d, d) if full or tied, (k, d) if diagonal and (k, 1) if spherical.
"""

from typing import Literal, TypeAlias

from gpudm.backend import Array, namespace
from gpudm.backend.linalg import cholesky, invert_lower

CovarianceType: TypeAlias = Literal["full", "tied", "diag", "spherical"]


def public_shape(kind: CovarianceType, k: int, d: int) -> tuple[int, ...]:
    """As in scikit-learn."""
    return {"full": (k, d, d), "tied": (d, d), "diag": (k, d), "spherical": (k,)}[kind]


def to_public(kind: CovarianceType, stack: Array) -> Array:
    single = stack[0, ...] if kind == "tied" else stack[:, 0] if kind == "spherical" else stack
    return namespace(stack).asarray(single, copy=True)


def from_public(kind: CovarianceType, values: Array, k: int) -> Array:
    if kind == "tied":
        return namespace(values).broadcast_to(values, (k, *values.shape))
    return values[:, None] if kind == "spherical" else values


def count_parameters(kind: CovarianceType, k: int, d: int) -> int:
    triangle = d * (d + 1) // 2
    return {"full": k * triangle, "tied": triangle, "diag": k * d, "spherical": k}[kind]


def squares(kind: CovarianceType, vectors: Array) -> Array:
    """Each of k vectors times itself, shaped as a covariance."""
    if kind in ("full", "tied"):
        return vectors[:, :, None] * vectors[:, None, :]
    return namespace(vectors).mean(vectors**2, axis=1, keepdims=True) if kind == "spherical" else vectors**2


def variances(covariances: Array) -> Array:
    return namespace(covariances).linalg.diagonal(covariances) if covariances.ndim == 3 else covariances


def with_variances(covariances: Array, new: Array) -> Array:
    if covariances.ndim == 2:
        return new
    xp = namespace(new)
    return xp.where(xp.eye(new.shape[1], dtype=xp.bool, device=new.device), new[:, None, :], covariances)


def whiten(kind: CovarianceType, covariances: Array) -> tuple[Array, Array]:
    """The whiteners, and each component's largest variance inflation; NaN where there is no inverse."""
    xp = namespace(covariances)
    if covariances.ndim == 2:
        positive = xp.where(covariances > 0, covariances, xp.nan)
        return 1 / xp.sqrt(positive), 1 + 0 * xp.max(positive, axis=1)
    distinct = covariances[:1, ...] if kind == "tied" else covariances
    whiteners = invert_lower(cholesky(distinct))
    inflation = xp.max(xp.sum(whiteners * whiteners, axis=1) * variances(covariances), axis=1)
    return xp.broadcast_to(whiteners, covariances.shape), inflation
