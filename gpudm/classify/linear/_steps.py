"""Descent steps on the host, from a Hessian or part of one and the steps already taken."""

from collections import deque
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy.linalg import lapack

from gpudm.backend import Array
from gpudm.errors import InputError

Solve: TypeAlias = Callable[[Array], Array]
"""Multiplies a (k, d + 1) array by an inverse Hessian."""

_MEMORY = 20
_LEAST_ENTRANTS = 64
# Shares of the diagonal that are added to it. An L1 step needs more, since it works on an explicit inverse.
_DAMPING, _LASSO_DAMPING = 1e-14, 1e-10


def _factor(hessian: Array, damping: float) -> tuple[Array, Array]:
    """The lower Cholesky factor of the Hessian scaled to a unit diagonal, and that scale."""
    diagonal = hessian.diagonal()
    scale = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
    while damping < 1e3:
        scaled = hessian * scale * scale[:, None]
        np.fill_diagonal(scaled, 1 + damping)
        lower, failure = lapack.dpotrf(scaled.T, lower=True, overwrite_a=True)
        if not failure:
            return lower, scale
        damping *= 30
    raise InputError("The fit overflowed. Rescale the weights or lower C.")


def matrix_solve(hessian: Array) -> Solve:
    """For the whole Hessian, or for a block that every class shares."""
    lower, scale = _factor(hessian, _DAMPING)

    def solve(vector: Array) -> Array:
        solved = lapack.dpotrs(lower, (vector.reshape(-1, len(scale)) * scale).T, lower=True)[0]
        return (solved.T * scale).reshape(vector.shape)

    return solve


def diagonal_solve(hessian: Array) -> Solve:
    """For the intercept's row and the diagonal: columns count as uncorrelated once they are centred."""
    coupling, diagonal = hessian
    diagonal = np.where(diagonal > 0, diagonal, 1.0)
    means = np.append(coupling[:-1] / diagonal[-1], 0.0)
    inverses = 1 / np.maximum(diagonal - means * coupling, _DAMPING * diagonal)

    def solve(vector: Array) -> Array:
        solved = (vector - vector[:, -1:] * means) * inverses
        solved[:, -1] -= solved @ means
        return solved

    return solve


class LimitedMemory:
    """L-BFGS on top of a `Solve`."""

    def __init__(self) -> None:
        self._pairs: deque[tuple[Array, Array, float]] = deque(maxlen=_MEMORY)

    def forget(self) -> None:
        self._pairs.clear()

    def learn(self, move: Array, change: Array) -> None:
        self._pairs.append((move, change, float(np.vdot(move, change))))

    def step(self, gradient: Array, solve: Solve, free: Array | None) -> Array:
        """Where `free` is given, only the coefficients that it marks may move."""
        pairs = list(self._pairs)
        if free is not None:
            pairs = [
                (move * free, kept := change * free, float(np.vdot(move, kept))) for move, change, _ in pairs
            ]
        pairs = [pair for pair in pairs if pair[2] > 0]
        step, shares = -gradient, []
        for move, change, curvature in reversed(pairs):
            shares.append(np.vdot(move, step) / curvature)
            step -= shares[-1] * change
        step = solve(step)
        if pairs:
            _, change, curvature = pairs[-1]
            step *= curvature / np.vdot(change, solve(change))
        for (move, change, curvature), share in zip(pairs, reversed(shares), strict=True):
            step += (share - np.vdot(change, step) / curvature) * move
        return step if free is None else step * free


def _working_set(hessian: Array, theta: Array, gradient: Array) -> Array:
    """The coefficients in use, and as many again of those with most to gain. Most others would drop out."""
    waiting = np.flatnonzero((theta == 0) & (gradient != 0))
    gains = gradient[waiting] ** 2 / np.maximum(hessian.diagonal()[waiting], np.finfo(float).tiny)
    used = np.flatnonzero(theta)
    return np.append(used, waiting[np.argsort(-gains)[: max(len(used), _LEAST_ENTRANTS)]])


def orthant_step(hessian: Array, theta: Array, gradient: Array, signs: Array) -> Array:
    """Newton's step under an L1 penalty. A coefficient that reaches 0 stays there, and the rest go on."""
    step, chosen = np.zeros(theta.size), _working_set(hessian, theta.ravel(), gradient.ravel())
    if not len(chosen):
        return step.reshape(theta.shape)
    lower, scale = _factor(hessian[np.ix_(chosen, chosen)], _LASSO_DAMPING)
    inverse = lapack.dpotri(lower, lower=True)[0]
    inverse = (inverse + np.tril(inverse, -1).T) * scale * scale[:, None]
    start, signs = theta.ravel()[chosen], signs.ravel()[chosen]
    position, remaining = start.copy(), -inverse @ gradient.ravel()[chosen]
    removed = np.empty_like(inverse)  # the inverse on the rest is `inverse` less these rows' outer products
    moving = np.ones(len(chosen), bool)
    for count in range(len(chosen)):
        crossing = np.flatnonzero((position + remaining) * signs < 0)
        if not len(crossing):
            break
        reach = -position[crossing] / remaining[crossing]
        first, share = crossing[np.argmin(reach)], reach.min()
        column = (inverse[first] - removed[:count, first] @ removed[:count]) * moving
        position += share * remaining
        position[first], moving[first] = 0.0, False
        if column[first] <= 0:  # rounding has used the inverse up
            remaining[:] = 0
            break
        remaining = (1 - share) * (remaining - column * (remaining[first] / column[first])) * moving
        removed[count] = column / np.sqrt(column[first])
    step[chosen] = position + remaining - start
    return step.reshape(theta.shape)
