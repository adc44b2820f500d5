"""HDBSCAN and UMAP, on narrow tables and on `queries`: CLINC150's texts, embedded by all-MiniLM-L6-v2."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from benchmarks.cpu_data import QUERIES, available, optional, table
from benchmarks.harness import Case, Contest
from scipy.spatial import KDTree
from sklearn.metrics import adjusted_rand_score, euclidean_distances
from sklearn.neighbors import BallTree

from gpudm.cluster import HDBSCAN
from gpudm.core.inputs import as_rows
from gpudm.neighbors import NeighborGraph
from gpudm.preprocessing import UMAP

SIZE, K = 10, 15


@cache
def queries() -> tuple[np.ndarray, np.ndarray]:
    frame = pd.read_parquet(QUERIES)
    return np.stack(frame["embedding"]).astype(np.float32), pd.factorize(frame["intent"])[0]


def hdbscan_contest(name: str, rows_taken: slice) -> Contest:
    """fast_hdbscan does not count a row among its own samples, and breaks ties its own way."""
    rows = np.ascontiguousarray((queries()[0] if name == "queries" else table(name, "float64"))[rows_taken])

    def agree(ours: HDBSCAN, theirs: Any) -> bool:
        if rows.shape[1] > 30:  # its neighbours are approximate there
            return adjusted_rand_score(ours.labels_, theirs.labels_) > 0.95
        lengths = ours._spanning_tree(as_rows(rows)).edges.length
        return np.allclose(lengths, np.sort(theirs._min_spanning_tree[:, 2]), rtol=1e-5, atol=1e-6)

    peers = {}
    if package := optional("fast_hdbscan"):
        peer = package.HDBSCAN(min_cluster_size=SIZE, min_samples=SIZE - 1)
        peer.fit(rows[:500])  # compiles
        peers["fast_hdbscan"] = partial(peer.fit, rows)
    return Contest(partial(HDBSCAN(SIZE).fit, rows), peers, agree)


def map_quality(rows: np.ndarray, topics: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The share of a row's neighbours on the map that have its topic, and trustworthiness on 1,000 rows."""
    n, near = len(rows), KDTree(places).query(places, K + 1)[1][:, 1:]
    probes = np.arange(0, n, n // 1000)
    distances = euclidean_distances(rows[probes], rows)
    reached = np.take_along_axis(distances, near[probes], axis=1)
    ranks = np.array(
        [np.searchsorted(np.sort(one), its) for one, its in zip(distances, reached, strict=True)]
    )
    trust = 1 - 2 * np.maximum(ranks - K, 0).mean() / (2 * n - 3 * K - 1)
    return np.array([np.mean(topics[near] == topics[:, None]), trust])


def umap_contest() -> Contest:
    """umap-learn has no seed here, since a seed holds it to one thread."""
    rows, topics = queries()

    def is_as_good(ours: np.ndarray, theirs: np.ndarray) -> bool:
        qualities = [map_quality(rows, topics, places) for places in (ours, theirs)]
        print("Purity and trustworthiness, ours and umap-learn's:", *np.round(qualities, 4))
        return bool(np.all(qualities[0] > qualities[1] - 0.002))

    peers = {}
    if package := optional("umap"):
        for name, is_default in (("umap-learn", True), ("umap-learn, Adam", False)):
            package.UMAP(n_epochs=11, compatibility_layout=is_default).fit(rows[:4200])  # compiles
            peers[name] = partial(package.UMAP(compatibility_layout=is_default).fit_transform, rows)
    return Contest(lambda: UMAP(random_state=0).fit_transform(rows), peers, is_as_good)


def haversine_contest(n: int) -> Contest:
    places = table(f"blobs {n}x2", "float64") * [0.3, 0.8]
    peers = {"scikit-learn": lambda: BallTree(places, metric="haversine").query(places, K + 1)[0][:, 1:]}
    return Contest(lambda: NeighborGraph(places, K, metric="haversine").distances, peers, np.allclose)


def cases() -> Iterator[Case]:
    for label, name, rows in [
        ("100000 rows of cover", "cover", slice(100_000)),
        ("blobs 2000x2", "blobs 2000x2", slice(None)),
        ("blobs 200000x2", "blobs 200000x2", slice(None)),
        ("blobs 10000x32", "blobs 10000x32", slice(None)),
        ("a quarter of queries", "queries", slice(None, None, 4)),
        ("queries", "queries", slice(None)),
    ]:
        if QUERIES.is_file() if name == "queries" else available(name):
            yield Case(f"HDBSCAN, {label}", partial(hdbscan_contest, name, rows), 4)
    if QUERIES.is_file():
        yield Case("UMAP, queries", umap_contest, 3)
    yield Case("haversine neighbours, blobs 100000x2", partial(haversine_contest, 100_000), 2)
