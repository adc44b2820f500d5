"""Outlier detectors. A higher score is always stranger."""

from gpudm.outlier.abod import ABOD
from gpudm.outlier.autoencoder import Autoencoder
from gpudm.outlier.cof import COF
from gpudm.outlier.inflo import INFLO
from gpudm.outlier.knn_distance import KNNDistance
from gpudm.outlier.lof import LOF
from gpudm.outlier.mixture import MixtureOutlier
from gpudm.outlier.odin import ODIN

__all__ = ["ABOD", "COF", "INFLO", "LOF", "ODIN", "Autoencoder", "KNNDistance", "MixtureOutlier"]
