"""Outlier detectors. A higher score is always stranger."""

from gpudm.outlier.abod import ABOD
from gpudm.outlier.autoencoder import VAE, Autoencoder, SparseAutoencoder
from gpudm.outlier.cof import COF
from gpudm.outlier.collective import CollectiveOutlier
from gpudm.outlier.compression import CompressionOutlier
from gpudm.outlier.contextual import ContextualOutlier
from gpudm.outlier.conv_autoencoder import ConvAutoencoder
from gpudm.outlier.db_outlier import DBOutlier
from gpudm.outlier.deviation import DeviationOutlier
from gpudm.outlier.devnet import DevNet
from gpudm.outlier.embedding import EmbeddingDetector
from gpudm.outlier.grubbs import Grubbs
from gpudm.outlier.hbos import HBOS
from gpudm.outlier.hull_depth import HullDepth
from gpudm.outlier.inflo import INFLO
from gpudm.outlier.isolation_forest import IsolationForest
from gpudm.outlier.kde import KDE
from gpudm.outlier.knn_distance import KNNDistance
from gpudm.outlier.loci import LOCI
from gpudm.outlier.lof import LOF
from gpudm.outlier.mahalanobis import Mahalanobis
from gpudm.outlier.mixture import MixtureOutlier
from gpudm.outlier.oc_nn import OCNN
from gpudm.outlier.odin import ODIN
from gpudm.outlier.orca import ORCA
from gpudm.outlier.partition_outlier import PartitionOutlier
from gpudm.outlier.pca_outlier import PCAOutlier
from gpudm.outlier.rbrp import RBRP
from gpudm.outlier.rof import ROF
from gpudm.outlier.tukey_depth import FDC, IsoDepth
from gpudm.outlier.zscore import ZScore

__all__ = [
    "ABOD",
    "COF",
    "FDC",
    "HBOS",
    "INFLO",
    "KDE",
    "LOCI",
    "LOF",
    "OCNN",
    "ODIN",
    "ORCA",
    "RBRP",
    "ROF",
    "VAE",
    "Autoencoder",
    "CollectiveOutlier",
    "CompressionOutlier",
    "ContextualOutlier",
    "ConvAutoencoder",
    "DBOutlier",
    "DevNet",
    "DeviationOutlier",
    "EmbeddingDetector",
    "Grubbs",
    "HullDepth",
    "IsoDepth",
    "IsolationForest",
    "KNNDistance",
    "Mahalanobis",
    "MixtureOutlier",
    "PCAOutlier",
    "PartitionOutlier",
    "SparseAutoencoder",
    "ZScore",
]
