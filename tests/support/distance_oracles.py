"""KDE, ROF and LOCI straight from their definitions."""

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from scipy.special import logsumexp


def kde(table, queries, bandwidth):
    n, d = table.shape
    exponents = -((cdist(queries, table) / bandwidth) ** 2) / 2
    return np.log(n) + d * np.log(bandwidth * np.sqrt(2 * np.pi)) - logsumexp(exponents, axis=1)


def rof(distances, radii):
    sizes = [np.ones(len(distances))]
    for radius in radii:
        labels = connected_components(distances <= radius)[1]
        sizes.append(np.bincount(labels)[labels])
    sizes = np.array(sizes)
    return -((sizes[:-1] - 1) / sizes[1:]).sum(axis=0)


def loci_curve(distances, own, alpha=0.5, n_min=20, r_max=np.inf, radii=None, is_new=False):
    """Lines of (radius, count, mean, deviation) for the row at distances `own` from the training rows."""
    radii = np.unique([own, own / alpha]) if radii is None else radii
    lines = []
    for radius in radii[radii <= r_max]:
        count = np.sum(own / alpha <= radius) + is_new
        counts = np.append(np.sum(distances[own <= radius] / alpha <= radius, axis=1), [count] * is_new)
        if len(counts) >= n_min:
            lines.append((radius, count, counts.mean(), counts.std()))
    return np.reshape(lines, (-1, 4))


def loci(distances, to_queries, **settings):
    """NaN for a row without an admissible radius."""
    scores = []
    for own in to_queries:
        _, count, mean, deviation = loci_curve(distances, own, **settings).T
        ratios = (mean - count) / np.where(deviation > 0, deviation, 1)
        scores.append(max(0, ratios.max()) if len(ratios) else np.nan)
    return np.array(scores)
