"""Logistic regression."""

import warnings
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import numpy as np
from annotated_types import Le

from gpudm.backend import Array
from gpudm.classify._probability import log_softmax, softmax
from gpudm.classify.base import ClassWeight, Target
from gpudm.classify.linear._base import LinearClassifier
from gpudm.classify.linear._objective import Columns, Objective
from gpudm.classify.linear._solver import SEPARATED, Solution, minimise
from gpudm.core import Rows, register
from gpudm.core.estimator import UnusedSeed
from gpudm.core.parameters import Count, NonNegative, Positive
from gpudm.errors import GpudmWarning, InputError
from gpudm.kernels.linear_loss import LOGISTIC


@register("logistic_regression")
@dataclass(eq=False, repr=False, kw_only=True)
class LogisticRegression(LinearClassifier):
    """Binary or multinomial logistic regression, solved to its optimum in any units.

    Parameters
    ----------
    C : float, default=1.0
        The summed loss is weighed by C against the penalty. The intercept is not penalised.
    l1_ratio : float, default=0.0
        The L1 penalty's share: 0 is ridge, 1 is lasso.
    penalty : 'elasticnet', 'l2', 'l1' or None, default='elasticnet'
        'l2' and 'l1' are short for an l1_ratio of 0 and 1. None fits without a penalty.
    fit_intercept : bool, default=True
        Whether the score has a constant term.
    tol : float, default=1e-4
        Stop when a Newton step would lower the objective by less than tol² of its value.
    max_iter : int, default=100
        Hessians to take. Each may serve several quasi-Newton steps.

    Notes
    -----
    The objective is scikit-learn's. There is no `solver`: the table's shape picks it.

    References
    ----------
    .. [1] Cox. "The Regression Analysis of Binary Sequences." JRSS B, 1958.
    .. [2] Zou, Hastie. "Regularization and Variable Selection via the Elastic Net." JRSS B, 2005.

    Examples
    --------
    >>> from gpudm.classify import LogisticRegression
    >>> model = LogisticRegression().fit([[1.0], [2], [4], [5]], ["no", "no", "yes", "yes"])
    >>> model.predict([[0], [6]]).tolist(), model.predict_proba([[3]]).round(2).tolist()
    (['no', 'yes'], [[0.5, 0.5]])
    """

    least_cells_to_distribute = 400_000_000

    C: Positive = 1.0
    l1_ratio: Annotated[NonNegative, Le(1)] = 0.0
    penalty: Literal["elasticnet", "l2", "l1"] | None = field(default="elasticnet", kw_only=False)
    fit_intercept: bool = True
    class_weight: ClassWeight = None
    tol: NonNegative = 1e-4
    max_iter: Count = 100
    random_state: UnusedSeed = None

    def check_parameters(self) -> None:
        super().check_parameters()
        if self.l1_ratio not in (0, self._l1_share()):
            raise InputError(
                f"l1_ratio is {self.l1_ratio}, but penalty is {self.penalty!r}. Leave one of them out."
            )

    def _l1_share(self) -> float:
        return self.l1_ratio if self.penalty == "elasticnet" else float(self.penalty == "l1")

    def _solve(self, rows: Rows, target: Target) -> tuple[Columns, Solution]:
        columns = Columns.of(rows, centred=self.fit_intercept, intercept=self.fit_intercept)
        scale = np.append(columns.scale[:-1], 0.0)
        strength, l1_share = 1 / self.C if self.penalty else 0.0, self._l1_share()
        penalties = strength * (1 - l1_share) * scale * scale, strength * l1_share * scale
        k = target.n_classes if target.n_classes > 2 else 1
        objective = Objective(rows, target.codes, target.weights, k, LOGISTIC, columns, *penalties)
        solution = minimise(objective, self.tol, self.max_iter)
        if k > 1:  # a softmax is unmoved by what all classes share, and the ridge is least without it
            solution.theta[...] -= solution.theta.mean(axis=0) * (objective.lasso == 0)
        if not self.penalty and solution.value < SEPARATED * objective.null_value:
            message = "The classes are separable, so the coefficients have no finite optimum. Use a penalty."
            warnings.warn(message, GpudmWarning, stacklevel=5)
        return columns, solution

    def predict_proba(self, X: Any) -> Array:
        with self._applying(X) as job:
            return job.answer(softmax(self._class_scores(job.rows)))

    def predict_log_proba(self, X: Any) -> Array:
        with self._applying(X) as job:
            return job.answer(log_softmax(self._class_scores(job.rows)))
