"""Outlier detectors. A higher score is always stranger."""

from gpudm.outlier.depths.hull_depth import HullDepth
from gpudm.outlier.depths.tukey_depth import FDC, IsoDepth
from gpudm.outlier.distance.collective import CollectiveOutlier
from gpudm.outlier.distance.db_outlier import DBOutlier
from gpudm.outlier.distance.loci import LOCI
from gpudm.outlier.distance.orca import ORCA
from gpudm.outlier.distance.partition_outlier import PartitionOutlier
from gpudm.outlier.distance.rbrp import RBRP
from gpudm.outlier.distance.rof import ROF
from gpudm.outlier.distance.sample_distance import SampleDistance
from gpudm.outlier.isolation_forest import IsolationForest
from gpudm.outlier.neighbors.abod import ABOD
from gpudm.outlier.neighbors.cof import COF
from gpudm.outlier.neighbors.inflo import INFLO
from gpudm.outlier.neighbors.knn_distance import KNNDistance
from gpudm.outlier.neighbors.lof import LOF
from gpudm.outlier.neighbors.odin import ODIN
from gpudm.outlier.neural.autoencoder import VAE, Autoencoder, SparseAutoencoder
from gpudm.outlier.neural.conv_autoencoder import ConvAutoencoder
from gpudm.outlier.neural.devnet import DevNet
from gpudm.outlier.neural.embedding import EmbeddingDetector
from gpudm.outlier.neural.guided_distance import GuidedDistance
from gpudm.outlier.neural.oc_nn import OCNN
from gpudm.outlier.statistical.compression import CompressionOutlier
from gpudm.outlier.statistical.contextual import ContextualOutlier
from gpudm.outlier.statistical.deviation import DeviationOutlier
from gpudm.outlier.statistical.ecod import ECOD
from gpudm.outlier.statistical.grubbs import Grubbs
from gpudm.outlier.statistical.hbos import HBOS
from gpudm.outlier.statistical.kde import KDE
from gpudm.outlier.statistical.mahalanobis import Mahalanobis
from gpudm.outlier.statistical.mixture import MixtureOutlier
from gpudm.outlier.statistical.pca_outlier import PCAOutlier
from gpudm.outlier.statistical.zscore import ZScore

__all__ = [
    "ABOD",
    "COF",
    "ECOD",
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
    "GuidedDistance",
    "HullDepth",
    "IsoDepth",
    "IsolationForest",
    "KNNDistance",
    "Mahalanobis",
    "MixtureOutlier",
    "PCAOutlier",
    "PartitionOutlier",
    "SampleDistance",
    "SparseAutoencoder",
    "ZScore",
]
