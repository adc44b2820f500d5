"""Outlier detectors. A higher score is always stranger."""

from gpudm.outlier.knn_distance import KNNDistance
from gpudm.outlier.lof import LOF

__all__ = ["LOF", "KNNDistance"]
