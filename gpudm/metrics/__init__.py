"""Scores for clusterings, outlier rankings and classifiers, and ways to split rows for validation."""

from gpudm.metrics.agreement import (
    ari,
    conditional_entropy,
    fowlkes_mallows,
    mutual_information,
    nmi,
    pair_counts,
    pair_jaccard,
    purity,
    rand,
)
from gpudm.metrics.borders import distinctness
from gpudm.metrics.classification import (
    accuracy,
    balanced_accuracy,
    confusion_matrix,
    f1,
    fbeta,
    precision,
    recall,
)
from gpudm.metrics.dunn_index import dunn
from gpudm.metrics.impurity import entropy, gain_ratio, gini, gini_split, information_gain
from gpudm.metrics.likelihood import aic, bic
from gpudm.metrics.probabilistic import brier, log_loss
from gpudm.metrics.ranking import average_precision, pr_curve, roc_auc, roc_curve
from gpudm.metrics.resampling import stability
from gpudm.metrics.scatter import davies_bouldin, sse
from gpudm.metrics.separation import sampled_silhouette, silhouette, silhouette_samples, silhouettes
from gpudm.metrics.splits import bootstrap, cross_validation, holdout, leave_one_out

__all__ = [
    "accuracy",
    "aic",
    "ari",
    "average_precision",
    "balanced_accuracy",
    "bic",
    "bootstrap",
    "brier",
    "conditional_entropy",
    "confusion_matrix",
    "cross_validation",
    "davies_bouldin",
    "distinctness",
    "dunn",
    "entropy",
    "f1",
    "fbeta",
    "fowlkes_mallows",
    "gain_ratio",
    "gini",
    "gini_split",
    "holdout",
    "information_gain",
    "leave_one_out",
    "log_loss",
    "mutual_information",
    "nmi",
    "pair_counts",
    "pair_jaccard",
    "pr_curve",
    "precision",
    "purity",
    "rand",
    "recall",
    "roc_auc",
    "roc_curve",
    "sampled_silhouette",
    "silhouette",
    "silhouette_samples",
    "silhouettes",
    "sse",
    "stability",
]
