"""Steps that prepare a table. In a config they are listed under `prepare`."""

from gpudm.preprocessing.bin_smoothing import BinSmoother
from gpudm.preprocessing.cluster_impute import ClusterImputer
from gpudm.preprocessing.compression import Compressor, compress
from gpudm.preprocessing.concept_hierarchy import ConceptHierarchy
from gpudm.preprocessing.discretize import KBinsDiscretizer
from gpudm.preprocessing.impute import SimpleImputer
from gpudm.preprocessing.integration import Integration, integrate
from gpudm.preprocessing.min_max import MinMaxScaler
from gpudm.preprocessing.normalize import Normalizer
from gpudm.preprocessing.one_hot import OneHotEncoder
from gpudm.preprocessing.power_transform import PowerTransformer
from gpudm.preprocessing.preparation import DEFAULT_STEPS, Preparation
from gpudm.preprocessing.projection import PCA, TruncatedSVD
from gpudm.preprocessing.recency import Recency
from gpudm.preprocessing.regression import RegressionReducer, RegressionSmoother
from gpudm.preprocessing.robust_scale import RobustScaler
from gpudm.preprocessing.row_steps import ClusterDenoiser, ClusterReducer, DropMissing, drop_missing
from gpudm.preprocessing.selection import Select, select
from gpudm.preprocessing.selectors import TreeFeatureSelector, VarianceThreshold
from gpudm.preprocessing.standardize import StandardScaler
from gpudm.preprocessing.umap import UMAP

__all__ = [
    "DEFAULT_STEPS",
    "PCA",
    "UMAP",
    "BinSmoother",
    "ClusterDenoiser",
    "ClusterImputer",
    "ClusterReducer",
    "Compressor",
    "ConceptHierarchy",
    "DropMissing",
    "Integration",
    "KBinsDiscretizer",
    "MinMaxScaler",
    "Normalizer",
    "OneHotEncoder",
    "PowerTransformer",
    "Preparation",
    "Recency",
    "RegressionReducer",
    "RegressionSmoother",
    "RobustScaler",
    "Select",
    "SimpleImputer",
    "StandardScaler",
    "TreeFeatureSelector",
    "TruncatedSVD",
    "VarianceThreshold",
    "compress",
    "drop_missing",
    "integrate",
    "select",
]
