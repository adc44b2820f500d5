"""Each entry's twins in other libraries, and what counts as the same answer."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from benchmarks.cpu.neighbors import scored, searches
from benchmarks.cpu_data import optional
from benchmarks.survey.shapes import Sample
from benchmarks.survey.subjects import answer_of, metric_inputs, parameters, table_for
from sklearn.metrics import adjusted_rand_score

from gpudm.backend.threads import thread_count
from gpudm.experiment.config.catalogue import METHODS, METRICS

_JOBS = {"n_jobs": thread_count()}


def _both(path: str, **extra: Any) -> dict[str, dict[str, Any]]:
    return {f"sklearnex.{path}": extra, f"sklearn.{path}": extra}


# Each takes gpudm's parameters and these besides. The quicker comes first, since a slow one ends the turn.
_TWINS: dict[str, dict[str, dict[str, Any]]] = {
    "cart": {"sklearn.tree.DecisionTreeClassifier": {}},
    "gaussian_nb": {"sklearn.naive_bayes.GaussianNB": {}},
    "knn": _both("neighbors.KNeighborsClassifier", **_JOBS),
    "linear_svm": {"sklearn.svm.LinearSVC": {}},
    "logistic_regression": _both("linear_model.LogisticRegression"),
    "mlp": {"sklearn.neural_network.MLPClassifier": {}},
    "naive_bayes": {"sklearn.naive_bayes.CategoricalNB": {"min_categories": 7}},
    "random_forest": _both("ensemble.RandomForestClassifier", **_JOBS),
    "svm": _both("svm.SVC"),
    "agnes": {
        "genieclust.Genie": {"gini_threshold": 1},
        "sklearn.cluster.AgglomerativeClustering": {"linkage": "single"},
    },
    "birch": {"sklearn.cluster.Birch": {}},
    "dbscan": _both("cluster.DBSCAN", **_JOBS),
    "gmm": {"sklearn.mixture.GaussianMixture": {}},
    "kmeans": _both("cluster.KMeans"),
    "kmedoids": {"kmedoids.KMedoids": {"metric": "euclidean", "method": "alternate"}},
    "optics": {"sklearn.cluster.OPTICS": {}},
    "pam": {"kmedoids.KMedoids": {"metric": "euclidean", "method": "fasterpam"}},
    "abod": {"pyod.models.abod.ABOD": {}},
    "cof": {"pyod.models.cof.COF": {}},
    "hbos": {"pyod.models.hbos.HBOS": {}},
    "kde": {"pyod.models.kde.KDE": {}},
    "discretize": {"sklearn.preprocessing.KBinsDiscretizer": {"encode": "ordinal", "subsample": None}},
    "impute": {"sklearn.impute.SimpleImputer": {}},
    "min_max": {"sklearn.preprocessing.MinMaxScaler": {}},
    "pca": _both("decomposition.PCA"),
    "standardize": {"sklearn.preprocessing.StandardScaler": {}},
    "svd": {"sklearn.decomposition.TruncatedSVD": {"algorithm": "arpack"}},
    "variance_threshold": {"sklearn.feature_selection.VarianceThreshold": {}},
    "accuracy": {"sklearn.metrics.accuracy_score": {}},
    "ari": {"sklearn.metrics.adjusted_rand_score": {}},
    "average_precision": {"sklearn.metrics.average_precision_score": {}},
    "davies_bouldin": {"sklearn.metrics.davies_bouldin_score": {}},
    "f1": {"sklearn.metrics.f1_score": {}},
    "fbeta": {"sklearn.metrics.fbeta_score": {"beta": 1}},
    "fowlkes_mallows": {"sklearn.metrics.fowlkes_mallows_score": {}},
    "mutual_information": {"sklearn.metrics.mutual_info_score": {}},
    "nmi": {"sklearn.metrics.normalized_mutual_info_score": {}},
    "precision": {"sklearn.metrics.precision_score": {}},
    "rand": {"sklearn.metrics.rand_score": {}},
    "recall": {"sklearn.metrics.recall_score": {}},
    "roc_auc": {"sklearn.metrics.roc_auc_score": {}},
    "silhouette": {"sklearn.metrics.silhouette_score": {}},
}
_AIMS = {"abod": 50, "birch": 20, "cof": 50, "gmm": 10, "optics": 20, "silhouette": 50} | dict.fromkeys(
    ("kmeans", "knn", "knn_distance", "lof", "logistic_regression"), 3
)


def aim(name: str, sample: Sample) -> int:
    return 15 if name == "silhouette" and sample.shape.columns > 16 else _AIMS.get(name, 2)


def peer_calls(name: str, sample: Sample) -> dict[str, Callable[[], Any]]:
    calls, given = {}, parameters(name, sample)
    if name in ("knn_distance", "lof"):
        found = searches(sample.values, given["n_neighbors"]).items()
        return {peer: lambda search=search: scored(search, name == "lof")[0] for peer, search in found}
    if name == "dbscan" and sample.shape.columns <= 3 and (grid := optional("dbscan")):
        calls["dbscan"] = lambda: grid.DBSCAN(sample.values.astype(np.float64), given["eps"], 5)[0]
    if name == "birch":
        del given["random_state"]
    for path, extra in _TWINS.get(name, {}).items():
        package, _, attribute = path.rpartition(".")
        if module := optional(package):
            make = partial(getattr(module, attribute), **given | extra)
            calls[package.partition(".")[0]] = _call(name, make, sample)
    return calls


def _call(name: str, make: Callable[..., Any], sample: Sample) -> Callable[[], Any]:
    if name in METRICS:
        return partial(make, *metric_inputs(name, sample))
    table = table_for(name, sample)
    return lambda: answer_of(make(), METHODS[name].task, table, sample)


def agree(name: str, sample: Sample, ours: Any, theirs: Any) -> bool:
    """Fits with random or tied choices agree if the peer's answer is about as good as ours, or worse."""
    if name in METRICS:
        return bool(np.isclose(ours, theirs, rtol=1e-3, atol=1e-4))
    ours, theirs, task = np.asarray(ours), np.asarray(theirs), METHODS[name].task
    if task == "classify":
        truth = sample.truth[-len(ours) :]
        return bool(np.mean(ours == truth) >= np.mean(theirs == truth) - 1 / len(truth) ** 0.5)
    if name in ("birch", "gmm", "kmeans", "kmedoids", "pam"):
        return _spread(sample.values, ours) <= 1.05 * _spread(sample.values, theirs) + 1e-6
    if task == "cluster":
        return bool(adjusted_rand_score(ours, theirs) > 0.99)
    if task == "outliers":
        return bool(np.corrcoef(ours.argsort().argsort(), theirs.argsort().argsort())[0, 1] > 0.99)
    return float(np.isclose(ours, theirs, rtol=1e-2, atol=1e-2 * np.abs(theirs).mean()).mean()) > 0.99


def _spread(values: np.ndarray, labels: np.ndarray) -> float:
    return sum(float(values[labels == one].var(axis=0).sum() * np.sum(labels == one)) for one in set(labels))
