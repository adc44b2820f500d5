"""What the linear classifiers share: coefficients, scores, and reporting on the fit."""

import warnings
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gpudm.backend import Array, Placement, namespace, placement_of, to_host
from gpudm.backend.blas import single_threaded_blas
from gpudm.classify.base import Classifier, Target
from gpudm.classify.linear._objective import Columns
from gpudm.classify.linear._solver import Solution
from gpudm.core import Rows
from gpudm.core.rows import SparseRows
from gpudm.errors import GpudmWarning, InputError
from gpudm.kernels.linear_loss import Planes, linear_scores


@dataclass(eq=False, repr=False, kw_only=True)
class LinearClassifier(Classifier):
    """A subclass solves for the coefficients of scaled columns; they are kept in the table's own units.

    Attributes
    ----------
    coef_ : (1, d) float64 array for two classes, else (n_classes, d)
        The columns' weights, in the table's own units.
    intercept_ : (1,) or (n_classes,) float64 array
        The constant term of each score.
    n_iter_ : int
        The solver's iterations.
    """

    keeps_sparse = True

    @abstractmethod
    def _solve(self, rows: Rows, target: Target) -> tuple[Columns, Solution]: ...

    def can_stream(self, place: Placement) -> bool:
        return True

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        super().fit(X, y, sample_weight)
        home = X.place if isinstance(X, Rows) else placement_of(X)
        self.coef_: Array = home.put(self.coef_)
        self.intercept_: Array = home.put(self.intercept_)
        return self

    def _fit(self, rows: Rows, target: Target) -> None:
        if isinstance(rows, SparseRows) and str(self.device).startswith("cuda"):
            message = "Sparse input is fitted on the CPU. Pass a dense table to use the GPU."
            warnings.warn(message, GpudmWarning, stacklevel=4)
        self._require_two_weighed_classes(target)
        # A trial step may overflow; the line search then shortens it.
        with single_threaded_blas(), np.errstate(over="ignore", invalid="ignore"):
            columns, solution = self._solve(rows, target)
        origin, coefficients = columns.planes(solution.theta)
        self.coef_ = coefficients[:, :-1].copy()
        self.intercept_ = coefficients[:, -1] - self.coef_ @ origin
        self.n_iter_ = solution.n_iter
        if not solution.converged:
            remedy = "Raise max_iter" if solution.n_iter >= self.get_params()["max_iter"] else "Raise tol"
            message = f"{type(self).__name__} did not converge in {solution.n_iter} iterations."
            warnings.warn(f"{message} {remedy}, lower C or scale the columns.", GpudmWarning, stacklevel=4)

    def _require_two_weighed_classes(self, target: Target) -> None:
        if target.weights is None:
            return
        xp = namespace(target.codes)
        weighed = target.weights > 0
        highest = int(xp.max(xp.where(weighed, target.codes, -1)))
        if not bool(xp.any(weighed & (target.codes < highest))):
            which = f"only class {self.classes_.tolist()[highest]!r}" if highest >= 0 else "no class"
            raise InputError(f"The weights leave {which}. Give rows of two or more classes a weight above 0.")

    def _scores(self, rows: Rows) -> Array:
        coefficients = np.column_stack([to_host(self.coef_), to_host(self.intercept_)])
        planes = Planes(np.zeros(rows.shape[1]), coefficients)
        return rows.collect(lambda _, block: linear_scores(block, planes))

    def _class_scores(self, rows: Rows) -> Array:
        scores, xp = self._scores(rows), rows.place.xp
        return scores if scores.shape[1] > 1 else xp.concat([xp.zeros_like(scores), scores], axis=1)

    def decision_function(self, X: Any) -> Array:
        """(n, n_classes) scores; for two classes, the (n,) scores of the second."""
        with self._applying(X) as job:
            scores = self._scores(job.rows)
            return job.answer(scores if scores.shape[1] > 1 else scores[:, 0])
