"""Brute force from the definitions, in float64, sharing no code with gpudm."""

import numpy as np
from scipy.spatial.distance import cdist


def distances(queries, references, p=2):
    queries, references = np.asarray(queries, np.float64), np.asarray(references, np.float64)
    if p == "cosine":
        return np.maximum(cdist(queries, references, "cosine"), 0)
    if p in (1, 2, np.inf):
        return cdist(queries, references, {1: "cityblock", 2: "euclidean", np.inf: "chebyshev"}[p])
    unit = np.abs(references).max() or 1
    return cdist(queries / unit, references / unit, "minkowski", p=p) * unit


def nearest(matrix, k, own=None):
    """Each row's k smallest entries, ties to the lower column, leaving out column own[row]."""
    matrix = matrix.copy()
    if own is not None:
        matrix[np.arange(len(matrix)), own] = np.inf
    indices = np.argsort(matrix, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(matrix, indices, axis=1), indices


def silhouette_samples(matrix, labels):
    widths = np.zeros(len(labels))
    clusters = [label for label in np.unique(labels) if label != -1]
    for row, label in enumerate(labels):
        own = labels == label
        if label != -1 and own.sum() > 1:
            within = matrix[row, own].sum() / (own.sum() - 1)
            between = min(matrix[row, labels == other].mean() for other in clusters if other != label)
            widths[row] = (between - within) / (max(within, between) or 1)
    return widths


def lloyd(table, centres, iterations):
    table, centres = np.asarray(table, np.float64), np.asarray(centres, np.float64)
    for _ in range(iterations):
        labels = distances(table, centres).argmin(axis=1)
        centres = np.array([table[labels == label].mean(axis=0) for label in range(len(centres))])
    matrix = distances(table, centres)
    return centres, matrix.argmin(axis=1), np.sum(matrix.min(axis=1) ** 2)
