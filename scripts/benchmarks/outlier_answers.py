"""How well detectors rank known outliers, table by table. Start it as scripts/benchmark --outliers FOLDER."""

import argparse
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from benchmarks.cpu_data import optional
from sklearn import ensemble
from sklearn.metrics import average_precision_score, roc_auc_score

import gpudm.outlier  # noqa: F401  (registers the detectors)
from gpudm.core.nested import build
from gpudm.preprocessing import StandardScaler

SEEDS = range(3)
Scorer = Callable[[np.ndarray, int], np.ndarray]


def ours(name: str, table: np.ndarray, seed: int) -> np.ndarray:
    """As in a run with the default steps."""
    model = build(name, "outliers", seed)
    return model.fit(
        table if model.wants_categories() else StandardScaler().fit_transform(table)
    ).decision_scores_


def peers() -> dict[str, Scorer]:
    def forest(table: np.ndarray, seed: int) -> np.ndarray:
        return -ensemble.IsolationForest(random_state=seed).fit(table).score_samples(table)

    found: dict[str, Scorer] = {"scikit-learn's isolation forest": forest}
    if pyod := optional("pyod.models.ecod"):
        found["PyOD's ECOD"] = lambda table, _: pyod.ECOD().fit(table).decision_scores_
    return found


def measured(scorer: Scorer, table: np.ndarray, truth: np.ndarray) -> np.ndarray:
    scores = [scorer(table, seed) for seed in SEEDS]
    return np.mean(
        [[roc_auc_score(truth, one), average_precision_score(truth, one)] for one in scores], axis=0
    )


def show(name: str, figures: np.ndarray, digits: int) -> None:
    cells = (f"{area:.{digits}f}, {precision:.{digits}f}" for area, precision in figures)
    print(f"| {name} |", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of .npz files with X, and y = 1 for an outlier")
    parser.add_argument("names", nargs="*", default=["sample_distance"], help="gpudm's detectors")
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    if not (paths := sorted(options.folder.glob("*.npz"))):
        parser.error(f"{options.folder} holds no .npz file")
    warnings.simplefilter("ignore")
    scorers = {f"`{name}`": partial(ours, name) for name in options.names} | (
        {} if options.no_peers else peers()
    )
    print("| ROC-AUC, average precision |", " | ".join(scorers), "|\n" + "|---" * (1 + len(scorers)) + "|")
    results = []
    for path in paths:
        arrays = np.load(path)
        table, truth = arrays["X"].astype(np.float64), arrays["y"]
        results.append(np.array([measured(scorer, table, truth) for scorer in scorers.values()]))
        show(path.stem, results[-1], 2)
    show("Mean", np.mean(results, axis=0), 3)


if __name__ == "__main__":
    main()
