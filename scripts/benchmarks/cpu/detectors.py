"""The statistical, depth and projection detectors. Every answer is the training rows' scores or flags."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from benchmarks import r_session
from benchmarks.cpu_data import available, optional, table
from benchmarks.harness import Case, Contest
from scipy import stats
from scipy.spatial import ConvexHull
from sklearn import covariance, decomposition, ensemble, neighbors

from gpudm.backend.threads import thread_count
from gpudm.outlier.base import Detector
from gpudm.outlier.depths.hull_depth import HullDepth
from gpudm.outlier.depths.tukey_depth import FDC, IsoDepth
from gpudm.outlier.distance.collective import CollectiveOutlier
from gpudm.outlier.isolation_forest import IsolationForest
from gpudm.outlier.statistical.ecod import ECOD
from gpudm.outlier.statistical.grubbs import Grubbs
from gpudm.outlier.statistical.hbos import HBOS
from gpudm.outlier.statistical.mahalanobis import Mahalanobis
from gpudm.outlier.statistical.pca_outlier import PCAOutlier
from gpudm.outlier.statistical.zscore import ZScore

TABLES = [
    ("blobs 2000x16", "float64"),
    ("cover", "float32"),
    ("cover", "float64"),
    ("blobs 50000x128", "float32"),
]


def nearly_all_close(ours: np.ndarray, theirs: np.ndarray) -> bool:
    """Peers work in float32 where the table is, and misjudge values on an edge."""
    return bool(np.mean(np.isclose(ours, theirs, rtol=1e-2)) > 0.99)


def against(model: Detector, rows: np.ndarray, peers: dict[str, Callable[[], np.ndarray]]) -> Contest:
    return Contest(lambda: model.fit(rows).decision_scores_, peers, nearly_all_close)


def zscore(rows: np.ndarray) -> Contest:
    return against(ZScore(), rows, {"SciPy": lambda: np.abs(stats.zscore(rows)).max(axis=1)})


def mahalanobis(rows: np.ndarray) -> Contest:
    def theirs() -> np.ndarray:
        return np.sqrt(covariance.EmpiricalCovariance().fit(rows).mahalanobis(rows))

    return against(Mahalanobis(), rows, {"scikit-learn": theirs})


def hbos(rows: np.ndarray) -> Contest:
    """Whole numbers fall on edges, where PyOD errs, so they are shaken."""
    rows = rows + np.random.default_rng(0).normal(scale=0.01, size=rows.shape).astype(rows.dtype)
    pyod = optional("pyod.models.hbos")
    return against(HBOS(), rows, {"PyOD": lambda: pyod.HBOS().fit(rows).decision_scores_} if pyod else {})


def pca_outlier(rows: np.ndarray) -> Contest:
    def theirs() -> np.ndarray:
        model = decomposition.PCA(0.9, svd_solver="covariance_eigh")
        return np.linalg.norm(rows - model.inverse_transform(model.fit_transform(rows)), axis=1)

    return against(PCAOutlier(), rows, {"scikit-learn": theirs})


def isolation_forest(rows: np.ndarray) -> Contest:
    def theirs() -> np.ndarray:
        return -ensemble.IsolationForest(random_state=0, n_jobs=thread_count()).fit(rows).score_samples(rows)

    def agree(scores: np.ndarray, others: np.ndarray) -> bool:
        """As closely as two of scikit-learn's forests do, whose random draws differ too."""
        return bool(np.abs(scores - others).mean() < 0.025)

    model = IsolationForest(random_state=0)
    return Contest(lambda: model.fit(rows).decision_scores_, {"scikit-learn": theirs}, agree)


def ecod(rows: np.ndarray) -> Contest:
    pyod = optional("pyod.models.ecod")
    return against(ECOD(), rows, {"PyOD": lambda: pyod.ECOD().fit(rows).decision_scores_} if pyod else {})


def grubbs(rows: np.ndarray) -> Contest:
    rows = rows.copy()
    rows[:20] += 10 * np.arange(1, 21)[:, None]

    def theirs() -> int:
        left = rows[:, 0]
        while len(fewer := posthocs.outliers_grubbs(left)) < len(left):
            left = fewer
        return len(rows) - len(left)

    peers = {"scikit-posthocs": theirs} if (posthocs := optional("scikit_posthocs")) else {}
    return Contest(lambda: Grubbs().fit(rows).labels_.sum(), peers, np.equal)


def hull_depth(rows: np.ndarray) -> Contest:
    def theirs() -> np.ndarray:
        scores, left, layer = np.empty(len(rows)), np.arange(len(rows)), 1
        while len(left) > rows.shape[1]:
            corners = ConvexHull(rows[left]).vertices
            scores[left[corners]], left, layer = -layer, np.delete(left, corners), layer + 1
        scores[left] = -layer
        return scores

    return against(HullDepth(), rows, {"SciPy": theirs})


def tukey_depth(model: Detector, deepest: int, rows: np.ndarray) -> Contest:
    def theirs() -> np.ndarray:
        depths = r_session.evaluate("round(ddalpha::depth.halfspace(x, x, exact = TRUE) * nrow(x))")
        return -np.minimum(depths, deepest)

    if r_session.HAS_R:
        r_session.send("x", rows)
    return against(model, rows, {"R ddalpha": theirs} if r_session.HAS_R else {})


def collective(rows: np.ndarray) -> Contest:
    rows, window, k = np.sin(np.arange(len(rows)) / 9)[:, None] + 0.1 * rows, 20, 5

    def theirs() -> np.ndarray:
        windows = np.lib.stride_tricks.sliding_window_view(rows, window, axis=0).reshape(
            -1, window * rows.shape[1]
        )
        search = neighbors.NearestNeighbors(n_neighbors=k + 2 * window - 2, n_jobs=thread_count())
        distances, found = search.fit(windows).kneighbors()
        distances[np.abs(found - np.arange(len(found))[:, None]) < window] = np.inf
        return np.sort(distances, axis=1)[:, k - 1]

    model = CollectiveOutlier(window=window, n_neighbors=k)
    return Contest(lambda: model.fit(rows).window_scores_, {"scikit-learn": theirs}, nearly_all_close)


def cases() -> Iterator[Case]:
    plane = [("noise 500x2", "float64"), ("blobs 4000x2", "float64")]
    workloads: dict[str, tuple[Callable[[np.ndarray], Contest], list[tuple[str, str]]]] = {
        **{
            one.__name__: (one, TABLES)
            for one in (zscore, mahalanobis, hbos, pca_outlier, isolation_forest, ecod)
        },
        "grubbs": (grubbs, [("noise 2000x1", "float64"), ("noise 1000000x1", "float64")]),
        "hull_depth": (
            hull_depth,
            [(f"blobs {shape}", "float64") for shape in ("2000x2", "30000x2", "30000x3")],
        ),
        "isodepth": (partial(tukey_depth, IsoDepth(), 10**6), plane),
        "fdc": (partial(tukey_depth, FDC(), 6), plane),
        "collective": (collective, [("noise 20000x1", "float64")]),
    }
    for method, (contest, tables) in workloads.items():
        for name, dtype in (one for one in tables if available(one[0])):
            yield Case(
                f"{method} {name} {dtype}",
                lambda contest=contest, name=name, dtype=dtype: contest(table(name, dtype)),
                target_ratio=5 if method in ("isolation_forest", "ecod") else 2,
            )
