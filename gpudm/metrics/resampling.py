"""Cluster stability under resampling."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from gpudm.backend import HOST, Array, placement_of, to_host
from gpudm.backend.ops import gather
from gpudm.backend.progress import tracked
from gpudm.core import Findings, Rows, Seed, host_generator, register_metric
from gpudm.core.labels import NOISE, Labels, encode
from gpudm.core.nested import Nested, build
from gpudm.core.parameters import Count, check_value
from gpudm.errors import GpudmWarning, InputError, UndefinedMetricError
from gpudm.metrics.agreement import contingency

# Hennig's limits.
DISSOLVED = 0.5
RECOVERED = 0.75


@dataclass(frozen=True)
class Stability:
    """`float()` of it is the mean over the clusters. Arrays are NumPy's."""

    clusters: Array
    sizes: Array
    jaccard: Array  # (clusters, bootstraps)

    @property
    def means(self) -> Array:
        return self.jaccard.mean(axis=1)

    def __float__(self) -> float:
        return float(self.jaccard.mean())

    def findings(self) -> Findings:
        table = {
            "cluster": self.clusters,
            "size": self.sizes,
            "mean": self.means,
            "dissolved": np.mean(self.jaccard <= DISSOLVED, axis=1),
            "recovered": np.mean(self.jaccard > RECOVERED, axis=1),
        }
        return {"stability": table}


@register_metric(
    "cluster", inputs=("fitted_on", "model"), options=("labels", "random_state"), by_default=False
)
def stability(
    X: Any, clusterer: Nested, *, n_bootstrap: Count = 100, labels: Any = None, random_state: Seed = None
) -> Stability:
    """How well each cluster is found again in bootstrap samples, from 0 to 1. Under 0.6, doubt it.

    Copies of `clusterer` are fitted on each sample's distinct rows. Each original cluster, cut down to
    those rows, scores its best Jaccard match, or 0 if it has none of them. Noise is no cluster.
    `labels` are the clusterer's own on all of X, and save that one fit.

    References
    ----------
    .. [1] Hennig. "Cluster-wise Assessment of Cluster Stability." Computational Statistics & Data
       Analysis, 2007.
    """
    check_value("n_bootstrap", n_bootstrap, Count)
    check_value("random_state", random_state, Seed)
    generator = host_generator(random_state)
    seeds = generator.spawn(1)[0].integers(2**31, size=n_bootstrap + 1).tolist()
    X = X.whole() if isinstance(X, Rows) else X.tocsr() if sparse.issparse(X) else X
    n = X.shape[0] if hasattr(X, "shape") else len(X)
    first = build(clusterer, "cluster", seeds.pop())
    original = encode(to_host(_fit(first, X) if labels is None else labels), "labels", n)
    is_cluster = _is_cluster(original)
    if not is_cluster.any():
        raise UndefinedMetricError("Every row is noise.")
    is_square = getattr(first, "metric", None) == "precomputed"
    jaccard = np.empty((len(original.names), n_bootstrap))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", GpudmWarning)  # they would be about a sample, not the user's table
        for draw, seed in enumerate(tracked(seeds, "sample")):
            rows = np.flatnonzero(np.bincount(generator.integers(n, size=n), minlength=n))
            try:
                found = _fit(build(clusterer, "cluster", seed), _sample(X, rows, is_square))
            except InputError as error:
                raise UndefinedMetricError(
                    f"A bootstrap sample of {len(rows)} distinct rows could not be clustered. {error}"
                ) from None
            jaccard[:, draw] = _best_matches(original.codes[rows], to_host(found), len(original.names))
    return Stability(original.names[is_cluster], original.sizes[is_cluster], jaccard[is_cluster])


def _fit(model: Any, X: Any) -> Array:
    return model.fit_predict(X) if hasattr(model, "fit_predict") else model.fit(X).labels_


def _is_cluster(labels: Labels) -> Array:
    return np.array([name != NOISE for name in labels.names.tolist()])


def _sample(X: Any, rows: Array, is_square: bool) -> Any:
    if is_square and (hasattr(X, "iloc") or not hasattr(X, "shape")):
        X = np.asarray(X)
    if is_square:
        return _sample(_sample(X, rows, False).T, rows, False).T
    if isinstance(X, list | tuple):
        return [X[row] for row in rows]
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    place = placement_of(X)
    return X[rows] if place == HOST else gather(X, place.put(rows))


def _best_matches(codes: Array, found: Array, n_codes: int) -> Array:
    """For each original cluster, its greatest Jaccard index with any cluster found."""
    new = encode(found, "The clusterer's labels", len(codes))
    table = contingency(codes, new.codes)
    unions = table.class_sizes[table.classes] + table.cluster_sizes[table.clusters] - table.counts
    best, present = np.zeros(n_codes), np.flatnonzero(np.bincount(codes))
    np.maximum.at(best, present[table.classes], _is_cluster(new)[table.clusters] * table.counts / unions)
    return best
