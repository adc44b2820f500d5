"""COF, ABOD, the kNN classifier, and a sweep of every neighbour score."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import sklearn.neighbors
from benchmarks.cpu_data import DATA, available, optional, table
from benchmarks.harness import Case, Contest
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

from gpudm.backend.threads import thread_count
from gpudm.classify.knn import KNeighborsClassifier
from gpudm.core.sharing import share_work
from gpudm.neighbors import NeighborGraph
from gpudm.outlier import LOF, KNNDistance
from gpudm.outlier.neighbors.abod import ABOD
from gpudm.outlier.neighbors.cof import COF
from gpudm.outlier.neighbors.inflo import INFLO
from gpudm.outlier.neighbors.odin import ODIN

SWEEP = [5, 10, 20, 50]
LIST_SCORES = [KNNDistance, LOF, INFLO, ODIN]


def mostly_equal(ours: np.ndarray, theirs: np.ndarray, rtol: float = 1e-4) -> bool:
    """Peers cut ties elsewhere."""
    return np.mean(np.isclose(ours, theirs, rtol=rtol, atol=0)) > 0.97


def cof_by_definition(rows: np.ndarray, row: int, k: int) -> float:
    def neighborhood(start: int) -> np.ndarray:
        return np.argsort(cdist(rows[[start]], rows)[0], kind="stable")[: k + 1]

    def chain(start: int) -> float:
        members = rows[neighborhood(start)]
        gaps, waiting, edges = cdist(members, members), list(range(1, k + 1)), []
        while waiting:
            nearest = waiting.pop(gaps[0, waiting].argmin())
            edges.append(gaps[0, nearest])
            gaps[0] = np.minimum(gaps[0], gaps[nearest])
        return np.average(edges, weights=range(k, 0, -1))

    return chain(row) / np.mean([chain(other) for other in neighborhood(row)[1:]])


def cof_contest(name: str, dtype: str, n: int, k: int = 20) -> Contest:
    """PyOD chains in another order, which is less work; its scores only correlate with the paper's."""
    rows, pyod = table(name, dtype)[:n], optional("pyod.models.cof")
    return Contest(
        lambda: COF(k).fit(rows).decision_scores_,
        {"PyOD": lambda: pyod.COF(n_neighbors=k).fit(rows).decision_scores_},
        lambda ours, theirs: np.corrcoef(ours, theirs)[0, 1] > 0.7,
        lambda ours: np.allclose(ours[:5], [cof_by_definition(rows, row, k) for row in range(5)]),
    )


def abod_contest(name: str, dtype: str, n: int, **parameters: object) -> Contest:
    rows, pyod = table(name, dtype)[:n], optional("pyod.models.abod")
    return Contest(
        lambda: ABOD(weighted=False, **parameters).fit(rows).decision_scores_,
        {"PyOD": lambda: pyod.ABOD(n_jobs=thread_count(), **parameters).fit(rows).decision_scores_},
        lambda ours, theirs: np.mean(np.isclose(ours, theirs, rtol=1e-3, atol=0)) > 0.7,
    )


