"""k-means and the truncated SVD on TF-IDF, which neither side makes dense."""

from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Any

import numpy as np
import sklearn.cluster
import sklearn.decomposition
from benchmarks.cpu_data import QUERIES
from benchmarks.harness import Case, Contest
from pyarrow import parquet
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer

from gpudm.cluster import KMeans
from gpudm.preprocessing import TruncatedSVD

SEEDS = range(3)


@lru_cache(maxsize=2)
def tf_idf(name: str) -> Any:
    """'documents' are 20,000 of 150 words, by Zipf's law over 50,000. A third are of one of 40 topics."""
    if name == "queries":
        return TfidfVectorizer().fit_transform(
            parquet.read_table(QUERIES, columns=["text"])["text"].to_pylist()
        )
    rng, (n, length, d) = np.random.default_rng(0), (20_000, 150, 50_000)
    words = (d ** rng.random((n, length))).astype(np.int32) - 1
    topics = np.array([rng.permutation(d) for _ in range(40)], np.int32)
    words[:, ::3] = topics[rng.integers(40, size=(n, 1)), words[:, ::3]]
    rows = np.arange(n, dtype=np.int32).repeat(length)
    return TfidfTransformer().fit_transform(
        sparse.csr_array((np.ones(words.size), (rows, words.ravel())), (n, d))
    )


def kmeans(name: str, k: int) -> Contest:
    """Starts are random, so mean inertias count as equal within 2%."""

    def inertia(estimator: Any) -> float:
        return float(np.mean([estimator(k, random_state=seed).fit(rows).inertia_ for seed in SEEDS]))

    rows, peers = tf_idf(name), {"scikit-learn": partial(inertia, sklearn.cluster.KMeans)}
    return Contest(partial(inertia, KMeans), peers, lambda a, b: abs(a / b - 1) < 0.02, per=len(SEEDS))


def svd(name: str, k: int) -> Contest:
    """scikit-learn's default is randomised, and misses the smaller singular values."""

    def lengths(estimator: Any, **options: Any) -> np.ndarray:
        return np.sort(np.linalg.norm(estimator(n_components=k, **options).fit_transform(rows), axis=0))

    rows = tf_idf(name)
    peers = {
        f"scikit-learn {algorithm}": partial(lengths, sklearn.decomposition.TruncatedSVD, algorithm=algorithm)
        for algorithm in ("arpack", "randomized")
    }
    return Contest(partial(lengths, TruncatedSVD), peers, partial(np.allclose, rtol=1e-6))


def cases() -> Iterator[Case]:
    for name, k in [("documents", 20), ("queries", 150)][: 1 + QUERIES.is_file()]:
        yield Case(f"sparse k-means, {name}, k={k}", partial(kmeans, name, k), 2)
        yield Case(f"sparse SVD, {name}, 100 components", partial(svd, name, 100), 2)
