"""Scores for clusterings, outlier rankings and classifiers, and ways to split rows for validation."""

from gpudm.metrics.agreement import ari, nmi, purity
from gpudm.metrics.classification import accuracy, confusion_matrix, f1, fbeta, precision, recall
from gpudm.metrics.likelihood import aic, bic
from gpudm.metrics.ranking import average_precision, pr_curve, roc_auc, roc_curve
from gpudm.metrics.separation import davies_bouldin, silhouette, silhouette_samples, silhouettes
from gpudm.metrics.splits import bootstrap, cross_validation, holdout, leave_one_out

__all__ = [
    "accuracy",
    "aic",
    "ari",
    "average_precision",
    "bic",
    "bootstrap",
    "confusion_matrix",
    "cross_validation",
    "davies_bouldin",
    "f1",
    "fbeta",
    "holdout",
    "leave_one_out",
    "nmi",
    "pr_curve",
    "precision",
    "purity",
    "recall",
    "roc_auc",
    "roc_curve",
    "silhouette",
    "silhouette_samples",
    "silhouettes",
]
