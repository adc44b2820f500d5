"""Exact neighbours, DBSCAN and k-means on tables of 24 to 1,024 columns.

'queries' is a Parquet file with a list column `embedding`, named by GPUDM_QUERIES.
"""

from collections.abc import Iterator
from functools import lru_cache, partial

import numpy as np
import pyarrow.parquet
import sklearn.cluster
from benchmarks.cpu import kmeans, neighbors
from benchmarks.cpu_data import QUERIES, optional, table
from benchmarks.harness import Case, Contest
from scipy.spatial.distance import cdist

from gpudm.backend.threads import thread_count
from gpudm.cluster import DBSCAN
from gpudm.neighbors import NeighborGraph

K = 15


@lru_cache(maxsize=1)
def rows_of(name: str, dtype: str) -> np.ndarray:
    """'topics' mimics embeddings: unit vectors about 200 overlapping centres, with a falling spectrum.

    'overlapping' is 40 groups whose centres are only as spread as their rows.
    """
    if name == "queries":
        lists = pyarrow.parquet.read_table(QUERIES, columns=["embedding"])["embedding"].combine_chunks()
        return lists.flatten().to_numpy().reshape(len(lists), -1).astype(dtype)
    kind, shape = name.split()
    (n, d), rng = map(int, shape.split("x")), np.random.default_rng(0)
    if kind == "overlapping":
        return (rng.normal(size=(40, d))[rng.integers(40, size=n)] + rng.normal(size=(n, d))).astype(dtype)
    if kind != "topics":
        return table(name, dtype)
    values = 0.7 * rng.normal(size=(200, d))[rng.integers(200, size=n)] + rng.normal(size=(n, d))
    values = values / np.sqrt(np.arange(1, d + 1)) @ np.linalg.qr(rng.normal(size=(d, d)))[0]
    return (values / np.linalg.norm(values, axis=1, keepdims=True)).astype(dtype)


def nearest(name: str, dtype: str, metric: str) -> Contest:
    """For the cosine, peers get unit rows and their faster Euclidean search."""
    rows = rows_of(name, dtype)
    is_cosine = metric == "cosine"

    def agree(mine: neighbors.Lists, other: neighbors.Lists) -> bool:
        last = other[0][:, -1] ** 2 / 2 if is_cosine else other[0][:, -1]
        return np.mean(np.isclose(mine[0][:, -1], last, rtol=1e-3, atol=1e-6)) > 0.99

    def verify(mine: neighbors.Lists) -> bool:
        sample = slice(None, None, len(rows) // 50)
        expected = np.sort(cdist(rows[sample], rows, metric), axis=1)[:, 1 : K + 1]
        return np.allclose(mine[0][sample], expected, rtol=1e-12, atol=1e-14 * is_cosine)

    peers = neighbors.searches(rows / np.linalg.norm(rows, axis=1, keepdims=True) if is_cosine else rows, K)
    return Contest(lambda: NeighborGraph(rows, K, metric=metric).row_neighbors(), peers, agree, verify)


def dbscan(name: str, dtype: str) -> Contest:
    """At the radius that makes about half of the rows core."""
    rows = rows_of(name, dtype)
    radius = float(np.median(np.sort(cdist(rows[:: len(rows) // 50], rows), axis=1)[:, 5])) * 1.001

    def is_noise(estimator: type, **options: int) -> np.ndarray:
        return estimator(radius, min_samples=5, **options).fit(rows).labels_ < 0

    modules = {"scikit-learn": sklearn.cluster, "intelex": optional("sklearnex.cluster")}
    peers = {
        peer: partial(is_noise, module.DBSCAN, n_jobs=thread_count())
        for peer, module in modules.items()
        if module
    }
    return Contest(partial(is_noise, DBSCAN), peers, lambda mine, other: np.mean(mine == other) > 0.999)


def cases() -> Iterator[Case]:
    real = ["queries"] if QUERIES.is_file() else []
    searched = [
        *real,
        "topics 30000x256",
        "topics 20000x768",
        "topics 15000x1024",
        "blobs 20000x384",
        "noise 15000x768",
        "topics 5000x384",
    ]
    clustered = [*((name, 150) for name in real), ("topics 20000x768", 100), ("noise 30000x384", 128)]
    for dtype in ("float32", "float64"):
        for name in searched:
            yield Case(f"wide: neighbours, {name} {dtype}", partial(nearest, name, dtype, "euclidean"), 6)
        for name in real:
            yield Case(f"wide: cosine neighbours, {name} {dtype}", partial(nearest, name, dtype, "cosine"), 6)
            yield Case(f"wide: DBSCAN, {name} {dtype}", partial(dbscan, name, dtype), 2)
        for name in ("overlapping 50000x24", "noise 50000x24", "overlapping 100000x24"):
            yield Case(f"wide: neighbours, {name} {dtype}", partial(nearest, name, dtype, "euclidean"), 4)
            yield Case(
                f"wide: LOF, {name} {dtype}", partial(neighbors.contest, name, dtype, True, rows_of), 4
            )
        for name, k in [*clustered, ("blobs 20000x384", 64)]:
            for title, contest in (("same start", kmeans.same_start), ("default fit", kmeans.default_fit)):
                set_up = partial(contest, name, dtype, k, rows_of)
                yield Case(
                    f"wide: k-means, {title}, {name} {dtype}, k={k}", set_up, peer_targets={"scikit-learn": 4}
                )
