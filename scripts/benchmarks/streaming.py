"""Peak memory and time per row of a streamed run, beside the same run on part of the rows in memory.

On Linux: PYTHONPATH=scripts python -m benchmarks.streaming kmeans logistic_regression
It is too long for scripts/benchmark, which repeats each case. The file stays in --folder if that is given.
"""

import argparse
import json
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

import numpy as np
import psutil

import gpudm

JOBS = {
    "kmeans": {
        "task": "cluster",
        "models": [{"kmeans": {"n_clusters": 8, "max_iter": 20, "tol": 0}}],
        "metrics": ["sse", "davies_bouldin", {"silhouette": {"sample_size": 20_000, "random_state": 0}}],
    },
    "logistic_regression": {
        "task": "classify",
        "models": ["logistic_regression"],
        "validate": {"n_splits": 2},
    },
}
_ROWS_AT_ONCE = 1 << 16


def table_file(folder: Path, n_rows: int, n_columns: int) -> Path:
    """Overlapping float32 groups, then a column of two classes. A shorter file is a longer one's start."""
    path, generator = folder / f"{n_rows}x{n_columns}.npy", np.random.default_rng(0)
    if not path.exists():
        centres = (generator.normal(size=(20, n_columns + 1)) * 0.3).astype(np.float32)
        with path.open("wb") as file:
            header = {"descr": "<f4", "fortran_order": False, "shape": (n_rows, n_columns + 1)}
            np.lib.format.write_array_header_1_0(file, header)
            for start in range(0, n_rows, _ROWS_AT_ONCE):
                part = generator.random((_ROWS_AT_ONCE, n_columns + 1), np.float32) * 4
                part += centres[generator.integers(len(centres), size=len(part))]
                part[:, -1] = part[:, :8].sum(axis=1) + generator.logistic(size=len(part)) > 16
                file.write(part[: n_rows - start].data)
    return path


def run(name: str, path: Path, n_columns: int, limit: str) -> dict[str, Any]:
    peak, is_done = 0, threading.Event()

    def watch() -> None:
        nonlocal peak
        while not is_done.wait(0.01):
            memory = psutil.Process().memory_info()
            peak = max(peak, memory.rss - memory.shared)

    threading.Thread(target=watch, daemon=True).start()
    config = JOBS[name] | {"data": {"path": str(path), "target": n_columns}, "memory_limit": limit}
    with tempfile.TemporaryDirectory(dir=path.parent) as out:
        start = time.perf_counter()
        result = gpudm.run(config | {"device": "cpu"}, out)
        seconds = time.perf_counter() - start
    is_done.set()
    (trial,), n_rows = result["trials"], result["data"]["rows"]
    return {
        "case": name,
        "rows": n_rows,
        "is_streamed": any("is streamed" in note for note in result["data"]["notes"]),
        "peak_anonymous_mb": round(peak / 1e6),
        "fit_ns_per_row": round(1e9 * trial["fit_seconds"] / n_rows),
        "run_ns_per_row": round(1e9 * seconds / n_rows),
        "first_metric": next(iter(trial["metrics"].items())),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", choices=JOBS)
    parser.add_argument("--gigabytes", type=float, default=6)
    parser.add_argument("--columns", type=int, default=128)
    parser.add_argument("--limit", default="1GB")
    parser.add_argument("--folder", type=Path)
    given = parser.parse_args()
    n_rows = int(given.gigabytes * 1e9 / (4 * (given.columns + 1)))
    with tempfile.TemporaryDirectory(dir=given.folder) as temporary:
        large, part, small = (
            table_file(given.folder or Path(temporary), count, given.columns)
            for count in (n_rows, n_rows // 4, 50_000)
        )
        # Streamed runs come first, so that no memory is left over from the others.
        for name in given.cases:
            run(name, small, given.columns, "100MB")  # compiles
            print(json.dumps(run(name, large, given.columns, given.limit)), flush=True)
        for name in given.cases:
            print(json.dumps(run(name, part, given.columns, "1TB")), flush=True)


if __name__ == "__main__":
    main()
