"""KDE, DB outliers, ROF, LOCI and the top-n searches."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from benchmarks.cpu_data import available, optional, table
from benchmarks.harness import Case, Contest
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist
from sklearn.neighbors import KernelDensity, NearestNeighbors

from gpudm.backend.threads import thread_count
from gpudm.outlier import KNNDistance
from gpudm.outlier.distance.db_outlier import DBOutlier
from gpudm.outlier.distance.loci import LOCI
from gpudm.outlier.distance.orca import ORCA
from gpudm.outlier.distance.partition_outlier import PartitionOutlier
from gpudm.outlier.distance.rbrp import RBRP
from gpudm.outlier.distance.rof import ROF
from gpudm.outlier.statistical.kde import KDE

K, TOP = 5, 30


def some(name: str, dtype: str, n: int | None) -> np.ndarray:
    rows = table(name, dtype)
    return rows[np.random.default_rng(0).permutation(len(rows))[:n]] if n else rows


def kde(name: str, dtype: str, n: int | None, bandwidth: float) -> Contest:
    """PyOD's KDE is a call to scikit-learn's."""
    rows = some(name, dtype, n)
    return Contest(
        lambda: KDE(bandwidth).fit(rows).decision_scores_,
        {"scikit-learn": lambda: -KernelDensity(bandwidth=bandwidth).fit(rows).score_samples(rows)},
        lambda ours, theirs: np.mean(np.isclose(ours, theirs)) > 0.9,
    )


def db(name: str, dtype: str, n: int | None, eps: float) -> Contest:
    rows = some(name, dtype, n)

    def with_scikit_learn() -> np.ndarray:
        search = NearestNeighbors(radius=eps, algorithm="brute", n_jobs=thread_count()).fit(rows)
        return np.array([len(found) for found in search.radius_neighbors(rows, return_distance=False)])

    def with_scipy() -> np.ndarray:
        return cKDTree(rows).query_ball_point(rows, eps, return_length=True, workers=thread_count())

    peers = {"scikit-learn": with_scikit_learn} | ({"cKDTree": with_scipy} if rows.shape[1] <= 16 else {})
    return Contest(
        lambda: DBOutlier(eps).fit(rows).decision_scores_,
        peers,
        lambda ours, counts: np.allclose(ours, 1 - counts / len(rows), atol=2 / len(rows)),
    )


def rof(name: str, dtype: str, n: int | None) -> Contest:
    """No library has ROF. The peers give the single-linkage tree, and SciPy cuts it."""
    rows = some(name, dtype, n)

    def from_tree(build: partial) -> np.ndarray:
        tree = build()
        edges = tree[tree[:, 2] > 0, 2]
        cuts = (fcluster(tree, radius, "distance") for radius in np.geomspace(edges[0], edges[-1], 20))
        sizes = np.array([np.ones(len(rows)), *(np.bincount(labels)[labels] for labels in cuts)])
        return -((sizes[:-1] - 1) / sizes[1:]).sum(axis=0)

    peers = {"SciPy": partial(linkage, rows, "single")} if len(rows) <= 10_000 else {}
    if fastcluster := optional("fastcluster"):
        peers["fastcluster"] = partial(fastcluster.linkage_vector, rows, "single")
    return Contest(
        lambda: ROF().fit(rows).decision_scores_,
        {peer: partial(from_tree, build) for peer, build in peers.items()},
        np.allclose,
    )


def loci(name: str, n: int | None) -> Contest:
    """PyOD scans the same radii but scores otherwise, so the answer is checked against the definition."""
    rows = some(name, "float64", n)
    pyod = optional("pyod.models.loci") if len(rows) <= 300 else None

    def verify(model: LOCI) -> bool:
        row = int(np.argmax(model.decision_scores_))
        radius = model.radius_[row] * (1 + 1e-12)
        inside = np.flatnonzero(cdist(rows[row : row + 1], rows)[0] <= radius)
        parts = np.array_split(inside, 1 + len(inside) // 500)
        counts = np.concatenate([np.sum(cdist(rows[part], rows) <= radius / 2, axis=1) for part in parts])
        return np.isclose(
            model.decision_scores_[row], (counts.mean() - counts[inside == row][0]) / counts.std()
        )

    n_radii = "all" if len(rows) <= 4000 else 48
    peers = {"PyOD": lambda: pyod.LOCI().fit(rows)} if pyod else {}
    return Contest(lambda: LOCI(n_radii=n_radii).fit(rows), peers, lambda *_: True, verify)


def top(search: type, name: str, dtype: str, with_own: bool) -> Contest:
    rows = table(name, dtype)

    def flags(distances: np.ndarray) -> np.ndarray:
        return np.isin(np.arange(len(rows)), np.argsort(-distances[:, K], stable=True)[:TOP])

    def with_estimator(kind: type) -> np.ndarray:
        return flags(kind(n_neighbors=K + 1, n_jobs=thread_count()).fit(rows).kneighbors(rows)[0])

    if with_own:
        peers = {"its own full search": lambda: KNNDistance(K, top_n=TOP).fit(rows).labels_}
    else:
        peers = {"scikit-learn": partial(with_estimator, NearestNeighbors)}
        if intel := optional("sklearnex.neighbors"):
            peers["intelex"] = partial(with_estimator, intel.NearestNeighbors)
    return Contest(lambda: search(K, random_state=0).fit(rows).labels_, peers, np.array_equal)


def cases() -> Iterator[Case]:
    def case(method: str, set_up: partial, name: str, n: int | None, more: str = "", **aims: float) -> list:
        title = f"{method}, {f'{n:,} rows of ' if n else ''}{name}{more}"
        return [Case(title, set_up, **(aims or {"target_ratio": 2}))] * available(name)

    small, wide = "blobs 2000x16", "blobs 5000x128"
    for name, dtype, n, bandwidth in [
        (small, "float64", None, 1),
        (wide, "float32", None, 4),
        ("shuttle", "float64", 10_000, 1),
        ("http", "float32", 10_000, 0.02),
    ]:
        yield from case("KDE", partial(kde, name, dtype, n, bandwidth), name, n, f" {dtype}, h={bandwidth}")
    for name, dtype, n, eps in [
        (small, "float64", None, 6),
        (wide, "float32", None, 17),
        ("cover", "float32", 30_000, 2),
        ("shuttle", "float64", None, 0.3),
    ]:
        yield from case("DB outliers", partial(db, name, dtype, n, eps), name, n, f" {dtype}, eps={eps}")
    for name, dtype, n in [(small, "float64", None), (wide, "float32", None), ("cover", "float64", 30_000)]:
        yield from case("ROF", partial(rof, name, dtype, n), name, n, f" {dtype}")
    yield from case("LOCI, exact", partial(loci, "shuttle", 200), "shuttle", 200, target_ratio=20)
    yield from case("LOCI, exact", partial(loci, "shuttle", 4000), "shuttle", 4000, target_seconds=60)
    yield from case("LOCI, 48 radii", partial(loci, "shuttle", None), "shuttle", None, target_seconds=60)
    for search in (ORCA, RBRP, PartitionOutlier):
        title = f"Top {TOP} by {search.__name__}"
        aim = 3 if search is PartitionOutlier else 1
        yield from case(
            title, partial(top, search, "cover", "float32", True), "cover", None, target_ratio=aim
        )
        for name, dtype in [("campaign", "float32"), (small, "float64")]:
            yield from case(title, partial(top, search, name, dtype, False), name, None, f" {dtype}")
