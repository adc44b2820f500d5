"""SVC. scikit-learn works out `gamma` and the class weights, and gets LIBSVM's attributes back."""

from typing import Any

import numpy as np

from gpudm.accel._calls import Call, Declined, decline_if
from gpudm.accel._patching import adapts
from gpudm.backend import Array, placement_of, to_host
from gpudm.backend.blas import single_threaded_blas
from gpudm.backend.memory import budget
from gpudm.classify.kernel_svm._machine import DecisionFunction, KernelSpace
from gpudm.classify.kernel_svm._one_vs_one import OvOSolver
from gpudm.classify.kernel_svm.svm import _LARGEST_KERNEL_VALUE, _LEAST_STEPS, _loses_precision
from gpudm.core.inputs import as_rows
from gpudm.kernels.kernel_rows import KernelFunction

_CLASS = "sklearn.svm:SVC"


def _kernel_of(model: Any) -> KernelFunction:
    decline_if(callable(model.kernel), "a custom kernel")
    decline_if(model.kernel not in ("linear", "poly", "rbf"), f"kernel {model.kernel!r}")
    decline_if(model.kernel != "linear" and not 0 < model._gamma < np.inf, "gamma is 0 or infinite")
    return KernelFunction(model.kernel, float(model._gamma), int(model.degree), float(model.coef0))


@adapts(_CLASS, "_dense_fit", "SVC.fit")
def fit(
    call: Call,
    model: Any,
    X: Array,
    y: Array,
    sample_weight: Array,
    solver_type: int,
    kernel: str,
    random_seed: int,
) -> None:
    function = _kernel_of(model)
    decline_if(getattr(model, "_effective_probability", model.probability), "probability")
    decline_if(model.max_iter != -1, "max_iter")
    decline_if(model.verbose, "verbose")
    decline_if(kernel == "poly" and model.coef0 < 0, "a negative coef0 has no single optimum")
    order = np.argsort(y, stable=True)
    codes = y[order].astype(np.int64)
    decline_if(sample_weight.ndim != 1, "the weights' shape")
    costs = model.C * model.class_weight_[codes] * (sample_weight[order] if len(sample_weight) else 1.0)
    decline_if(not np.all((costs > 0) & (costs < np.inf)), "a weight that is not positive and finite")
    # LIBSVM too rounds its kernel values to float32.
    place = call.accept(X, 1e-9 * len(X) ** 2 * (5 + X.shape[1] / 5), exact=False)
    call.exits.enter_context(single_threaded_blas())
    rows = as_rows(X[order], place)
    space, table = KernelSpace.of(function, rows, costs), rows.whole()
    points = space.transform(table, space.allows_float32(table, table))
    largest = space.largest_value(points, _LARGEST_KERNEL_VALUE)
    decline_if(kernel != "rbf" and _loses_precision(largest, costs), "columns too wide for the kernel")
    cache_bytes = min(int(model.cache_size * 2**20), budget(place) // 2)
    solver = OvOSolver(space.kernel(points, points), np.bincount(codes), cache_bytes)
    solution = solver.solve(costs, float(model.tol), max(_LEAST_STEPS, 100 * len(X)))
    decline_if(solution.gaps.max() > model.tol, "gpudm's solver did not converge")
    support, machine = DecisionFunction.of(space, solution, codes)
    model.support_, model.support_vectors_ = order[support].astype(np.int32), X[order[support]]
    model._n_support, model._num_iter = machine.sizes.astype(np.int32), solution.steps.astype(np.int32)
    model.dual_coef_, model.intercept_ = np.ascontiguousarray(machine.coefficients), machine.intercepts
    if kernel == "linear":  # it was solved on centred rows
        model.intercept_ = machine.intercepts - machine.normals(model.support_vectors_) @ space.origin
    model._probA, model._probB, model.fit_status_ = np.empty(0), np.empty(0), 0


@adapts(_CLASS, "_sparse_fit", "SVC.fit")
def fit_sparse(
    call: Call,
    model: Any,
    X: Array,
    y: Array,
    sample_weight: Array,
    solver_type: int,
    kernel: str,
    random_seed: int,
) -> None:
    raise Declined("sparse input")


def _decide(call: Call, model: Any, X: Array, finish: Any) -> Array:
    function, vectors = _kernel_of(model), model.support_vectors_
    decline_if(not len(vectors) or len(model._n_support) != len(model.classes_), "a class without weight")
    seconds = 1e-9 * len(X) * len(vectors) * (15 + X.shape[1] / 2)
    place = call.accept(X if len(X) > len(vectors) else vectors, seconds * (len(X) >= 20))
    call.exits.enter_context(single_threaded_blas())
    support = as_rows(vectors, place)
    space = KernelSpace.of(function, support, model._dual_coef_)
    if model.kernel == "linear":
        space = space._replace(origin=np.zeros(X.shape[1]))
    machine = DecisionFunction(space, model._dual_coef_, model._intercept_, model._n_support.astype(np.int64))
    return machine.apply(support.whole(), as_rows(X, place).whole(), finish)


@adapts(_CLASS, "_dense_decision_function", "SVC.decision_function")
def decision_function(call: Call, model: Any, X: Array) -> Array:
    return np.ascontiguousarray(to_host(_decide(call, model, X, lambda values, _: values)))


@adapts(_CLASS, "_dense_predict", "SVC.predict")
def predict(call: Call, model: Any, X: Array) -> Array:
    """A tied vote goes to the first class, as in LIBSVM."""

    def winners(values: Array, n_classes: int) -> Array:
        won = np.where(to_host(values) > 0, *np.triu_indices(n_classes, 1))
        cells = won + n_classes * np.arange(len(won))[:, None]
        votes = np.bincount(cells.ravel(), minlength=len(won) * n_classes).reshape(-1, n_classes)
        return placement_of(values).put(votes.argmax(axis=1))

    return to_host(_decide(call, model, X, winners)).astype(np.float64)
