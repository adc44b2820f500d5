"""The table of docs/methods/choosing-a-detector.md: each detector at its defaults on the reference data.

Run it from the repository's root, with GPUDM_DATA set.
"""

import argparse
import os
import time
import warnings
from pathlib import Path

import numpy as np
import yaml
from scipy.io import loadmat

from gpudm.core.nested import build
from gpudm.errors import GpudmWarning
from gpudm.metrics import roc_auc
from gpudm.preprocessing import StandardScaler

CONFIG = Path(__file__).parents[1] / "configs/all_detectors_breast_cancer.yaml"
FILES = ("cardio.mat", "mnist.mat", "shuttle.npz", "campaign.npz", "cover.npz", "http.npz")
TIMED = "cover.npz"
MOST_ROWS = 10_000


def sample_of(file: str) -> tuple[np.ndarray, np.ndarray]:
    """Standardised rows, and whether each is an outlier."""
    path = Path(os.environ["GPUDM_DATA"], "outliers", file)
    arrays = loadmat(path) if path.suffix == ".mat" else np.load(path)
    table, truth = arrays["X"].astype(np.float64), arrays["y"].ravel() == 1
    kept = np.sort(np.random.default_rng(0).permutation(len(table))[:MOST_ROWS])
    return StandardScaler().fit_transform(table[kept]), truth[kept]


def area(name: str, table: np.ndarray, truth: np.ndarray) -> float:
    return roc_auc(truth, build(name, "outliers", seed=0).fit(table).decision_scores_)


def seconds(name: str, table: np.ndarray) -> float:
    """Of a second fit, when kernels are loaded."""
    model = build(name, "outliers", seed=0).fit(table)
    start = time.perf_counter()
    model.fit(table)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"detectors; by default those of {CONFIG.name}")
    parser.add_argument("--only", choices=["auc", "time"], help="leave the other columns out")
    options = parser.parse_args()
    warnings.simplefilter("ignore", GpudmWarning)
    samples = {file: sample_of(file) for file in FILES}
    headings = [*(Path(file).stem for file in FILES), "Mean"] * (options.only != "time")
    headings += ["Time (ms)"] * (options.only != "auc")
    print("| Detector |", " | ".join(headings), "|\n" + "|---" * (1 + len(headings)) + "|")
    for name in options.names or yaml.safe_load(CONFIG.read_text(encoding="utf-8"))["models"]:
        cells = []
        if options.only != "time":
            areas = [area(name, *sample) for sample in samples.values()]
            cells += [f"{value:.2f}" for value in (*areas, np.mean(areas))]
        if options.only != "auc":
            cells.append(f"{float(f'{1e3 * seconds(name, samples[TIMED][0]):.2g}'):,g}")
        print(f"| `{name}` |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
