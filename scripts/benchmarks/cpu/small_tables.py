"""The core methods on the tables of a grid search, where the aim is to be level with the fastest peer."""

from collections.abc import Iterator
from functools import partial

from benchmarks.cpu import embeddings, gmm, kmeans, linear, neighbors, silhouette, svm
from benchmarks.cpu_data import optional, table
from benchmarks.harness import Case, Contest
from scipy.stats import spearmanr

from gpudm.outlier import Autoencoder

# Rows, columns, dtype, and the number of clusters or classes.
SHAPES = [
    (150, 4, "float64", 3),
    (600, 30, "float32", 5),
    (2000, 2, "float64", 15),
    (2000, 16, "float64", 8),
    (2500, 100, "float32", 40),
    (1500, 500, "float32", 10),
    (10_000, 16, "float64", 8),
]
SOLVERS = {"lbfgs": 1e-4, "intelex": 1e-4, "newton-cholesky": 1e-4}


def autoencoder(name: str, dtype: str) -> Contest:
    rows, pyod = table(name, dtype), optional("pyod.models.auto_encoder")
    return Contest(
        lambda: Autoencoder(random_state=0).fit(rows).decision_scores_,
        {"PyOD": lambda: pyod.AutoEncoder(verbose=0).fit(rows).decision_scores_} if pyod else {},
        lambda ours, theirs: spearmanr(ours, theirs).statistic > 0.3,
    )


def cases() -> Iterator[Case]:
    for n, d, dtype, k in SHAPES:
        name, many = f"blobs {n}x{d}", min(k, 10)
        longer = f"blobs {3 * n // 2}x{d}"  # of which two thirds train
        contests = {
            f"k-means, same start, k={k}": partial(kmeans.same_start, name, dtype, k),
            f"k-means, default fit, k={k}": partial(kmeans.default_fit, name, dtype, k),
            f"GMM, diag, k={k}": partial(gmm.same_start, name, dtype, "diag", k),
            "kNN score": partial(neighbors.contest, name, dtype, False),
            "LOF": partial(neighbors.contest, name, dtype, True),
            "svm fit, 2 classes": partial(svm.fit, 1, longer, dtype, 2),
            f"svm fit, {many} classes": partial(svm.fit, 1, longer, dtype, many),
            "svm predict": partial(svm.predict, 1, longer, dtype, 2),
            "silhouette": partial(silhouette.contest, name, dtype),
            "HDBSCAN": partial(embeddings.hdbscan_contest, name, slice(None)),
        }
        for classes in (2, many):
            data = (f"factors {n}x{max(d, 4)}", dtype, classes)
            contests[f"logistic regression, {classes} classes"] = partial(linear.logistic, data, SOLVERS)
        if k * d < n:  # else the covariances are singular
            contests[f"GMM, full, k={k}"] = partial(gmm.same_start, name, dtype, "full", k)
        if d == 16:
            contests["Autoencoder"] = partial(autoencoder, name, dtype)
        for method, set_up in contests.items():
            yield Case(f"small, {n}x{d} {dtype}, {method}", set_up, 1)
