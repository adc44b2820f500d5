"""Cluster validation measures, and descriptive statistics."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
import sklearn.cluster
import sklearn.metrics
from benchmarks import r_session
from benchmarks.cpu_data import available, optional, table
from benchmarks.harness import Case, Contest
from scipy.spatial.distance import cdist

from gpudm.cluster import KMeans
from gpudm.data import describe
from gpudm.metrics.agreement import fowlkes_mallows, mutual_information, rand
from gpudm.metrics.dunn_index import dunn
from gpudm.metrics.resampling import stability
from gpudm.metrics.separation import silhouette

_MOST_FOR_R = 3000


def is_close(ours: float, theirs: float) -> bool:
    return bool(np.allclose(ours, theirs, rtol=1e-4, atol=0))


def chunked_dunn(rows: np.ndarray, labels: np.ndarray) -> float:
    def extremes(chunk: np.ndarray, start: int) -> tuple[np.ndarray, np.ndarray]:
        together = labels[start : start + len(chunk), None] == labels
        return chunk.min(axis=1, where=~together, initial=np.inf), chunk.max(
            axis=1, where=together, initial=0
        )

    chunks = sklearn.metrics.pairwise_distances_chunked(rows, reduce_func=extremes, working_memory=64)
    gaps, diameters = np.hstack(list(chunks))
    return gaps.min() / diameters.max()


def dunn_contest(name: str, dtype: str, k: int) -> Contest:
    rows = table(name, dtype)[:20_000]
    labels = KMeans(k, random_state=0).fit(rows).labels_
    peers = {"scikit-learn in chunks": partial(chunked_dunn, rows, labels)}
    if (genie := optional("genieclust.cluster_validity")) and rows.shape[1] <= 16:
        peers["genieclust"] = partial(genie.generalised_dunn_index, rows.astype(np.float64), labels, 1, 1)
    if r_session.HAS_R and len(rows) <= _MOST_FOR_R:
        r_session.send("x", np.column_stack([labels + 1, rows]))
        call = "fpc::cluster.stats(dist(x[, -1]), x[, 1], silhouette = FALSE, sepindex = FALSE)$dunn"
        peers["R fpc"] = partial(r_session.evaluate, call)
    return Contest(partial(dunn, rows, labels), peers, is_close)


def stability_contest(name: str) -> Contest:
    """Both sides make draws of their own, so the means agree only roughly."""
    rows = table(name, "float64")
    r_session.send("x", rows)
    method = "clustermethod = fpc::kmeansCBI, krange = 8, runs = 1, count = FALSE, seed = 1"
    call = f"mean(suppressWarnings(fpc::clusterboot(x, B = 30, {method}))$bootmean)"
    return Contest(
        lambda: float(stability(rows, KMeans(8), n_bootstrap=30, random_state=0)),
        {"R fpc": partial(r_session.evaluate, call)},
        lambda ours, theirs: abs(ours - theirs[0]) < 0.1,
    )


def precomputed_contest() -> Contest:
    rows = table("blobs 5000x16", "float64")
    given = cdist(rows, rows), KMeans(8, random_state=0).fit(rows).labels_
    peers = {"scikit-learn": partial(sklearn.metrics.silhouette_score, *given, metric="precomputed")}
    return Contest(partial(silhouette, *given, metric="precomputed"), peers, is_close)


def agreement_contest() -> Contest:
    truth, other = np.random.default_rng(0).integers(20, size=(2, 1_000_000))
    pair, peer = (truth, np.minimum(truth, other)), sklearn.metrics
    theirs = peer.rand_score, peer.fowlkes_mallows_score, peer.mutual_info_score
    return Contest(
        lambda: [measure(*pair) for measure in (rand, fowlkes_mallows, mutual_information)],
        {"scikit-learn": lambda: [measure(*pair) for measure in theirs]},
        is_close,
    )


def describe_contest() -> Contest:
    frame = pd.DataFrame(table("blobs 1000000x8", "float64").round(3))

    def with_pandas() -> pd.DataFrame:
        return frame.describe().T.assign(modes=[frame[name].mode().tolist() for name in frame])

    def agree(ours: pd.DataFrame, theirs: pd.DataFrame) -> bool:
        shared = theirs.columns[:-1]
        return np.allclose(ours[shared], theirs[shared]) and list(ours["modes"]) == list(theirs["modes"])

    return Contest(partial(describe, frame), {"pandas": with_pandas}, agree)


def cases() -> Iterator[Case]:
    for name, dtype, k in [
        ("blobs 2000x16", "float64", 8),
        ("noise 20000x2", "float64", 100),
        ("cover", "float32", 8),
        ("noise 10000x128", "float32", 2),
    ]:
        if available(name):
            yield Case(f"validation: dunn, {name} {dtype}, k={k}", partial(dunn_contest, name, dtype, k), 2)
    for name in ("blobs 2000x16", "blobs 10000x16") if r_session.HAS_R else ():
        yield Case(f"validation: stability of k-means, {name}", partial(stability_contest, name), 2)
    yield Case("validation: silhouette, precomputed 5000x5000", precomputed_contest, 2)
    yield Case("validation: rand, fowlkes_mallows, mutual_information, 1M rows", agreement_contest, 2)
    yield Case("describe, blobs 1000000x8", describe_contest, 2)
