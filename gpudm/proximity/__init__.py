"""Distances and similarities."""

from gpudm.proximity.distance import Distance, DistanceName, Exponent
from gpudm.proximity.estimator import ProximityEstimator
from gpudm.proximity.metric import Metric, MetricName, allows_missing, wants_categories
from gpudm.proximity.space import Anchors, Space, matrix_bytes

__all__ = [
    "Anchors",
    "Distance",
    "DistanceName",
    "Exponent",
    "Metric",
    "MetricName",
    "ProximityEstimator",
    "Space",
    "allows_missing",
    "matrix_bytes",
    "wants_categories",
]
