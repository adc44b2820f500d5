"""kNN scores and LOF. A bare search is a peer too, with the few array steps that make its lists a score."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import sklearn.neighbors
from benchmarks.cpu_data import available, optional, table
from benchmarks.harness import Case, Contest
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

from gpudm.backend.threads import thread_count
from gpudm.outlier import LOF, KNNDistance

K = 20
Lists = tuple[np.ndarray, np.ndarray]


def searches(rows: np.ndarray, k: int = K) -> dict[str, Callable[[], Lists]]:
    """Each finds k + 1 neighbours, the row itself among them."""

    def with_estimator(module: object, algorithm: str = "auto") -> Lists:
        return (
            module.NearestNeighbors(n_neighbors=k + 1, algorithm=algorithm, n_jobs=thread_count())
            .fit(rows)
            .kneighbors(rows)
        )

    def with_faiss() -> Lists:
        squares, indices = faiss.knn(rows, rows, k + 1)
        return np.sqrt(np.maximum(squares, 0)), indices

    narrow = rows.shape[1] <= 15
    found = {"cKDTree": lambda: cKDTree(rows).query(rows, k + 1, workers=thread_count())} if narrow else {}
    if not narrow:  # on narrow tables it is a slower k-d tree than SciPy's
        found["scikit-learn"] = partial(with_estimator, sklearn.neighbors)
    if intel := optional("sklearnex.neighbors"):
        found["intelex"] = partial(with_estimator, intel)
    if rows.dtype == np.float32 and len(rows) <= 100_000 and (faiss := optional("faiss")):
        found["FAISS"] = with_faiss
    return found


def scored(search: Callable[[], Lists], with_lof: bool) -> tuple[np.ndarray, np.ndarray]:
    """The scores, and each row's distance to its last neighbour."""
    distances, indices = (part[:, 1:] for part in search())
    radius = distances[:, -1].copy()
    if not with_lof:
        return radius, radius
    density = 1 / (np.maximum(distances, radius[indices]).mean(axis=1) + 1e-10)
    return density[indices].mean(axis=1) / density, radius


def contest(name: str, dtype: str, with_lof: bool, load: Callable[[str, str], np.ndarray] = table) -> Contest:
    rows = load(name, dtype)

    def ours() -> tuple[np.ndarray, object]:
        model = (LOF if with_lof else KNNDistance)(K).fit(rows)
        return model.decision_scores_, model.graph_

    def agree(mine: tuple[np.ndarray, object], other: tuple[np.ndarray, np.ndarray]) -> bool:
        """Peers' LOF breaks on equal rows and cuts ties elsewhere, so it is their search that must agree."""
        return (
            np.mean(np.isclose(mine[1].row_neighbors().distances[:, -1], other[1], rtol=1e-3, atol=1e-6))
            > 0.99
        )

    def verify(mine: tuple[np.ndarray, object]) -> bool:
        sample = slice(None, None, len(rows) // 100)
        expected = np.partition(cdist(rows[sample], rows), K, axis=1)[:, K]
        return np.allclose(mine[1].row_neighbors().distances[sample, -1], expected, rtol=1e-12, atol=0)

    return Contest(
        ours,
        {peer: partial(scored, search, with_lof) for peer, search in searches(rows).items()},
        agree,
        verify,
    )


def cases() -> Iterator[Case]:
    reference = [(name, dtype) for name in ("cover", "http", "campaign") for dtype in ("float32", "float64")]
    generated = [
        ("blobs 2000x16", "float64"),
        ("blobs 10000x16", "float64"),
        ("blobs 50000x128", "float32"),
        ("noise 30000x128", "float32"),
    ]
    for name, dtype in reference + generated:
        if available(name):
            yield Case(f"LOF, {name} {dtype}, k={K}", partial(contest, name, dtype, True), 3)
    for name, dtype in reference[::2]:
        if available(name):
            yield Case(f"kNN score, {name} {dtype}, k={K}", partial(contest, name, dtype, False), 3)
