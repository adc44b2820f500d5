"""KMeans. scikit-learn keeps its loop over starts, and makes the random draws."""

import math
from typing import Any

import numpy as np
from sklearn.cluster._k_means_lloyd import lloyd_iter_chunked_dense

from gpudm.accel._calls import Call, decline_if, require_dense
from gpudm.accel._patching import adapts
from gpudm.backend import Array, to_host
from gpudm.backend.blas import single_threaded_blas
from gpudm.cluster.centroids._lloyd import Lloyd
from gpudm.core.inputs import as_rows, as_weights
from gpudm.kernels.column_bounds import ColumnBounds
from gpudm.kernels.seed_distances import CHUNK, seed_distances

_MODULE = "sklearn.cluster._kmeans"
_USUAL_ITERATIONS = 30


class _Lloyd(Lloyd):
    def _variance(self, sums: Array) -> float:
        return 1.0  # scikit-learn has scaled `tol` already


@adapts(_MODULE, "_kmeans_plusplus", "KMeans seeding")
def seed(
    call: Call,
    X: Array,
    n_clusters: int,
    x_squared_norms: Array,
    sample_weight: Array,
    random_state: Any,
    n_local_trials: int | None,
) -> tuple[Array, Array]:
    require_dense(X)
    (n, d), n_trials = X.shape, n_local_trials or 2 + int(math.log(n_clusters))
    decline_if(X.dtype != np.float64, "in float32, its rounding decides the draws")
    place = call.accept(X, 1e-9 * n * n_clusters * n_trials * (10 + d / 2))
    rows, memo = as_rows(X, place), dict[str, Any]()
    decline_if(rows.bounds.unit != 1, "extreme values")
    padding = (0, -n % CHUNK)
    closest = place.put(np.pad(np.full(n, math.inf), padding))
    weights = None if as_weights(sample_weight, rows) is None else place.put(np.pad(sample_weight, padding))
    chosen, candidates = [], np.array([random_state.choice(n, p=sample_weight / sample_weight.sum())])
    while True:
        tried = place.put(X[candidates])
        lowered, costs = seed_distances(rows.whole(), tried, closest, weights, rows.bounds, memo)
        best = int(np.argmin(to_host(costs).sum(axis=1)))
        chosen.append(candidates[best])
        if len(chosen) == n_clusters:
            return X[chosen], np.array(chosen)
        closest[...] = lowered[best, :]
        odds = np.cumsum(to_host(closest)[:n] * sample_weight)
        candidates = np.searchsorted(odds, random_state.uniform(size=n_trials) * odds[-1]).clip(max=n - 1)


@adapts(_MODULE, "_kmeans_single_elkan", "KMeans iterations")
@adapts(_MODULE, "_kmeans_single_lloyd", "KMeans iterations")
def iterate(
    call: Call,
    X: Array,
    sample_weight: Array,
    centers_init: Array,
    max_iter: int,
    verbose: bool,
    tol: float,
    n_threads: int,
) -> tuple[Array, float, Array, int]:
    require_dense(X)
    decline_if(verbose, "verbose")
    (n, d), k = X.shape, len(centers_init)
    seconds = 1e-9 * min(max_iter, _USUAL_ITERATIONS) * n * (10 + d / 2 + k * (0.5 + d / 50))
    rows = as_rows(X, call.accept(X, seconds))
    # Seeds are rows, so others often lie equally far from two. scikit-learn's first step breaks the ties.
    if "elkan" in call.original.__name__:
        centres = call.original(X, sample_weight, centers_init.copy(), 1, False, tol, n_threads)[2]
    else:
        centres = _first_step(X, sample_weight, centers_init, n_threads)
    start = rows.place.put(centres.astype(np.float64))
    bounds = rows.bounds.covering(ColumnBounds.of(start))
    decline_if(bounds.unit != 1, "extreme values")
    lloyd = _Lloyd(rows, as_weights(sample_weight, rows), bounds)
    found = lloyd.run(start, 0 if np.sum((centres - centers_init) ** 2) <= tol else max_iter - 1, float(tol))
    labels, centres = to_host(found.labels).astype(np.int32), to_host(found.centres).astype(X.dtype)
    decline_if(np.bincount(labels, minlength=k).min() == 0, "an empty cluster")
    return labels, found.inertia, centres, found.n_iter + 1


@single_threaded_blas()
def _first_step(X: Array, weights: Array, start: Array, n_threads: int) -> Array:
    centres, (totals, shifts) = np.zeros_like(start), np.zeros((2, len(start)), X.dtype)
    lloyd_iter_chunked_dense(
        X, weights, start, centres, totals, np.full(len(X), -1, np.int32), shifts, n_threads
    )
    return centres
