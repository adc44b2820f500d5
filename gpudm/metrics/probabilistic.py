"""How well predicted probabilities match what happened."""

from typing import Any

import numpy as np

from gpudm.backend import Array, to_host
from gpudm.core import register_metric
from gpudm.core.inputs import as_vector
from gpudm.core.labels import encode, positive_code
from gpudm.errors import InputError, UndefinedMetricError

_INPUTS = ("is_positive", "probabilities")


def _outcomes(truth: Any, probabilities: Any, pos_label: Any) -> tuple[Array, Array]:
    """Whether each row is of each class, and its probability of being so: two (n, n_classes) host arrays."""
    if probabilities is None:
        raise UndefinedMetricError("The model gives no probabilities.")
    truth, probabilities = to_host(truth), np.asarray(to_host(probabilities), np.float64)
    if not np.all((probabilities >= 0) & (probabilities <= 1 + 1e-6)):
        raise InputError("probabilities must lie between 0 and 1. Other scores suit roc_auc.")
    if probabilities.ndim == 2 and truth.shape == probabilities.shape and truth.shape[1] > 1:
        return truth != 0, probabilities
    classes = encode(truth, "truth", len(probabilities))
    width = probabilities.shape[1] if probabilities.ndim == 2 else 1
    if width > 1 and len(classes.names) == width:
        return classes.codes[:, None] == np.arange(width), probabilities
    if width > 1 or len(classes.names) > 2:
        raise InputError(
            f"probabilities has {width} column(s) for {len(classes.names)} classes. Give one for each."
        )
    if len(classes.names) == 2:
        is_positive = classes.codes == positive_code(classes, pos_label)
    else:
        is_positive = np.full(
            len(truth), classes.names.tolist()[0] == (1 if pos_label is None else pos_label)
        )
    positive = as_vector(probabilities, "probabilities")
    return np.c_[~is_positive, is_positive], np.c_[1 - positive, positive]


@register_metric("classify", inputs=_INPUTS, higher_is_better=False, by_default=False)
def log_loss(truth: Any, probabilities: Any, *, pos_label: Any = None) -> float:
    """The mean negative logarithm of the probability given to the true class.

    `probabilities` has a column for each class in sorted order, or is that of the positive class:
    `pos_label`, else 1 or true, else the rarer. Each counts as at least 2.2e-16, so the loss stays finite.
    """
    is_member, probabilities = _outcomes(truth, probabilities, pos_label)
    return float(-np.log(np.clip(probabilities[is_member], np.finfo(np.float64).eps, 1)).mean())


@register_metric("classify", inputs=_INPUTS, higher_is_better=False, by_default=False)
def brier(truth: Any, probabilities: Any, *, pos_label: Any = None) -> float:
    """The mean squared error of the probabilities: the positive class's, or summed over three or more.

    `probabilities` is as in `log_loss`.
    """
    is_member, probabilities = _outcomes(truth, probabilities, pos_label)
    errors = float(((probabilities - is_member) ** 2).sum(axis=1).mean())
    return errors / 2 if is_member.shape[1] == 2 else errors
