"""Clustering methods. Noise, where a method has it, is labelled -1."""

from gpudm.cluster.centroids.kmeans import KMeans
from gpudm.cluster.density.dbscan import DBSCAN
from gpudm.cluster.density.hdbscan import HDBSCAN
from gpudm.cluster.density.optics import OPTICS
from gpudm.cluster.grids.clique import CLIQUE
from gpudm.cluster.grids.sting import STING
from gpudm.cluster.hierarchical.agnes import AgglomerativeClustering
from gpudm.cluster.hierarchical.birch import Birch
from gpudm.cluster.hierarchical.chameleon import Chameleon
from gpudm.cluster.hierarchical.cure import CURE
from gpudm.cluster.hierarchical.diana import DIANA
from gpudm.cluster.hierarchical.rock import ROCK
from gpudm.cluster.medoids.clara import CLARA
from gpudm.cluster.medoids.clarans import CLARANS
from gpudm.cluster.medoids.kmedoids import KMedoids
from gpudm.cluster.medoids.pam import PAM
from gpudm.cluster.mixture.gaussian_mixture import GaussianMixture

__all__ = [
    "CLARA",
    "CLARANS",
    "CLIQUE",
    "CURE",
    "DBSCAN",
    "DIANA",
    "HDBSCAN",
    "OPTICS",
    "PAM",
    "ROCK",
    "STING",
    "AgglomerativeClustering",
    "Birch",
    "Chameleon",
    "GaussianMixture",
    "KMeans",
    "KMedoids",
]
