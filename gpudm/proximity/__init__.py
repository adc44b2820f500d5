"""Distances and similarities."""

from gpudm.proximity.distance import Distance, DistanceName, Exponent
from gpudm.proximity.estimator import ProximityEstimator
from gpudm.proximity.measures import (
    binary_asymmetric,
    binary_symmetric,
    chebyshev,
    cosine,
    cosine_similarity,
    dissimilarity_matrix,
    euclidean,
    gower,
    interval_distance,
    jaccard,
    jaccard_similarity,
    kl_divergence,
    manhattan,
    matching,
    minkowski,
    one_hot_distance,
    ordinal_distance,
)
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
    "binary_asymmetric",
    "binary_symmetric",
    "chebyshev",
    "cosine",
    "cosine_similarity",
    "dissimilarity_matrix",
    "euclidean",
    "gower",
    "interval_distance",
    "jaccard",
    "jaccard_similarity",
    "kl_divergence",
    "manhattan",
    "matching",
    "matrix_bytes",
    "minkowski",
    "one_hot_distance",
    "ordinal_distance",
    "wants_categories",
]
