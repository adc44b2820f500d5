"""DBSCAN, OPTICS and CLIQUE. Border rows go their own way in each peer, so core rows must agree."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import sklearn.cluster
from benchmarks import r_session
from benchmarks.cpu_data import DATA, available, optional, table
from benchmarks.harness import Case, Contest
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale

from gpudm.backend.threads import thread_count
from gpudm.cluster.density.dbscan import DBSCAN
from gpudm.cluster.density.optics import OPTICS
from gpudm.cluster.grids.clique import CLIQUE

MIN_SAMPLES = 10
BIRCH = Path(DATA, "clusters/birch1.data.gz")
Clusters = tuple[np.ndarray, np.ndarray]  # labels, and the core rows


def rows_of(name: str, dtype: str) -> np.ndarray:
    return scale(np.loadtxt(BIRCH)).astype(dtype) if name == "birch1" else table(name, dtype)


def eps_for(rows: np.ndarray, core_share: float) -> float:
    """The radius at which about this share of the rows are core rows."""
    sample = rows[:: len(rows) // 50]
    kth = [np.partition(cdist(row[None], rows)[0], MIN_SAMPLES - 1)[MIN_SAMPLES - 1] for row in sample]
    return 1.001 * float(np.quantile(kth, core_share))


def dbscan_contest(name: str, dtype: str, core_share: float, widen: float = 1) -> Contest:
    rows = rows_of(name, dtype)
    eps, (n, d) = widen * eps_for(rows, core_share), rows.shape

    def fit(estimator: type, **options: int) -> Clusters:
        model = estimator(eps, min_samples=MIN_SAMPLES, **options).fit(rows)
        return model.labels_, model.core_sample_indices_

    def with_package() -> Clusters:
        labels, is_core = package.DBSCAN(rows, eps, MIN_SAMPLES)
        return labels, np.flatnonzero(is_core)

    def agree(ours: Clusters, theirs: Clusters) -> bool:
        """A float32 peer may misjudge a few pairs."""
        same_cores = len(np.setxor1d(ours[1], theirs[1])) <= n // 5000
        return same_cores and adjusted_rand_score(ours[0][ours[1]], theirs[0][ours[1]]) > 0.999

    def verify(ours: Clusters) -> bool:
        """A sampled core row shares its cluster with every core row in reach."""
        is_core = np.bincount(ours[1], minlength=n) > 0
        for row in range(0, n, n // 40):
            near = cdist(rows[row : row + 1], rows)[0] <= eps
            linked = not is_core[row] or np.all(ours[0][near & is_core] == ours[0][row])
            if is_core[row] != (near.sum() >= MIN_SAMPLES) or not linked:
                return False
        return True

    peers = {}
    if d <= 20 and (package := optional("dbscan")):  # it takes no more columns
        peers["dbscan"] = with_package
    if n <= 50_000:  # both compare all pairs on wide tables, and intelex always does
        peers["scikit-learn"] = partial(fit, sklearn.cluster.DBSCAN, n_jobs=thread_count())
        if intel := optional("sklearnex.cluster"):
            peers["intelex"] = partial(fit, intel.DBSCAN)
    return Contest(partial(fit, DBSCAN), peers, agree, verify)


def optics_contest(name: str, dtype: str) -> Contest:
    rows = rows_of(name, dtype)

    def fit(estimator: type) -> np.ndarray:
        return estimator(min_samples=MIN_SAMPLES).fit(rows).core_distances_

    peers = {"scikit-learn": partial(fit, sklearn.cluster.OPTICS)} if len(rows) <= 5000 else {}
    if r_session.HAS_R:
        r_session.send("rows", rows)
        peers["R dbscan"] = partial(r_session.evaluate, f"dbscan::optics(rows, Inf, {MIN_SAMPLES})$coredist")
    return Contest(partial(fit, OPTICS), peers, partial(np.allclose, rtol=1e-6))


def clique_contest(name: str) -> Contest:
    """pyclustering searches the full space only, so that is what must agree."""
    rows, intervals, tau = table(name, "float64"), 10, 0.002

    def with_pyclustering(compiled: bool) -> list[int]:
        model = peer.clique(rows.tolist(), intervals, int(tau * len(rows)), ccore=compiled).process()
        return sorted(map(len, model.get_clusters()))

    def agree(ours: CLIQUE, theirs: list[int]) -> bool:
        clusters = ours.findings()["subspace_clusters"]
        return sorted(clusters["size"][clusters["dimensions"] == rows.shape[1]]) == theirs

    peer = optional("pyclustering.cluster.clique")
    peers = {"pyclustering": partial(with_pyclustering, True)} if peer else {}
    return Contest(lambda: CLIQUE(n_intervals=intervals, tau=tau).fit(rows), peers, agree)


def cases() -> Iterator[Case]:
    for name, dtype, share, widen in [
        ("birch1", "float64", 0.8, 1),
        ("birch1", "float64", 0.8, 4),
        ("blobs 2000x2", "float64", 0.8, 1),
        ("blobs 10000x3", "float64", 0.8, 1),
        ("blobs 1000000x2", "float64", 0.8, 1),
        ("blobs 1000000x2", "float64", 0.8, 10),
        ("blobs 300000x4", "float32", 0.8, 1),
        ("shuttle", "float64", 0.8, 1),
        ("blobs 20000x16", "float64", 0.8, 1),
        ("blobs 20000x128", "float32", 0.8, 1),
        ("noise 20000x64", "float32", 0.3, 1),
    ]:
        if BIRCH.is_file() if name == "birch1" else available(name):
            label = f"DBSCAN, {name} {dtype}" + (f", {widen}x the radius" if widen > 1 else "")
            yield Case(label, partial(dbscan_contest, name, dtype, share, widen), 2)
    for name in ("blobs 2000x2", "blobs 6000x2", "blobs 5500x32"):
        yield Case(f"OPTICS, {name}", partial(optics_contest, name, "float64"), 2)
    yield Case("CLIQUE, blobs 100000x3", partial(clique_contest, "blobs 100000x3"), 2)
