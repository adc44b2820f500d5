"""The exact silhouette of a k-means labelling, on up to 40,000 rows so that the peer finishes."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from benchmarks.cpu_data import available, table
from benchmarks.harness import Case, Contest
from sklearn.metrics import silhouette_score

from gpudm import run, use_precision
from gpudm.cluster import KMeans
from gpudm.metrics import silhouette

ROWS = 40_000


def contest(name: str, dtype: str, metric: Any = "euclidean") -> Contest:
    rows = table(name, dtype)[:ROWS]
    labels = KMeans(8, random_state=0).fit(rows).labels_
    peers = {"scikit-learn": partial(silhouette_score, rows, labels, metric=metric)}
    return Contest(
        partial(silhouette, rows, labels, metric=metric),
        peers,
        lambda ours, theirs: abs(ours - theirs) < 1e-4,
    )


def beside_float64(name: str) -> Contest:
    """Float64 is how a CSV is read."""
    ours = contest(name, "float64").ours
    peers = {"precision: float64": use_precision("float64")(ours)}
    return Contest(ours, peers, lambda quick, exact: abs(quick - exact) < 1e-5)


def through_a_run(name: str) -> Contest:
    """With the reading of the CSV and the k-means fit, which take as long under either precision."""
    folder, rows = tempfile.TemporaryDirectory(), table(name, "float64")  # removed with the contest
    header = ",".join(f"x{at}" for at in range(rows.shape[1]))
    np.savetxt(Path(folder.name, "table.csv"), rows, "%.9g", ",", header=header, comments="")

    def score(precision: str) -> float:
        job = {"task": "cluster", "data": Path(folder.name, "table.csv"), "models": ["kmeans"]}
        (trial,) = run(job | {"metrics": ["silhouette"], "device": "cpu", "precision": precision})["trials"]
        return float(trial["metrics"]["silhouette"])

    peers = {"precision: float64": partial(score, "float64")}
    return Contest(partial(score, "auto"), peers, lambda quick, exact: abs(quick - exact) < 1e-5)


def cases() -> Iterator[Case]:
    targets = {"cover": 50, "http": 50, "campaign": 15}
    workloads = [
        (name, dtype, target) for name, target in targets.items() for dtype in ("float32", "float64")
    ]
    workloads += [
        ("blobs 2000x16", "float64", 50),
        ("blobs 10000x16", "float64", 50),
        ("blobs 20000x256", "float32", 15),
        ("blobs 20000x384", "float32", 8),
        ("blobs 20000x384", "float64", 8),
    ]
    for name, dtype, target in workloads:
        if available(name):
            yield Case(f"silhouette, {name} {dtype}", partial(contest, name, dtype), target)
    yield Case(
        "silhouette, blobs 20000x384, cosine", partial(contest, "blobs 20000x384", "float32", "cosine"), 8
    )
    yield Case(
        "silhouette, blobs 20000x48 float64, by precision", partial(beside_float64, "blobs 20000x48"), 1.6
    )
    yield Case(
        "silhouette, a run on 100000x48 from CSV, by precision",
        partial(through_a_run, "blobs 100000x48"),
        1.6,
    )
