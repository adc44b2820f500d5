"""Gaussian mixtures: the same start for the same iterations."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import sklearn.cluster
import sklearn.mixture
from benchmarks.cpu_data import available, table
from benchmarks.harness import Case, Contest

from gpudm.cluster import GaussianMixture
from gpudm.cluster.mixture._covariance import public_shape

ITERATIONS = 20


def same_start(name: str, dtype: str, kind: str, k: int) -> Contest:
    rows = table(name, dtype)
    d = rows.shape[1]
    precisions = np.broadcast_to(np.eye(d) if kind in ("full", "tied") else 1, public_shape(kind, k, d))
    options = {
        "covariance_type": kind,
        "weights_init": np.full(k, 1 / k, dtype),
        "means_init": sklearn.cluster.kmeans_plusplus(rows, k, random_state=0)[0],
        "precisions_init": precisions.astype(dtype),
        "max_iter": ITERATIONS,
        "tol": 0,
    }

    def fit(estimator: Any) -> float:
        return float(estimator(k, **options).fit(rows).lower_bound_)

    return Contest(
        partial(fit, GaussianMixture),
        {"scikit-learn": partial(fit, sklearn.mixture.GaussianMixture)},
        lambda ours, theirs: abs(theirs - ours) < 1e-3 * abs(ours),
    )


def cases() -> Iterator[Case]:
    workloads = [
        ("cover", "float32", 16),
        ("cover", "float64", 16),
        ("campaign", "float64", 8),
        ("blobs 2000x16", "float64", 8),
        ("blobs 10000x16", "float64", 8),
        ("blobs 30000x128", "float32", 16),
        ("noise 30000x64", "float32", 16),
    ]
    targets = {"full": 10, "diag": 5}
    for name, dtype, k in workloads:
        for kind in (*targets, "tied", "spherical") if (name, dtype) == workloads[0][:2] else targets:
            if available(name):
                set_up = partial(same_start, name, dtype, kind, k)
                yield Case(f"GMM, {kind}, {name} {dtype}, k={k}", set_up, targets.get(kind, 2))
