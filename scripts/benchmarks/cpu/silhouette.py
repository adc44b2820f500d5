"""The exact silhouette of a k-means labelling, on up to 40,000 rows so that the peer finishes."""

from collections.abc import Iterator
from functools import partial

from benchmarks.cpu_data import available, table
from benchmarks.harness import Case, Contest
from sklearn.metrics import silhouette_score

from gpudm.cluster import KMeans
from gpudm.metrics import silhouette

ROWS = 40_000


def contest(name: str, dtype: str) -> Contest:
    rows = table(name, dtype)[:ROWS]
    labels = KMeans(8, random_state=0).fit(rows).labels_
    peers = {"scikit-learn": partial(silhouette_score, rows, labels)}
    return Contest(partial(silhouette, rows, labels), peers, lambda ours, theirs: abs(ours - theirs) < 1e-4)


def cases() -> Iterator[Case]:
    targets = {"cover": 50, "http": 50, "campaign": 15}
    workloads = [
        (name, dtype, target) for name, target in targets.items() for dtype in ("float32", "float64")
    ]
    workloads += [
        ("blobs 2000x16", "float64", 50),
        ("blobs 10000x16", "float64", 50),
        ("blobs 20000x256", "float32", 15),
    ]
    for name, dtype, target in workloads:
        if available(name):
            yield Case(f"silhouette, {name} {dtype}", partial(contest, name, dtype), target)
