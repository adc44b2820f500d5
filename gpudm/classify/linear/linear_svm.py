"""The linear support vector machine."""

import warnings
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from gpudm.classify.base import ClassWeight, Target
from gpudm.classify.linear._base import LinearClassifier
from gpudm.classify.linear._hinge import minimise_hinge, minimise_squared_hinge
from gpudm.classify.linear._objective import Columns, Objective
from gpudm.classify.linear._solver import Solution
from gpudm.core import Rows, register
from gpudm.core.estimator import UnusedSeed
from gpudm.core.parameters import Count, NonNegative, Positive
from gpudm.errors import GpudmWarning, InputError
from gpudm.kernels.linear_loss import SQUARED_HINGE

_FAR_OFFSET = 50  # in usual deviations from the column's median
_CLEAR_GAIN, _ROUGH_TOL = 0.05, 1e-2  # shares of the objective


@register("linear_svm")
@dataclass(eq=False, repr=False, kw_only=True)
class LinearSVC(LinearClassifier):
    """A linear SVM with a penalised intercept; several classes are fitted one against the rest.

    Parameters
    ----------
    C : float, default=1.0
        The summed loss is weighed by C against the penalty.
    loss : 'squared_hinge' or 'hinge', default='squared_hinge'
        Whether a row's violation of the margin is squared.
    penalty : 'l2' or 'l1', default='l2'
        'l1' needs the squared hinge.
    fit_intercept : bool, default=True
        Whether the score has a constant term.
    intercept_scaling : float, default=1.0
        The intercept is penalised as the coefficient of a column that holds this value.
    tol : float, default=1e-4
        Stop when a Newton step would lower the objective by less than tol² of its value; for the
        hinge, when the duality gap is under tol of it.
    max_iter : int, default=1000
        Hessians to take. Each may serve several quasi-Newton steps.

    Notes
    -----
    The objective is scikit-learn's, except that a row keeps its class weight when it counts among
    "the rest". The textbook soft margin, with a free intercept, is SVC(kernel='linear'). A column
    far from 0 needs a large intercept; a warning says when its penalty holds the fit back.

    References
    ----------
    .. [1] Chapelle. "Training a Support Vector Machine in the Primal." Neural Computation, 2007.
    """

    C: Positive = 1.0
    loss: Literal["squared_hinge", "hinge"] = "squared_hinge"
    penalty: Literal["l2", "l1"] = field(default="l2", kw_only=False)
    fit_intercept: bool = True
    intercept_scaling: Positive = 1.0
    class_weight: ClassWeight = None
    tol: NonNegative = 1e-4
    max_iter: Count = 1000
    random_state: UnusedSeed = None

    def check_parameters(self) -> None:
        super().check_parameters()
        if self.penalty == "l1" and self.loss == "hinge":
            raise InputError("penalty is 'l1', which needs loss 'squared_hinge'. Change one of them.")

    def _solve(self, rows: Rows, target: Target) -> tuple[Columns, Solution]:
        # A shift would move the intercept, and so change its penalty.
        columns = Columns.of(rows, centred=False, intercept=self.fit_intercept)
        solution = self._minimise(rows, target, columns, self.tol)
        if self.fit_intercept:
            self._warn_of_offsets(rows, target, solution.value)
        return columns, solution

    def _warn_of_offsets(self, rows: Rows, target: Target, value: float) -> None:
        """Where a column lies far from 0, see whether centred columns would fit clearly better."""
        bounds, centred = rows.bounds, Columns.of(rows, centred=True, intercept=True)
        offsets = np.abs(bounds.origin) * (centred.scale / centred.typical)[:-1] * (bounds.high > bounds.low)
        column = int(offsets.argmax())
        # The penalty on the intercept that would let this column move a usual score by 1.
        price = offsets[column] / self.intercept_scaling
        price = (price * price / 2 if self.penalty == "l2" else price) / self.C
        if offsets[column] < _FAR_OFFSET or price < _CLEAR_GAIN * value:
            return
        if self._minimise(rows, target, centred, _ROUGH_TOL).value < (1 - _CLEAR_GAIN) * value:
            warnings.warn(
                f"The penalty on LinearSVC's intercept holds the fit back: column {column} (from 0) "
                f"lies around {bounds.origin[column]:.4g}, far from 0 for its spread. Centre the columns, or "
                "raise intercept_scaling.",
                GpudmWarning,
                stacklevel=6,
            )

    def _minimise(self, rows: Rows, target: Target, columns: Columns, tol: float) -> Solution:
        scale = np.append(columns.scale[:-1], 1 / self.intercept_scaling)
        unused = np.zeros_like(scale)
        penalties = (scale * scale / self.C, unused) if self.penalty == "l2" else (unused, scale / self.C)
        solver, xp = minimise_hinge if self.loss == "hinge" else minimise_squared_hinge, rows.place.xp

        def against_the_rest(code: int) -> Solution:
            own = xp.astype(target.codes == code, xp.int64)
            objective = Objective(rows, own, target.weights, 1, SQUARED_HINGE, columns, *penalties)
            return solver(objective, tol, self.max_iter)

        codes = range(target.n_classes) if target.n_classes > 2 else [1]
        thetas, values, n_iters, converged = zip(*map(against_the_rest, codes), strict=True)
        return Solution(np.concatenate(thetas), sum(values), max(n_iters), all(converged))
