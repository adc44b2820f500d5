"""Distance matrices, the medoid methods and ROCK. Every contestant starts from the rows."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import kmedoids
import numpy as np
from benchmarks.cpu_data import table
from benchmarks.harness import Case, Contest
from benchmarks.r_session import HAS_R, evaluate, send
from scipy.spatial.distance import pdist, squareform
from sklearn.metrics import adjusted_rand_score, pairwise_distances

from gpudm.cluster.hierarchical.rock import ROCK
from gpudm.cluster.medoids.clara import CLARA
from gpudm.cluster.medoids.clarans import CLARANS
from gpudm.cluster.medoids.kmedoids import KMedoids
from gpudm.cluster.medoids.pam import PAM
from gpudm.proximity import dissimilarity_matrix

SCIPY_NAMES = {"manhattan": "cityblock", "matching": "hamming"}


def categories(n: int, d: int, values: int) -> np.ndarray:
    """Twelve kinds of row, each with a tenth of its cells drawn afresh."""
    rng = np.random.default_rng(0)
    kinds = rng.integers(values, size=(12, d))[rng.integers(12, size=n)]
    return np.where(rng.random((n, d)) < 0.1, rng.integers(values, size=(n, d)), kinds).astype(float)


def in_r(rows: np.ndarray, expression: str) -> dict[str, Callable[[], Any]]:
    if not HAS_R:
        return {}
    send("x", rows)
    return {"R": partial(evaluate, expression)}


def within(share: float) -> Callable[[Any, Any], bool]:
    return lambda ours, theirs: bool(np.all(np.abs(ours - theirs) <= share * theirs))


def matrix(metric: Any, n: int, d: int) -> Contest:
    if metric in ("matching", "jaccard"):
        rows = categories(n, d, 5) if metric == "matching" else categories(n, d, 2) > 0
    else:
        rows = table(f"blobs {n}x{d}", "float64")
    peers = {"SciPy": partial(pdist, rows, SCIPY_NAMES.get(metric, metric))}
    return Contest(partial(dissimilarity_matrix, rows, metric, condensed=True), peers, within(1e-9))


def peers_matrix(rows: np.ndarray) -> np.ndarray:
    """The quicker of the two usual ways."""
    return pairwise_distances(rows) if len(rows) > 1000 else squareform(pdist(rows))


def faster_pam(distances: Callable[[], np.ndarray], k: int) -> dict[str, Callable[[], Any]]:
    """The package's swaps read down columns, and are up to three times quicker on the transposed matrix."""
    return {
        "kmedoids FasterPAM": lambda: kmedoids.fasterpam(distances().T, k, random_state=0).loss,
        "the same, serial": lambda: kmedoids.fasterpam(distances().T, k, random_state=0, n_cpu=1).loss,
    }


def pam(name: str, k: int, precomputed: bool = False) -> Contest:
    """FasterPAM takes other swaps than PAM, and counts where it ends at the same cost."""
    rows = table(name, "float64")
    given = squareform(pdist(rows)) if precomputed else rows
    distances = (lambda: given) if precomputed else partial(peers_matrix, rows)
    peers = faster_pam(distances, k)
    peers["kmedoids FastPAM1"] = lambda: kmedoids.fastpam1(distances().T, k, init="build").loss
    if len(rows) <= 2000 and not precomputed:
        peers |= in_r(rows, f"cluster::pam(x, {k}, pamonce = 3)$objective[[2]] * nrow(x)")
    model = PAM(k, metric="precomputed" if precomputed else "euclidean")
    return Contest(lambda: model.fit(given).inertia_, peers, within(1e-7))


def alternation(name: str, k: int) -> Contest:
    rows, start = table(name, "float64"), np.arange(k)
    peers = {"kmedoids": lambda: kmedoids.alternating(peers_matrix(rows), start.copy()).loss}
    return Contest(lambda: KMedoids(k, init=start).fit(rows).inertia_, peers, within(1e-7))


def clara(name: str, k: int) -> Contest:
    rows = table(name, "float64")
    peers = in_r(rows, f"cluster::clara(x, {k}, pamLike = TRUE, keep.data = FALSE)$objective * nrow(x)")
    return Contest(lambda: CLARA(k, random_state=0).fit(rows).inertia_, peers, within(0.1))


def clarans(name: str, k: int) -> Contest:
    """pyclustering's CLARANS misjudges swaps and seldom ends, so the peer is another local search."""
    rows = table(name, "float64")
    peers = faster_pam(partial(peers_matrix, rows), k)
    return Contest(lambda: CLARANS(k, random_state=0).fit(rows).inertia_, peers, within(0.05))


def rock(n: int, theta: float) -> Contest:
    rows = categories(n, 60, 2)
    peers = in_r(rows, f"cba::rockCluster(x, 12, {round(1 - theta, 9)}, {theta})$cl")
    model = ROCK(12, theta=theta)
    return Contest(lambda: model.fit(rows).labels_, peers, lambda a, b: adjusted_rand_score(a, b) > 0.99)


def cases() -> Iterator[Case]:
    shapes = [
        ("euclidean", 2000, 16),
        ("euclidean", 10000, 2),
        ("euclidean", 5000, 128),
        ("cosine", 5000, 32),
    ]
    for metric, n, d in [*shapes, ("manhattan", 5000, 16), ("matching", 5000, 22), ("jaccard", 5000, 100)]:
        yield Case(f"distance matrix, {metric} {n}x{d}", partial(matrix, metric, n, d), 2)
    for name, k in [("blobs 2000x16", 10), ("blobs 5000x2", 15), ("blobs 5000x64", 40), ("blobs 8000x8", 5)]:
        yield Case(f"PAM, {name} k={k}", partial(pam, name, k), 2)
        yield Case(f"k-medoids, {name} k={k}", partial(alternation, name, k), 2)
    yield Case("PAM, blobs 300x4 k=5", partial(pam, "blobs 300x4", 5), 2)
    yield Case("PAM, precomputed 5000 k=10", partial(pam, "blobs 5000x16", 10, True), 2)
    for name, k in [("blobs 5000x2", 15), ("blobs 100000x2", 10), ("blobs 200000x32", 40)]:
        yield Case(f"CLARA, {name} k={k}", partial(clara, name, k), 2)
    for name, k in [("blobs 2000x16", 10), ("blobs 8000x8", 5)]:
        yield Case(f"CLARANS, {name} k={k}", partial(clarans, name, k), 2)
    for n, theta in [(500, 0.5), (2000, 0.3), (6000, 0.7)]:
        yield Case(f"ROCK, {n}x60 theta={theta}", partial(rock, n, theta), 2)
