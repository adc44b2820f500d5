"""Clustering methods. Noise, where a method has it, is labelled -1."""

from gpudm.cluster.agnes import AgglomerativeClustering
from gpudm.cluster.birch import Birch
from gpudm.cluster.chameleon import Chameleon
from gpudm.cluster.clara import CLARA
from gpudm.cluster.clarans import CLARANS
from gpudm.cluster.clique import CLIQUE
from gpudm.cluster.cure import CURE
from gpudm.cluster.dbscan import DBSCAN
from gpudm.cluster.diana import DIANA
from gpudm.cluster.gaussian_mixture import GaussianMixture
from gpudm.cluster.kmeans import KMeans
from gpudm.cluster.kmedoids import KMedoids
from gpudm.cluster.optics import OPTICS
from gpudm.cluster.pam import PAM
from gpudm.cluster.rock import ROCK
from gpudm.cluster.sting import STING

__all__ = [
    "CLARA",
    "CLARANS",
    "CLIQUE",
    "CURE",
    "DBSCAN",
    "DIANA",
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
