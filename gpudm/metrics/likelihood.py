"""Likelihood-based measures, such as BIC and AIC, of every model that offers them."""

from collections.abc import Callable
from typing import Any

from gpudm.core import register_metric


@register_metric("cluster", inputs=("model.bic", "features"), higher_is_better=False, streams=True)
def bic(of_model: Callable[[Any], float], X: Any) -> float:
    """A mixture's Bayesian information criterion. Lower is better."""
    return float(of_model(X))


@register_metric("cluster", inputs=("model.aic", "features"), higher_is_better=False, streams=True)
def aic(of_model: Callable[[Any], float], X: Any) -> float:
    """A mixture's Akaike information criterion. Lower is better."""
    return float(of_model(X))
