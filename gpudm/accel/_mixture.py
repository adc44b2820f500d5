"""GaussianMixture. scikit-learn keeps its starts, its loop and its test of convergence."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.mixture import GaussianMixture
from sklearn.utils.validation import check_is_fitted, validate_data

from gpudm.accel._calls import Call, decline_if, is_fitting, kept, require_dense
from gpudm.accel._patching import adapts
from gpudm.backend import Array, Placement, to_host
from gpudm.backend.blas import single_threaded_blas
from gpudm.cluster.mixture import _covariance
from gpudm.cluster.mixture._em import EM, Estimate, score_rows
from gpudm.core.inputs import as_rows
from gpudm.kernels.e_step import EStep, Gaussians
from gpudm.kernels.precision import current_precision, use_precision

_CLASS = "sklearn.mixture:GaussianMixture"
_USUAL_ITERATIONS = 10


@dataclass
class _NextEstimate:
    """Stands in for the responsibilities, which a fused step never stores.

    A fit ends by taking their argmax, and only then are they computed.
    """

    estimate: Estimate
    labels: Callable[[], Array]

    def argmax(self, axis: int, **_: Any) -> Array:
        return self.labels()


def _accept(call: Call, model: Any, X: Array, passes: int) -> tuple[Placement, Estimate]:
    require_dense(X)
    decline_if(type(model) is not GaussianMixture, "a subclass")
    (n, d), k, kind = X.shape, len(model.weights_), model.covariance_type
    place = call.accept(X, 1e-9 * passes * n * k * (30 + (5 * d if kind in ("full", "tied") else d / 5)))
    call.exits.enter_context(single_threaded_blas())
    weights, means, roots = (
        np.asarray(part, np.float64) for part in (model.weights_, model.means_, model.precisions_cholesky_)
    )
    decline_if(weights.min() <= 0, "a component without weight")
    roots = _covariance.from_public(kind, roots, k)
    if roots.ndim == 3:
        decline_if(np.tril(roots, -1).any(), "precisions_cholesky_ is not upper triangular")
        factors = np.linalg.inv(whiteners := np.ascontiguousarray(roots.mT))
        covariances = factors @ factors.mT
    else:
        whiteners, covariances = roots, roots**-2
    inflation = float(_covariance.whiten(kind, covariances)[1].max())
    decline_if(not inflation < 1e10, "a nearly singular covariance")
    gaussians = Gaussians(place.put(weights), place.put(means), place.put(whiteners), inflation)
    return place, Estimate(gaussians, place.put(covariances))


@adapts(_CLASS, "fit_predict", "GaussianMixture.fit")
def fit_predict(call: Call, model: Any, X: Any, y: Any) -> Any:
    call.open_fit()
    return call.original(model, X, y)


@adapts(_CLASS, "_e_step", "GaussianMixture iteration")
def expect(call: Call, model: Any, X: Array, xp: Any) -> tuple[Any, _NextEstimate]:
    decline_if(not is_fitting(), "called outside a fit")
    place, estimate = _accept(call, model, X, _USUAL_ITERATIONS)
    rows, em = kept(X, lambda: (rows := as_rows(X, place), EM(rows, model.covariance_type, model.reg_covar)))
    found = em.run(estimate, 1, model.tol)
    decline_if(found.relative_ridge, "a nearly singular covariance")
    decline_if(to_host(found.estimate.gaussians.weights).min() * len(X) < 1e-3, "a component without rows")

    precision = current_precision()

    def labels() -> Array:
        with place.activate(), use_precision(precision):
            return to_host(score_rows(estimate.gaussians, rows, em.memos)[1]).astype(np.intp)

    return X.dtype.type(found.lower_bounds[0]), _NextEstimate(found.estimate, labels)


@adapts(_CLASS, "_m_step", "GaussianMixture iteration")
def maximise(call: Call, model: Any, X: Array, log_resp: Any, xp: Any) -> None:
    if not isinstance(log_resp, _NextEstimate):
        call.original(model, X, log_resp, xp)
        return
    (weights, means, whiteners, _), covariances = log_resp.estimate
    roots = whiteners.mT if whiteners.ndim == 3 else whiteners
    model.weights_, model.means_ = to_host(weights).astype(X.dtype), to_host(means).astype(X.dtype)
    model.covariances_, model.precisions_cholesky_ = (
        _covariance.to_public(model.covariance_type, to_host(stack)).astype(X.dtype, order="C")
        for stack in (covariances, roots)
    )


def _new_rows(call: Call, model: Any, X: Any) -> tuple[Gaussians, Any, Any]:
    """The components, the checked rows, and the dtype of scikit-learn's answer."""
    require_dense(X)
    check_is_fitted(model)
    decline_if(len(getattr(X, "shape", ())) != 2, "not an array or a frame")
    place, estimate = _accept(call, model, X, 1)
    X = validate_data(model, X, reset=False)
    return estimate.gaussians, as_rows(X, place), np.result_type(X.dtype, model.precisions_cholesky_.dtype)


@adapts(_CLASS, "predict", "GaussianMixture.predict")
def predict(call: Call, model: Any, X: Any) -> Array:
    gaussians, rows, _ = _new_rows(call, model, X)
    return to_host(score_rows(gaussians, rows)[1]).astype(np.intp)


@adapts(_CLASS, "score_samples", "GaussianMixture.score_samples")
def score_samples(call: Call, model: Any, X: Any) -> Array:
    gaussians, rows, dtype = _new_rows(call, model, X)
    return to_host(score_rows(gaussians, rows)[0]).astype(dtype)


@adapts(_CLASS, "predict_proba", "GaussianMixture.predict_proba")
def predict_proba(call: Call, model: Any, X: Any) -> Array:
    gaussians, rows, dtype = _new_rows(call, model, X)
    step = EStep(gaussians, rows.bounds, rows.place.xp.float64)
    return to_host(step.posteriors(rows.whole())).astype(dtype)
