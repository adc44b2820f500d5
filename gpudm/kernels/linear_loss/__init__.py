"""A linear model's scores, loss, gradient and Hessian over one block of rows, in float64.

A block is a dense table or a SciPy CSR array. The last of a model's d + 1 columns is the intercept's.
One row of coefficients scores class 1 against class 0; several are the classes of a softmax.
"""

import math
from typing import Any, NamedTuple

from scipy import sparse

from gpudm.backend import Array
from gpudm.kernels.dispatch import choose_body, run


class Loss(NamedTuple):
    """The logistic loss if `width` is 0. Otherwise a hinge, whose slope is min(shortfall / width, cap)."""

    width: float = 0.0
    cap: float = math.inf
    is_rough: bool = False  # `linear_loss` may then work in float32, with no bound on its error


LOGISTIC = Loss()
SQUARED_HINGE = Loss(0.5)


class Planes(NamedTuple):
    """Scores are (row - origin) · coefficients + intercept. Both arrays are float64 on the host."""

    origin: Array  # (d,); 0 in every column of a sparse block that does not store all its rows
    coefficients: Array  # (k, d + 1)


class Units(NamedTuple):
    """A Gram matrix is taken of (row - origin) * scale, with a 1 appended."""

    origin: Array
    scale: Array


def _run(function: str, block: Array, *arguments: Any) -> Array:
    body = choose_body(block)
    return run(
        __name__,
        "portable" if body == "gpu" and sparse.issparse(block) else body,
        function,
        block,
        *arguments,
    )


def linear_scores(block: Array, planes: Planes) -> Array:
    """(n, k) scores."""
    return _run("linear_scores", block, planes)


def linear_loss(block: Array, planes: Planes, codes: Array, weights: Array | None, loss: Loss) -> Array:
    """The weighted sum's gradient by the coefficients, flat, and then the sum itself."""
    return _run("linear_loss", block, planes, codes, weights, loss)


def linear_hessian(
    block: Array,
    planes: Planes,
    codes: Array,
    weights: Array | None,
    loss: Loss,
    scale: Array,
    diagonal: bool,
) -> Array:
    """The (d + 1, d + 1) Hessian on scaled columns; for a softmax, the mean block of its classes.

    With `diagonal`, only the last row and then the diagonal: (2, d + 1).
    """
    return _run("linear_hessian", block, planes, codes, weights, loss, Units(planes.origin, scale), diagonal)


def softmax_hessian(block: Array, planes: Planes, weights: Array | None, scale: Array) -> Array:
    """A softmax's whole Hessian on scaled columns. It is one large matrix product, so it has one body."""
    return run(__name__, "portable", "softmax_hessian", block, planes, weights, Units(planes.origin, scale))
