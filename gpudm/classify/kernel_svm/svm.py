"""The kernel support vector classifier."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from annotated_types import Ge, Gt, Le
from sklearn.utils.metaestimators import available_if

from gpudm.backend import Array, placement_of, to_host
from gpudm.backend.blas import single_threaded_blas
from gpudm.backend.memory import budget
from gpudm.backend.ops import gather
from gpudm.classify._probability import log_softmax, softmax
from gpudm.classify.base import Classifier, ClassWeight, Target
from gpudm.classify.kernel_svm._dual import WORKING_SET
from gpudm.classify.kernel_svm._machine import ROUNDING_ALLOWED, DecisionFunction, KernelSpace
from gpudm.classify.kernel_svm._one_vs_one import (
    OvOSolution,
    OvOSolver,
    fit_inverse_temperatures,
    logits,
    vote_scores,
    worst_margins,
)
from gpudm.core import Rows, register, saved
from gpudm.core.estimator import UnusedSeed
from gpudm.core.labels import members_of
from gpudm.core.parameters import Count, Positive
from gpudm.core.sharing import Need, is_awaited, shared
from gpudm.errors import GpudmWarning, InputError
from gpudm.kernels import rounding
from gpudm.kernels.column_moments import column_moments
from gpudm.kernels.distinct_rows import distinct_rows
from gpudm.kernels.kernel_rows import KernelFunction

_FOLDS = 5
_LEAST_STEPS = 10_000_000
# A trial takes this many rows of each class, and has stalled if it leaves this share of the margin open.
_TRIAL_ROWS, _STALLED_GAP = 128, 0.01
_LONE_CACHE_BYTES = 400_000_000
# Past this no margin of 1 can be told from rounding.
_LARGEST_KERNEL_VALUE = 1e30


class _Points(NamedTuple):
    """The training rows that have weight, on the host, sorted by class. A class's duplicates are one."""

    rows: Array
    codes: Array
    weights: Array

    @classmethod
    def of(cls, table: Array, target: Target) -> "_Points":
        n = table.shape[0]
        weights = np.ones(n) if target.weights is None else to_host(target.weights)
        rows = np.flatnonzero(weights)
        keys = (to_host(target.codes) * n + to_host(distinct_rows(table).of_row))[rows]
        keys, firsts, point_of_row = np.unique(keys, return_index=True, return_inverse=True)
        return cls(rows[firsts], keys // n, np.bincount(point_of_row, weights[rows]))


@register("svm")
@saved(machine="_machine", sharpness="_inverse_temperatures")
@dataclass(eq=False, repr=False, kw_only=True)
class SVC(Classifier):
    """Support vector machine with a linear, polynomial or RBF kernel; one against one for many classes.

    Parameters
    ----------
    C : float, default=1
        The cost of violating the margin. A large C gives the hard margin.
    kernel : 'rbf', 'linear' or 'poly', default='rbf'
        The similarity of two rows. 'rbf' is exp(-gamma ‖x - y‖²).
    gamma : 'spread', 'scale', 'auto' or float, default='spread'
        'spread' is one over the sum of the columns' variances, which no shift changes. 'scale' is one
        over the number of columns times the variance of all cells; 'auto' one over the number of columns.
    degree : int, default=3
        The power of the polynomial kernel.
    coef0 : float, default=0
        The polynomial kernel is (gamma x·y + coef0) ** degree.
    tol : float, default=1e-3
        The largest violation of optimality that may remain, as in LIBSVM.
    max_iter : int, default=-1
        Pair steps for each two classes. -1 allows 100 for each row, and at least ten million.
    probability : bool, default=False
        Offer `predict_proba`, at the cost of five more fits. It changes no prediction.
    cache_size : float, optional
        Megabytes of kernel rows to keep, within half the memory budget. By default 400, or on a GPU
        and in a sweep over C all of that half.
    decision_function_shape : 'ovr' or 'ovo', default='ovr'
        Whether `decision_function` has a column for each class or for each pair of classes.

    Attributes
    ----------
    support_, support_vectors_ : arrays
        The support vectors' row numbers and values, grouped by class.
    n_support_ : (n_classes,) array
        The number of support vectors of each class.
    dual_coef_ : (n_classes - 1, support vectors) array
        Their coefficients against each other class, laid out as in scikit-learn.
    intercept_, n_iter_ : arrays
        For each pair of classes, the constant of its decision function and the solver's steps.
    coef_ : (pairs of classes, d) array
        The columns' weights. Only the linear kernel has them.
    gamma_ : float
        The value that `gamma` came to.

    Notes
    -----
    Equal rows of one class are one support vector, the first of them, with their coefficients summed.
    A tied vote goes to the larger total margin. Variances count sample weights. Probabilities are a
    softmax of each class's worst margin, times a factor for that class fitted on held-out folds. The
    predicted class is always the likeliest, and a class without weight gets 0. Columns too wide for
    a linear or polynomial kernel to be solved in float64 are refused.

    References
    ----------
    .. [1] Fan, Chen, Lin. "Working Set Selection Using Second Order Information for Training Support
       Vector Machines." JMLR 6, 2005.
    .. [2] Wen, Shi, Li, He, Chen. "ThunderSVM: A Fast SVM Library on GPUs and CPUs." JMLR 19, 2018.

    Examples
    --------
    >>> from gpudm.classify import SVC
    >>> model = SVC(C=10).fit([[0.0, 0], [1, 1], [0, 1], [1, 0]], ["same", "same", "apart", "apart"])
    >>> model.predict([[0.9, 0.9], [0.1, 0.9]]).tolist()
    ['same', 'apart']
    """

    C: Positive = 1.0
    kernel: Literal["rbf", "linear", "poly"] = "rbf"
    gamma: Literal["spread", "scale", "auto"] | Annotated[float, Gt(0), Le(1e300)] = "spread"
    degree: Annotated[int, Ge(0)] = 3
    coef0: float = 0.0
    tol: Positive = 1e-3
    max_iter: Literal[-1] | Count = -1
    class_weight: ClassWeight = None
    probability: bool = False
    cache_size: Annotated[float, Gt(0), Le(1e9)] | None = None
    decision_function_shape: Literal["ovr", "ovo"] = "ovr"
    random_state: UnusedSeed = None

    def memory_needed(self, n_rows: int, n_features: int) -> int:
        """Two copies of the table, and a working set's block of the kernel."""
        return 16 * n_rows * n_features + 8 * min(n_rows, WORKING_SET) ** 2

    def needs(self) -> list[Need]:
        return [Need("kernel rows", (self.kernel, self.gamma, self.degree, self.coef0))]

    def decision_function(self, X: Any) -> Array:
        """For two classes, (n,) values, positive for the second. Else votes, or one for each pair."""
        with self._applying(X) as job:
            if len(self.classes_) > 2 and self.decision_function_shape == "ovo":
                return job.answer(self._apply(job.rows, lambda values, _: values))
            scores = self._class_scores(job.rows)
            return job.answer(scores[:, 1] if len(self.classes_) == 2 else scores)

    @property
    def coef_(self) -> Array:
        if self._machine.space.function[0] != "linear":
            raise AttributeError("coef_ exists only for the linear kernel.")
        normals = self._machine.normals(self.support_vectors_)
        return -normals if len(self.classes_) == 2 else normals

    def _offers_probabilities(self) -> bool:
        if not self.probability:
            raise AttributeError("SVC gives probabilities only when fitted with probability=True.")
        return True

    @available_if(_offers_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Array:
        return self._from_logits(X, softmax)

    @available_if(_offers_probabilities)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Any) -> Array:
        return self._from_logits(X, log_softmax)

    def _from_logits(self, X: Any, function: Callable[[Array], Array]) -> Array:
        with self._applying(X) as job:
            if self._inverse_temperatures is None:
                raise InputError("This SVC was fitted with probability=False. Fit it again.")
            return job.answer(
                function(
                    self._apply(job.rows, partial(logits, inverse_temperatures=self._inverse_temperatures))
                )
            )

    def _class_scores(self, rows: Rows) -> Array:
        return self._apply(rows, vote_scores)

    @single_threaded_blas()
    def _apply(self, rows: Rows, finish: Callable[[Array, int], Array]) -> Array:
        support = rows.place.put(self.support_vectors_)
        return rows.collect(lambda _, block: self._machine.apply(support, block, finish))

    @single_threaded_blas()
    def _fit(self, rows: Rows, target: Target) -> None:
        table, put = rows.whole(), rows.place.put
        points = _Points.of(table, target)
        sizes = np.bincount(points.codes, minlength=target.n_classes)
        if np.count_nonzero(sizes) < 2:
            weighted = f"Only one class, {self.classes_[sizes > 0].item()!r}," if sizes.any() else "No class"
            raise InputError(f"{weighted} has any weight. Give weight to rows of two classes or more.")
        self.gamma_ = self._resolved_gamma(rows, target.sample_weights)
        costs = self.C * points.weights
        space = KernelSpace.of(KernelFunction(self.kernel, self.gamma_, self.degree, self.coef0), rows, costs)
        vectors = gather(table, put(points.rows))
        transformed = space.transform(vectors, space.allows_float32(vectors, vectors))
        largest_value = space.largest_value(transformed, _LARGEST_KERNEL_VALUE)
        if self.kernel != "rbf" and _loses_precision(largest_value, costs):
            self._check_on_a_sample(space, transformed, points)
        solver = self._solver(rows, space, transformed, points, sizes)
        max_steps = self.max_iter if self.max_iter > 0 else max(_LEAST_STEPS, 100 * len(costs))
        solve = partial(solver.solve, tolerance=float(self.tol), max_steps=int(max_steps))

        solution = solve(costs)
        self._warn_if_inexact(solution, largest_value)
        support, self._machine = DecisionFunction.of(space, solution, points.codes)
        self._set_attributes(solution, put(points.rows[support]), gather(vectors, put(support)))
        self._inverse_temperatures = None
        if self.probability:
            held_out = np.empty((len(costs), target.n_classes))
            for fold in range(min(_FOLDS, len(costs))):
                inside = np.arange(len(costs)) % _FOLDS == fold
                support, machine = DecisionFunction.of(space, solve(costs * ~inside), points.codes)
                tables = gather(vectors, put(support)), gather(vectors, put(np.flatnonzero(inside)))
                held_out[inside] = to_host(machine.apply(*tables, partial(worst_margins, weighed=sizes > 0)))
            self._inverse_temperatures = fit_inverse_temperatures(held_out, points.codes, points.weights)

    def _resolved_gamma(self, rows: Rows, weights: Array | None) -> float:
        if not isinstance(self.gamma, str) or self.kernel == "linear":
            return 1.0 if self.kernel == "linear" else float(self.gamma)
        if self.gamma == "auto":
            return 1 / rows.shape[1]
        if rows.bounds.unit != 1:
            raise InputError(
                f"The columns span {rows.bounds.spread:.3g}, too extreme for a kernel. Standardize them."
            )
        origin = rows.place.put(rows.bounds.origin)
        powers = to_host(column_moments(rows.whole(), origin, rows.place.xp.ones_like(origin), weights))
        offsets, squares = powers[1:] / powers[0]
        means, variances = rows.bounds.origin + offsets, np.maximum(squares - offsets**2, 0)
        spread = float(variances.sum() + (len(means) * means.var() if self.gamma == "scale" else 0))
        return 1 / spread if spread > 0 else 1.0

    def _check_on_a_sample(self, space: KernelSpace, transformed: Array, points: _Points) -> None:
        """Refuse if rounding stalls a few rows of each class. All rows would stall too, but slowly."""
        place = placement_of(transformed)
        chosen = [own[:: -(-len(own) // _TRIAL_ROWS)] for own in members_of(points.codes)]
        indices = np.concatenate(chosen)
        sample = gather(transformed, place.put(indices))
        trial = OvOSolver(space.kernel(sample, sample), np.array([len(own) for own in chosen]), 0)
        solution = trial.solve(self.C * points.weights[indices], float(self.tol), _LEAST_STEPS)
        if solution.gaps.max() > max(self.tol, _STALLED_GAP):
            reach = to_host(place.xp.max(place.xp.abs(transformed), axis=0))
            raise InputError(
                f"Column {reach.argmax()} (from 0) has values up to {reach.max():.3g}, too large "
                f"for the {self.kernel} kernel at C={self.C:g}: rounding stalls the fit. Standardize the "
                "columns, or lower C."
            )

    def _solver(
        self, rows: Rows, space: KernelSpace, transformed: Array, points: _Points, sizes: Array
    ) -> OvOSolver:
        """The one that an earlier fit on these very points left, with its kernel rows, or a new one."""
        (need,) = self.needs()
        left: dict[Any, OvOSolver] = shared(need, rows, lambda _: {})
        key = space.function, str(transformed.dtype), points.rows.tobytes(), sizes.tobytes()
        if key not in left:
            left.clear()
            room = budget(rows.place) // 2
            wanted = room if rows.place.is_gpu or is_awaited(need) else _LONE_CACHE_BYTES
            wanted = wanted if self.cache_size is None else int(self.cache_size * 1e6)
            left[key] = OvOSolver(space.kernel(transformed, transformed), sizes, min(wanted, room))
        return left[key]

    def _warn_if_inexact(self, solution: OvOSolution, largest_value: float) -> None:
        remedy = "Standardize the columns, or lower C"
        if solution.gaps.max() > self.tol:
            problem = (
                f"did not converge: its gap is {solution.gaps.max():.3g} after {solution.steps.max()} steps"
            )
            remedy += ", or raise max_iter or tol"
        elif _loses_precision(largest_value, solution.coefficients):
            problem = f"lost precision: its kernel values reach {largest_value:.3g} at C={self.C:g}"
        else:
            return
        warnings.warn(f"SVC {problem}. {remedy}.", GpudmWarning, stacklevel=4)

    def _set_attributes(self, solution: OvOSolution, support: Array, support_vectors: Array) -> None:
        """scikit-learn's attributes. For two classes its signs favour the second."""
        machine, put = self._machine, placement_of(support).put
        sign = -1 if len(machine.sizes) == 2 else 1
        self.support_, self.support_vectors_ = support, support_vectors
        self.n_support_, self.n_iter_ = machine.sizes, solution.steps
        self.dual_coef_, intercepts = put(sign * machine.coefficients), machine.intercepts
        if self.kernel == "linear":
            normals = to_host(machine.normals(support_vectors))
            intercepts = intercepts - normals @ machine.space.origin
        self.intercept_ = put(sign * intercepts)


def _loses_precision(largest_value: float, coefficients: Array) -> bool:
    return bool(rounding.FLOAT64 * largest_value * np.linalg.norm(coefficients) > ROUNDING_ALLOWED)
