"""The base of methods whose `metric` is any proximity."""

from dataclasses import dataclass
from typing import Any

from gpudm.core import Rows
from gpudm.core.columns import code_categories
from gpudm.proximity.distance import Exponent
from gpudm.proximity.metric import MetricName, allows_missing, refuse_text, wants_categories
from gpudm.proximity.precomputed import PrecomputedMixin
from gpudm.proximity.space import Space


@dataclass(eq=False, repr=False, kw_only=True)
class ProximityEstimator(PrecomputedMixin):
    """Parameters
    ----------
    metric : str, default='euclidean'
        Any distance of `gpudm.proximity`, or 'precomputed' if X is the matrix of distances.
    p : float, default=2
        The exponent of 'minkowski', 'interval_distance', 'ordinal_distance' and 'one_hot_distance'.
    """

    metric: MetricName = "euclidean"
    p: Exponent = 2.0

    @property
    def allows_missing(self) -> bool:  # type: ignore[override]
        return allows_missing(self.metric)

    def wants_categories(self) -> bool:
        return wants_categories(self.metric)

    def _fitting(self, X: Any) -> Any:
        if hasattr(X, "columns") and not self.wants_categories():
            refuse_text(self.metric, code_categories(X)[1] or ())
        return super()._fitting(X)

    def _space(self, rows: Rows) -> Space:
        """The training rows under this metric. Call it inside `_fitting`."""
        columns = getattr(self, "columns_", None) if self.wants_categories() else None
        return Space.fit(self.metric, self.p, rows, columns)
