"""LogisticRegression. scikit-learn's L-BFGS takes its own steps, on gpudm's fused loss and gradient."""

from typing import Any

import numpy as np

from gpudm.accel._calls import Call, decline_if, is_fitting, kept, require_dense
from gpudm.accel._patching import adapts
from gpudm.backend import Array, to_host
from gpudm.backend.blas import single_threaded_blas
from gpudm.core.inputs import as_table
from gpudm.kernels.linear_loss import LOGISTIC, Planes, linear_loss

_USUAL_EVALUATIONS = 60


@adapts("sklearn.linear_model:LogisticRegression", "fit", "LogisticRegression.fit")
def fit(call: Call, model: Any, X: Any, y: Any, sample_weight: Any) -> Any:
    decline_if(model.solver != "lbfgs", f"solver {model.solver!r}")
    require_dense(X)
    call.open_fit()
    return call.original(model, X, y, sample_weight)


@adapts("sklearn.linear_model._linear_loss:LinearModelLoss", "loss_gradient", "LogisticRegression gradient")
def loss_gradient(
    call: Call,
    model: Any,
    coef: Array,
    X: Array,
    y: Array,
    sample_weight: Array | None,
    l2_reg_strength: float,
    n_threads: int,
    raw_prediction: Array | None,
) -> tuple[float, Array]:
    if not is_fitting() or raw_prediction is not None:  # another linear model's
        return call.original(model, coef, X, y, sample_weight, l2_reg_strength, n_threads, raw_prediction)  # type: ignore[no-any-return]
    (n, d), k = X.shape, model.base_loss.n_classes if model.base_loss.is_multiclass else 1
    place = call.accept(X, 1e-9 * _USUAL_EVALUATIONS * n * (d + 15 * k))
    call.exits.enter_context(single_threaded_blas())

    def prepare() -> tuple[Array, Array, Array | None]:
        weights = None if sample_weight is None else place.put(sample_weight.astype(np.float64))
        return as_table(X, place), place.put(y.astype(np.int64)), weights

    table, codes, weights = kept(X, prepare)
    width, planes = d + model.fit_intercept, np.zeros((k, d + 1))
    planes[:, :width] = coef.reshape((k, width), order="F")
    sums = to_host(linear_loss(table, Planes(np.zeros(d), planes), codes, weights, LOGISTIC))
    sums = sums / (n if sample_weight is None else sample_weight.sum(dtype=np.float64))
    gradient, slopes = sums[:-1].reshape(k, d + 1), planes[:, :d]
    gradient[:, :d] += l2_reg_strength * slopes
    loss = sums[-1] + l2_reg_strength / 2 * np.sum(slopes * slopes)
    return float(loss), gradient[:, :width].reshape(coef.shape, order="F").astype(coef.dtype)
