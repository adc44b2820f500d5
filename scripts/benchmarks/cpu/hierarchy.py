"""AGNES, DIANA, BIRCH and CURE. Tables are cut to sizes that the peers finish in seconds."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from benchmarks import r_session
from benchmarks.cpu_data import available, optional, table
from benchmarks.harness import Case, Contest
from scipy.cluster import hierarchy
from sklearn import cluster
from sklearn.metrics import adjusted_rand_score

from gpudm.cluster import CURE, DIANA, AgglomerativeClustering, Birch

_SQUARE_ROWS = 12_000  # beyond this, the peers that hold all distances are left out


def _same_heights(ours: np.ndarray, theirs: np.ndarray) -> bool:
    return bool(np.allclose(ours, np.sort(theirs), rtol=1e-5, atol=1e-7))


def _same_labels(ours: np.ndarray, theirs: np.ndarray) -> bool:
    return bool(adjusted_rand_score(ours, theirs) > 0.999)


def agnes(linkage: str, name: str, n: int, dtype: str) -> Contest:
    rows, peers = table(name, dtype)[:n], {}
    if fastcluster := optional("fastcluster"):
        if linkage == "single" or (linkage == "ward" and rows.shape[1] <= 16):
            peers["fastcluster, vectors"] = lambda: fastcluster.linkage_vector(rows, linkage)[:, 2]
        if n <= _SQUARE_ROWS:
            peers["fastcluster"] = lambda: fastcluster.linkage(rows, linkage)[:, 2]
    if linkage == "single" and (quitefastmst := optional("quitefastmst")):
        peers["quitefastmst"] = lambda: quitefastmst.mst_euclid(rows)[0]
    if n <= 2000:  # scikit-learn calls it, and it falls further behind fastcluster as rows are added
        peers["SciPy"] = lambda: hierarchy.linkage(rows, linkage)[:, 2]
    return Contest(
        lambda: AgglomerativeClustering(linkage=linkage).fit(rows).distances_, peers, _same_heights
    )


def diana(name: str, n: int, dtype: str) -> Contest:
    rows = table(name, dtype)[:n]
    r_session.send("rows", rows)
    peers = {"R": partial(r_session.evaluate, "cluster::diana(rows, keep.diss = FALSE)$height")}
    return Contest(lambda: DIANA().fit(rows).distances_, peers, _same_heights)


def birch(threshold: float, name: str, n: int, dtype: str) -> Contest:
    rows, settings = table(name, dtype)[:n], {"threshold": threshold, "n_clusters": 10}
    peers = {"scikit-learn": lambda: cluster.Birch(**settings).fit_predict(rows)}
    return Contest(lambda: Birch(**settings).fit_predict(rows), peers, _same_labels)


def cure(name: str, n: int, dtype: str) -> Contest:
    rows = table(name, dtype)[:n]
    lists = rows.tolist()

    def theirs(module: Any) -> np.ndarray:
        labels = np.empty(n, int)
        for label, members in enumerate(module.cure(lists, 10, 5, 0.3).process().get_clusters()):
            labels[members] = label
        return labels

    module = optional("pyclustering.cluster.cure")
    peers = {"pyclustering": partial(theirs, module)} if module else {}
    return Contest(lambda: CURE(10).fit_predict(rows), peers, _same_labels)


def cases() -> Iterator[Case]:
    def generated(kind: str, n: int, d: int, dtype: str = "float64") -> tuple[str, int, str]:
        return f"{kind} {n}x{d}", n, dtype

    for_all = [
        generated("blobs", 2000, 16),
        ("cover", 10_000, "float64"),
        generated("noise", 6000, 64, "float32"),
    ]
    linear = [*for_all, generated("blobs", 30_000, 2), generated("blobs", 8000, 128, "float32")]
    square = [*for_all, generated("blobs", 10_000, 2)]
    workloads = [
        ("agnes single", partial(agnes, "single"), 2, linear),
        ("agnes ward", partial(agnes, "ward"), 2, linear),
        ("agnes complete", partial(agnes, "complete"), 2, square),
        ("agnes average", partial(agnes, "average"), 2, square),
        ("diana", diana, 2, [generated("blobs", 300, 4), ("cover", 1500, "float64")] * r_session.HAS_R),
        ("birch", partial(birch, 0.1), 20, [generated("blobs", 2000, 2), generated("blobs", 100_000, 2)]),
        ("birch", partial(birch, 0.5), 20, [("cover", 40_000, "float64")]),
        ("birch", partial(birch, 3.0), 20, [generated("blobs", 10_000, 64, "float32")]),
        (
            "cure",
            cure,
            2,
            [generated("blobs", 8000, 2), ("cover", 5000, "float64"), generated("noise", 1000, 32)],
        ),
    ]
    for method, contest, target, tables in workloads:
        for name, n, dtype in tables:
            if available(name):
                shown = name if " " in name else f"{n:,} rows of {name}"
                yield Case(f"{method}, {shown} {dtype}", partial(contest, name, n, dtype), target)
