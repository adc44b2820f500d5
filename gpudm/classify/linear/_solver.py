"""Minimise an `Objective` by rounds of one Hessian and a few quasi-Newton steps.

On a narrow table that is Newton's method; on a wide one, preconditioned L-BFGS. Neither the steps
nor the stopping test depend on the columns' units.
"""

import math
from typing import NamedTuple

import numpy as np

from gpudm.backend import Array, to_host
from gpudm.backend.progress import tracked
from gpudm.classify.linear._objective import Objective, Point
from gpudm.classify.linear._plan import Costs, Round
from gpudm.classify.linear._steps import LimitedMemory, diagonal_solve, matrix_solve, orthant_step

# Losses below this share of the null model's count as this much, so that separable classes stop too.
SEPARATED = 1e-6
_ROUNDING = 1e-15
# One wild value can make a column's curvature hide what its other rows have to gain, so the
# gradient is tested as well, against this many tolerances.
_GRADIENT_SLACK = 30
_WARM_TOL, _WARM_ROUNDS, _WARM_CLASS_ROWS = 2e-2, 20, 32
# A Hessian is kept past its round while each step cuts the gain this much.
_FAST_PROGRESS = 0.1
# A line search ends when this share of the slope is left. A unit Newton step down exp(-x) leaves 0.37.
_NEWTON_SLOPE, _QUASI_NEWTON_SLOPE = 0.35, 0.9
_SEARCH_STEPS = 50
# Float32 passes end with the first search that, in so many tries, gains under this share of the value.
_ROUGH_SEARCH_STEPS, _ROUGH_GAIN = 6, 1e-7


class Solution(NamedTuple):
    theta: Array
    value: float
    n_iter: int
    converged: bool


def minimise(objective: Objective, tol: float, max_iter: int, start: Array | None = None) -> Solution:
    """Stop when a step could gain under tol² of the value. Float32 may lead the way, but float64 decides."""
    costs, memory, exact, objective = Costs(objective), LimitedMemory(), objective, objective.rough()
    point = _first_point(objective, costs) if start is None else objective.at(start)
    if objective is not exact and not math.isfinite(point.value + point.gradient.sum()):
        objective, point = exact, exact.at(point.theta)
    spent = 0.0
    for n_iter in tracked(range(1, max_iter + 1), "round", may_end_early=True):
        plan = costs.next_round(spent)
        if plan.exact:
            memory.forget()
        stepper = _Stepper(objective, point, plan, memory)
        spent += plan.seconds
        taken, last_gain = 0, math.inf
        while True:
            gradient = objective.steepest(point)
            step, signs = stepper.step(point, gradient)
            gain = -float(np.vdot(gradient, step)) / 2
            size = max(point.value, SEPARATED * objective.null_value)
            level = np.all(
                np.abs(gradient) <= _GRADIENT_SLACK * max(tol, 1e-8) * size * objective.columns.typical
            )
            done = bool(level and gain <= max(tol * tol, _ROUNDING) * size)
            if done and objective is not exact:
                objective, point = exact, exact.at(point.theta)
                continue
            pure_newton = plan.exact and costs.negligible and plan.seconds < 1e-3
            if done and not pure_newton:
                return Solution(point.theta, point.value, n_iter, True)
            if taken and (pure_newton or (taken >= plan.steps and gain > _FAST_PROGRESS * last_gain)):
                break
            slope_left = _NEWTON_SLOPE if plan.exact and not taken else _QUASI_NEWTON_SLOPE
            tries = 1 if done else _SEARCH_STEPS if objective is exact else _ROUGH_SEARCH_STEPS
            found = _search(objective, point, gradient, step, signs, slope_left, tries)
            if objective is not exact and found.value > point.value - _ROUGH_GAIN * size:
                objective, point = exact, exact.at(found.theta)
                continue
            if done or (found is point and not taken and plan.exact and plan.rows == objective.rows.shape[0]):
                return Solution(found.theta, found.value, n_iter, done)
            if found is point:
                memory.forget()
                spent += _SEARCH_STEPS * costs.step
                break
            memory.learn(found.theta - point.theta, found.gradient - point.gradient)
            point, taken, last_gain, spent = found, taken + 1, gain, spent + costs.step
    return Solution(point.theta, point.value, max_iter, False)


def _first_point(objective: Objective, costs: Costs) -> Point:
    """A long table starts from a sample's fit, if the sample has enough of every class."""
    if count := costs.warm_rows():
        sample = objective.sample(count)
        codes = to_host(sample.codes)
        counted = codes if sample.weights is None else codes[to_host(sample.weights) > 0]
        if np.bincount(counted, minlength=max(objective.k, 2)).min() >= _WARM_CLASS_ROWS:
            point = objective.at(minimise(sample, _WARM_TOL, _WARM_ROUNDS).theta)
            if point.value < objective.null_value:
                return point
    return objective.at(np.zeros(objective.shape))


class _Stepper:
    """The steps of one round."""

    def __init__(self, objective: Objective, point: Point, plan: Round, memory: LimitedMemory) -> None:
        self._objective, self._memory = objective, memory
        self._hessian = objective.sample(plan.rows).hessian(point.theta, plan.form)
        self._by_orthant = plan.exact and objective.has_lasso
        if not self._by_orthant:
            self._solve = (diagonal_solve if plan.form == "diagonal" else matrix_solve)(self._hessian)

    def step(self, point: Point, gradient: Array) -> tuple[Array, Array | None]:
        """The step and, under an L1 penalty, the signs that coefficients may not leave (0: any)."""
        if not self._objective.has_lasso:
            return self._memory.step(gradient, self._solve, None), None
        penalised = self._objective.lasso > 0
        signs = np.sign(np.where(point.theta == 0, -gradient, point.theta)) * penalised
        if self._by_orthant:
            return orthant_step(self._hessian, point.theta, gradient, signs), signs
        step = self._memory.step(gradient, self._solve, (signs != 0) | ~penalised)
        return np.where((point.theta == 0) & (step * signs < 0), 0.0, step), signs


def _search(
    objective: Objective,
    start: Point,
    gradient: Array,
    step: Array,
    signs: Array | None,
    slope_left: float,
    tries: int,
) -> Point:
    """A lower point along the step, or `start` if there is none. Slopes bracket the minimum."""
    first_slope = float(np.vdot(gradient, step))
    best, length = start, 1.0
    low, low_slope, high, high_slope = 0.0, first_slope, math.inf, math.nan
    for _ in range(tries if first_slope < 0 else 0):
        theta = start.theta + length * step
        if signs is None:
            point = objective.at(theta)
            slope = float(np.vdot(point.gradient, step))
        else:
            inside = theta * signs >= 0
            point = objective.at(theta * inside)
            slope = float(np.vdot(point.gradient + objective.lasso * signs, step * inside))
        # Near the optimum, values differ by less than their rounding and only gradients can tell.
        lower = point.value <= best.value * (1 + 1e-13)
        if lower and (abs(slope) <= -slope_left * first_slope or (signs is not None and slope > 0)):
            return point
        if lower and slope < 0:
            best, low, low_slope = point, length, slope
        else:
            high, high_slope = length, slope
        if high == math.inf:
            length *= 3
        else:
            share = low_slope / (low_slope - high_slope) if high_slope > 0 else 0.3
            length = low + (high - low) * min(max(share, 0.1), 0.9)
    return best
