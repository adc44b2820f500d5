"""`gpudm run` with a trivial fit on a CSV of a million rows, as a whole process.

The peer only reads the file and writes it back. They agree if both wrote the same cells.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
from benchmarks.harness import Case, Contest
from pyarrow import csv

ROWS, WIDTH = 1_000_000, 20
TABLE_BYTES = 8 * ROWS * (WIDTH + 1)
PEER = "from pyarrow import csv; csv.write_csv(csv.read_csv('table.csv'), 'back.csv')"
JOBS = {
    "clusters": "task: cluster, models: [{kmeans: {n_clusters: 2, max_iter: 1}}], metrics: [sse]",
    "outliers": "task: outliers, models: [zscore]",
    "predictions": "task: classify, models: [logistic_regression]",
}


def contest(answers: str) -> Contest:
    folder, rng = tempfile.TemporaryDirectory(), np.random.default_rng(0)

    def path(*parts: str) -> Path:  # the folder lasts as long as this function
        return Path(folder.name, *parts)

    columns = {f"x{at}": rng.normal(100, 30, ROWS).round(4) for at in range(WIDTH)}
    columns["label"] = (columns["x0"] + columns["x1"] + rng.normal(0, 40, ROWS) > 260).astype(int)
    csv.write_csv(pa.table(columns), path("table.csv"))
    path("job.yaml").write_text(f"{{{JOBS[answers]}, data: {{path: table.csv, target: label}}, device: cpu}}")

    def start() -> psutil.Popen:
        shutil.rmtree(path("results"), ignore_errors=True)
        command = [sys.executable, "-m", "gpudm", "run", "job.yaml"]
        return psutil.Popen(command, cwd=path(), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def ours() -> Path:
        assert start().wait() == 0
        return path("results", "job", "tables", f"{answers}.csv")

    def peer() -> Path:
        subprocess.run([sys.executable, "-c", PEER], cwd=path(), check=True)
        return path("back.csv")

    def agree(written: Path, back: Path) -> bool:
        theirs = csv.read_csv(back)
        return csv.read_csv(written).sort_by("row").select(theirs.column_names).equals(theirs)

    def peak_bytes() -> int:
        """Resident, so with the libraries' own pages."""
        child, peak = start(), 0
        with suppress(psutil.NoSuchProcess):
            while child.poll() is None:
                peak = max(peak, child.memory_info().rss)
                time.sleep(0.002)
        return peak

    return Contest(ours, {"pyarrow": peer}, agree, peak_bytes=peak_bytes)


def cases() -> Iterator[Case]:
    for answers in JOBS:
        name = f"whole run, 1M rows of CSV, {answers}"
        yield Case(name, partial(contest, answers), 1 / 2, target_bytes=3 * TABLE_BYTES + 300_000_000)