def classifier_contest(name: str, dtype: str, k: int = 5) -> Contest:
    """Fit on four fifths of the rows, and predict the rest."""
    rows, rng = table(name, dtype), np.random.default_rng(0)
    rows = rows[rng.permutation(len(rows))]
    classes = np.argmax(rows @ rng.normal(size=(rows.shape[1], 3)), axis=1)
    train, test = np.split(rows, [len(rows) * 4 // 5])
    classes = classes[: len(train)]

    def predict(estimator: type, **options: int) -> np.ndarray:
        return estimator(k, **options).fit(train, classes).predict(test)

    def vote(indices: np.ndarray) -> np.ndarray:
        return np.argmax([np.sum(classes[indices] == label, axis=1) for label in range(3)], axis=0)

    peers = {}
    if rows.shape[1] <= 15:  # there scikit-learn is a slower k-d tree than SciPy's
        peers["cKDTree"] = lambda: vote(cKDTree(train).query(test, k, workers=thread_count())[1])
    else:
        peers["scikit-learn"] = partial(
            predict, sklearn.neighbors.KNeighborsClassifier, n_jobs=thread_count()
        )
    if intel := optional("sklearnex.neighbors"):
        peers["intelex"] = partial(predict, intel.KNeighborsClassifier, n_jobs=thread_count())
    if dtype == "float32" and len(rows) <= 100_000 and (faiss := optional("faiss")):
        peers["FAISS"] = lambda: vote(faiss.knn(test, train, k)[1])
    return Contest(partial(predict, KNeighborsClassifier), peers, mostly_equal)


def sweep_contest(detectors: list[type]) -> Contest:
    rows = table("cover", "float64")

    def sweep() -> list[np.ndarray]:
        models = [detector(k) for detector in detectors for k in SWEEP]
        with share_work(models):
            return [model.fit(rows).decision_scores_ for model in models]

    def same_as_alone(ours: list[np.ndarray]) -> bool:
        alone = [detector(SWEEP[0]).fit(rows).decision_scores_ for detector in detectors]
        return np.array_equal(ours[:: len(SWEEP)], alone)

    search = {"its own search": partial(NeighborGraph, rows, SWEEP[-1])}
    return Contest(sweep, search, lambda ours, graph: True, same_as_alone)


def process_contest() -> Contest:
    """All 24 trials from the command line, beside a script that gives the first 9 of them."""
    data = Path(DATA, "outliers", "cover.npz").resolve()
    models = {"knn_distance": {}, "lof": {}, "abod": {"weighted": False}, "cof": {}, "inflo": {}, "odin": {}}
    config = {
        "task": "outliers",
        "data": {"path": str(data), "target": "y"},
        "prepare": ["standardize"],
        "models": [{name: {"n_neighbors": {"sweep": SWEEP}, **more}} for name, more in models.items()],
        "metrics": ["roc_auc"],
    }

    def ours() -> list[float]:
        with tempfile.TemporaryDirectory() as folder:
            path, out = Path(folder, "sweep.yaml"), Path(folder, "run")
            path.write_text(json.dumps(config), encoding="utf-8")
            command = [sys.executable, "-m", "gpudm", "run", path, "--out", out]
            subprocess.run(command, check=True, capture_output=True)
            trials = json.loads((out / "metrics.json").read_text(encoding="utf-8"))["trials"]
        return [trial["metrics"]["roc_auc"] for trial in trials]

    script = [sys.executable, Path(__file__).parents[1] / "peer_sweep.py", data, *map(str, SWEEP)]
    return Contest(
        ours,
        {"intelex and PyOD": lambda: json.loads(subprocess.check_output(script))},
        lambda mine, theirs: np.allclose(mine[: len(theirs)], theirs, atol=1e-3),
    )


def cases() -> Iterator[Case]:
    for name, dtype, n in [("cover", "float64", 5000), ("blobs 3000x128", "float32", 3000)]:
        if available(name):
            yield Case(f"COF, {n:,} rows of {name} {dtype}, k=20", partial(cof_contest, name, dtype, n), 50)
    for name, dtype, n, parameters in [
        ("shuttle", "float64", 49_097, {"n_neighbors": 5}),
        ("blobs 5000x128", "float32", 5000, {"n_neighbors": 10}),
        ("blobs 2000x16", "float64", 2000, {"n_neighbors": 5}),
        ("blobs 2000x16", "float64", 100, {"method": "default"}),
    ]:
        if available(name):
            title = f"ABOD, {n:,} rows of {name} {dtype}, " + "{}={}".format(*next(iter(parameters.items())))
            yield Case(title, partial(abod_contest, name, dtype, n, **parameters), 50)
    for name, dtype in [
        ("cover", "float64"),
        ("campaign", "float32"),
        ("blobs 2000x16", "float64"),
        ("blobs 20000x16", "float64"),
        ("noise 50000x128", "float32"),
    ]:
        if available(name):
            yield Case(f"kNN classifier, {name} {dtype}, k=5", partial(classifier_contest, name, dtype), 2)
    if available("cover"):
        yield Case("Sweep of kNN, LOF, INFLO, ODIN, cover", partial(sweep_contest, LIST_SCORES), 1 / 2)
        yield Case("Sweep with COF and ABOD, cover", partial(sweep_contest, [*LIST_SCORES, COF, ABOD]), 1 / 5)
        yield Case("Sweep of all neighbour scores, cover, whole process", process_contest, 10)
