"""Minimise hinge losses: in the dual on sparse rows, else with any corner rounded off."""

import math
from dataclasses import replace
from importlib import import_module

import numpy as np

from gpudm.backend.ops import as_float64
from gpudm.backend.progress import tracked
from gpudm.classify.linear._objective import Objective
from gpudm.classify.linear._plan import LARGEST_MATRIX
from gpudm.classify.linear._solver import SEPARATED, Solution, minimise
from gpudm.core.rows import SparseRows
from gpudm.kernels.dispatch import runs_compiled
from gpudm.kernels.linear_loss import Loss

_LEAST_TOL = 1e-8
_FIRST_STAGE_TOL = 2e-2
_SHARPENING = 0.3
_DUAL_ROUNDS, _SQUARED_DUAL_ROUNDS, _MOST_SWEEPS = 40, 200, 100
# A gap overstates the error about this much more than a Newton step's gain does.
_SQUARED_GAP = 100
_NEAR_MARGIN = 0.05


def minimise_hinge(objective: Objective, tol: float, max_iter: int) -> Solution:
    """Stop when the duality gap is under tol of the value. The objective has a ridge and no shift."""
    tol, wide = max(tol, _LEAST_TOL), objective.shape[1] > LARGEST_MATRIX
    if _suits_the_dual(objective):
        # Without a whole Hessian, rounding the corner is slower than any number of sweeps.
        solution = _by_coordinates(objective, False, tol, max_iter if wide else min(max_iter, _DUAL_ROUNDS))
        if solution.converged or wide:
            return solution
    return _by_rounding(objective, tol, max_iter)


def minimise_squared_hinge(objective: Objective, tol: float, max_iter: int) -> Solution:
    """With more columns than rows the classes nearly separate, and the dual is far better conditioned."""
    if _suits_the_dual(objective) and objective.shape[1] > max(LARGEST_MATRIX, objective.rows.shape[0]):
        gap = max(_SQUARED_GAP * tol * tol, _LEAST_TOL**2)
        solution = _by_coordinates(objective, True, gap, min(max_iter, _SQUARED_DUAL_ROUNDS))
        if solution.converged:
            return solution
    return minimise(objective, tol, max_iter)


def _suits_the_dual(objective: Objective) -> bool:
    """It is quick on counts and indicators. On unscaled columns it stalls, and the primal takes over."""
    rows = objective.rows
    return isinstance(rows, SparseRows) and not objective.has_lasso and runs_compiled(rows.whole())


def _by_rounding(objective: Objective, tol: float, max_iter: int) -> Solution:
    """Round the corner off, less at each stage."""
    xp = objective.rows.place.xp
    signs = 2 * as_float64(objective.codes) - 1
    width, n_iter, start, previous, stage_tol = 1.0, 0, None, None, _FIRST_STAGE_TOL
    before = math.inf
    while True:
        solution = minimise(replace(objective, loss=Loss(width, 1.0)), stage_tol, max_iter - n_iter, start)
        theta, size = solution.theta, max(solution.value, SEPARATED * objective.null_value)
        n_iter += solution.n_iter
        pulls = xp.clip((1 - signs * objective.scores(theta)[:, 0]) / width, 0.0, 1.0)
        gaps = width * pulls * (1 - pulls)
        corner_gap = float(xp.sum(gaps if objective.weights is None else gaps * objective.weights)) / size
        converged = False
        if corner_gap > tol / 4:
            # The optimum moves linearly with the width for as long as the same rows lie in the corner.
            start = theta if previous is None else theta + _SHARPENING * (theta - previous)
            width, previous, before = width * _SHARPENING, theta, math.inf
            stage_tol = math.sqrt(max(corner_gap * _SHARPENING**2, tol / 4) / 30)
        else:
            # That gap holds at the stage's optimum only, and quasi-Newton steps may have stopped short.
            converged = solution.converged and before - solution.value <= tol * size
            start, before, stage_tol = theta, solution.value, stage_tol / 10
        if converged or not solution.converged or n_iter >= max_iter:
            return solution._replace(n_iter=n_iter, converged=converged)


def _by_coordinates(objective: Objective, squared: bool, tol: float, rounds: int) -> Solution:
    """Hsieh et al., "A Dual Coordinate Descent Method for Large-scale Linear SVM", ICML 2008."""
    table, scale = objective.rows.whole(), objective.columns.scale
    n, generator = table.shape[0], np.random.default_rng(0)
    signs = 2.0 * objective.codes - 1
    weights = np.ones(n) if objective.weights is None else objective.weights
    caps = np.where(weights > 0, np.inf, 0.0) if squared else weights
    softness = squared / (2 * np.where(weights > 0, weights, 1.0))
    gains = (scale * scale / objective.ridge)[[0, -1]]
    multipliers, coefficients, active = np.zeros(n), np.zeros(len(scale)), np.arange(n)
    sweep = import_module("gpudm.kernels.linear_loss.dual_sweeps").dual_sweeps
    for n_iter in tracked(range(1, rounds + 1), "round", may_end_early=True):
        order = generator.permuted(
            np.tile(active, (min(2 * n // max(len(active), 1), _MOST_SWEEPS), 1)), axis=1
        ).ravel()
        sweep(
            table.data,
            table.indices,
            table.indptr,
            signs,
            caps,
            softness,
            order,
            *gains,
            multipliers,
            coefficients,
        )
        theta = coefficients[None] / np.where(scale > 0, scale, 1.0)
        shortfalls = 1 - signs * objective.scores(theta)[:, 0]
        loss = weights @ np.maximum(shortfalls, 0) ** (1 + squared)
        value = float(loss + np.sum(objective.ridge * theta * theta) / 2)
        if not loss - multipliers @ (shortfalls - softness * multipliers / 2) > tol * value:
            return Solution(theta, value, n_iter, math.isfinite(value))
        # A row at a bound rests for a round, unless it is near the margin.
        gradients = shortfalls - softness * multipliers
        movable, distances = np.where(gradients > 0, multipliers < caps, multipliers > 0), np.abs(gradients)
        active = np.flatnonzero(movable | (distances <= _NEAR_MARGIN * distances[movable].max(initial=0)))
    return Solution(theta, value, rounds, False)
