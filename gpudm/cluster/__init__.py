"""Clustering methods. Noise, where a method has it, is labelled -1."""

from gpudm.cluster.gaussian_mixture import GaussianMixture
from gpudm.cluster.kmeans import KMeans

__all__ = ["GaussianMixture", "KMeans"]
