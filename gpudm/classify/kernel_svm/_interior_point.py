"""An interior-point solve of one working set, on the host.

Pair steps crawl when the kernel is badly conditioned, as with unscaled columns or a huge C. This takes
a few dozen factorisations whatever the conditioning (Mehrotra's predictor and corrector).
"""

from contextlib import suppress

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve

from gpudm.backend import Array
from gpudm.kernels.rounding import FLOAT64

_MAX_ITERATIONS = 100
_SIDES = np.array([[1.0], [-1.0]])  # how the slack to the lower and upper bound follows β


def improve(block: Array, state: Array) -> Array:
    """The (q,) β of a working set's optimum, or its present β if rounding allows no better."""
    coefficients, residuals, lower, upper = state.copy()
    movable = upper > lower
    matrix = block[np.ix_(movable, movable)].astype(np.float64)
    start, residuals, bounds = coefficients[movable], residuals[movable], np.stack([lower, upper])[:, movable]
    with np.errstate(all="ignore"):
        found = _follow_central_path(matrix, residuals + matrix @ start, bounds, start.sum())
        change = found - start
        feasible = np.all((bounds[0] <= found) & (found <= bounds[1]))
        if feasible and change @ (residuals - matrix @ change / 2) > 0:
            coefficients[movable] = found
    return coefficients


def _longest_step(values: Array, changes: Array) -> float:
    return 1 / max(1.0, float(np.max(-changes / values)) / 0.995)


def _follow_central_path(matrix: Array, linear: Array, bounds: Array, total: float) -> Array:
    """Minimise ½ βᵀ matrix β - linearᵀβ within the bounds, with the sum of β at `total`."""
    q, ridge = len(linear), 8 * FLOAT64 * np.trace(matrix)
    beta, intercept = bounds.mean(axis=0), 0.0
    slack = _SIDES * (beta - bounds)  # (2, q), like the bounds' prices
    prices = np.full((2, q), 1 + np.abs(matrix @ beta - linear).mean())
    with suppress(LinAlgError):  # the point so far is the best that rounding allows
        for _ in range(_MAX_ITERATIONS):
            centrality = np.mean(slack * prices)
            if not centrality > 1e-14 * np.abs(beta).mean():
                break
            newton = matrix.copy()
            newton.flat[:: q + 1] += (prices / slack).sum(axis=0) + ridge
            factor = cho_factor(newton.T, lower=True, overwrite_a=True, check_finite=False)
            spread = cho_solve(factor, np.ones(q), check_finite=False)
            residuals, aims = linear - matrix @ beta - intercept, np.zeros((2, q))
            for corrected in (False, True):
                move = cho_solve(factor, residuals + (_SIDES * aims / slack).sum(axis=0), check_finite=False)
                shift = (move.sum() + beta.sum() - total) / spread.sum()
                move -= shift * spread
                slack_move = _SIDES * move
                price_move = (aims - prices * slack_move) / slack - prices
                length = min(_longest_step(slack, slack_move), _longest_step(prices, price_move))
                if not corrected:
                    reached = np.mean((slack + length * slack_move) * (prices + length * price_move))
                    aims = centrality * (reached / centrality) ** 3 - slack_move * price_move
            beta, intercept = beta + length * move, intercept + length * shift
            slack, prices = slack + length * slack_move, prices + length * price_move
    held = slack < prices * np.abs(beta).max()
    beta = np.clip(np.where(held[0], bounds[0], np.where(held[1], bounds[1], beta)), *bounds)
    excess = beta.sum() - total
    room = beta - bounds[0] if excess > 0 else bounds[1] - beta
    beta[np.argmax(np.where(held.any(axis=0), 0, room))] -= excess
    return beta
