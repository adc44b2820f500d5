"""k-means: the same start for the same iterations, and default fits of equal inertia."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import sklearn.cluster
from benchmarks.cpu_data import available, optional, table
from benchmarks.harness import Case, Contest

from gpudm.cluster import KMeans

ITERATIONS = 50
SEEDS = range(5)


def inertia(rows: np.ndarray, centres: np.ndarray) -> float:
    """In float64, by one rule for everyone."""
    rows, centres = rows.astype(np.float64), centres.astype(np.float64)
    return float(np.sum(sklearn.metrics.pairwise_distances_argmin_min(rows, centres)[1] ** 2))


def estimators() -> dict[str, Any]:
    intel = optional("sklearnex.cluster")
    return {"scikit-learn": sklearn.cluster.KMeans} | ({"intelex": intel.KMeans} if intel else {})


def same_start(name: str, dtype: str, k: int, load: Callable[[str, str], np.ndarray] = table) -> Contest:
    rows = load(name, dtype)
    distinct = np.unique(rows, axis=0)
    start = distinct[np.random.default_rng(0).choice(len(distinct), k, replace=False)]

    def fit(estimator: Any, **options: str) -> np.ndarray:
        return (
            estimator(k, init=start, n_init=1, max_iter=ITERATIONS, tol=0, **options)
            .fit(rows)
            .cluster_centers_
        )

    def with_faiss() -> np.ndarray:
        model = faiss.Kmeans(
            rows.shape[1], k, niter=ITERATIONS, min_points_per_centroid=1, max_points_per_centroid=len(rows)
        )
        model.train(rows, init_centroids=start)
        return model.centroids

    peers = {peer: partial(fit, estimator) for peer, estimator in estimators().items()}
    peers["scikit-learn elkan"] = partial(fit, sklearn.cluster.KMeans, algorithm="elkan")
    if dtype == "float32" and (faiss := optional("faiss")):
        peers["FAISS"] = with_faiss

    def agree(ours: np.ndarray, theirs: np.ndarray) -> bool:
        return abs(inertia(rows, theirs) / inertia(rows, ours) - 1) < 2e-3

    def verify(ours: np.ndarray) -> bool:
        """On rows as dense as http's, float32 peers mislabel some and end elsewhere."""
        exact = sklearn.cluster.KMeans(k, init=start, max_iter=ITERATIONS, tol=0).fit(rows.astype(np.float64))
        return agree(ours, exact.cluster_centers_)

    return Contest(partial(fit, KMeans), peers, agree, verify)


def default_fit(name: str, dtype: str, k: int, load: Callable[[str, str], np.ndarray] = table) -> Contest:
    rows = load(name, dtype)

    def fits(estimator: Any) -> list[np.ndarray]:
        return [estimator(k, random_state=seed).fit(rows).cluster_centers_ for seed in SEEDS]

    def agree(ours: list[np.ndarray], theirs: list[np.ndarray]) -> bool:
        """Starts are random, so mean inertias count as equal within 5%."""
        mine, other = (np.mean([inertia(rows, centres) for centres in side]) for side in (ours, theirs))
        return bool(abs(other / mine - 1) < 0.05)

    peers = {peer: partial(fits, estimator) for peer, estimator in estimators().items()}
    return Contest(partial(fits, KMeans), peers, agree, per=len(SEEDS))


def cases() -> Iterator[Case]:
    workloads = [
        ("cover", "float32", 64),
        ("cover", "float64", 64),
        ("http", "float32", 64),
        ("campaign", "float32", 64),
        ("campaign", "float64", 64),
        ("blobs 2000x16", "float64", 8),
        ("blobs 10000x16", "float64", 8),
        ("blobs 100000x128", "float32", 256),
        ("noise 50000x256", "float32", 128),
    ]
    for name, dtype, k in workloads:
        if available(name):
            yield Case(f"k-means, same start, {name} {dtype}, k={k}", partial(same_start, name, dtype, k), 3)
    for name, dtype, k in [*((name, dtype, 8) for name, dtype, _ in workloads[:7]), ("cover", "float32", 64)]:
        if available(name):
            yield Case(
                f"k-means, default fit, {name} {dtype}, k={k}", partial(default_fit, name, dtype, k), 3
            )
