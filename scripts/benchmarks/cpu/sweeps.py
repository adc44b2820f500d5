"""A sweep of k-means over k = 2..20 with the exact silhouette, as whole processes.

The two start from other centres, so they agree if their mean silhouettes are within 0.02.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from benchmarks.cpu_data import available, table
from benchmarks.harness import Case, Contest

CONFIG = """
task: cluster
data: {path: rows.npy}
models:
  - kmeans: {n_clusters: {sweep: {from: 2, to: 20}}}
metrics: [silhouette]
device: cpu
"""
PEER = """
import sys
import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score
from sklearn.preprocessing import scale

rows = scale(np.load(sys.argv[1]))
for k in range(2, 21):
    print(silhouette_score(rows, KMeans(k, random_state=0).fit_predict(rows)))
"""


def python(*arguments: str | Path) -> str:
    return subprocess.run([sys.executable, *arguments], check=True, capture_output=True, text=True).stdout


def contest(name: str, n_rows: int) -> Contest:
    folder = tempfile.TemporaryDirectory()  # it lasts as long as the functions below
    np.save(Path(folder.name, "rows.npy"), table(name)[:n_rows])
    Path(folder.name, "sweep.yaml").write_text(CONFIG)

    def ours() -> list[float]:
        with tempfile.TemporaryDirectory() as out:
            python("-m", "gpudm", "run", Path(folder.name, "sweep.yaml"), "--out", out)
            trials = json.loads(Path(out, "metrics.json").read_text())["trials"]
        return [trial["metrics"]["silhouette"] for trial in trials]

    def peer() -> list[float]:
        return list(map(float, python("-c", PEER, Path(folder.name, "rows.npy")).split()))

    return Contest(ours, {"scikit-learn": peer}, lambda a, b: abs(np.mean(a) - np.mean(b)) < 0.02)


def cases() -> Iterator[Case]:
    # The peer takes about five minutes on 50,000 rows.
    for name, n_rows, target in (("cover", 50_000, 50), ("blobs 10000x16", 10_000, None)):
        if available(name):
            yield Case(f"k-means sweep, {name}, {n_rows:,} rows", partial(contest, name, n_rows), target)
