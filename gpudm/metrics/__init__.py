"""Scores for clusterings and for outlier rankings. Each returns a Python float."""

from gpudm.metrics.agreement import ari, nmi, purity
from gpudm.metrics.ranking import average_precision, roc_auc
from gpudm.metrics.separation import davies_bouldin, silhouette, silhouette_samples

__all__ = [
    "ari",
    "average_precision",
    "davies_bouldin",
    "nmi",
    "purity",
    "roc_auc",
    "silhouette",
    "silhouette_samples",
]
