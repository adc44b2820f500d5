"""The drafted classifier beside XGBoost, on the same folds. Start it as scripts/benchmark --classifiers."""

import argparse
import warnings
from pathlib import Path
from typing import Any

import numpy as np

import gpudm
from gpudm.cli.draft import draft_config
from gpudm.experiment.config.yaml_text import read_yaml

METRICS = ("roc_auc", "f1", "accuracy")
# Its defaults, and the smaller steps and trees of an expert's script. The better one counts.
XGBOOST = ["xgboost", {"xgboost": {"n_estimators": 300, "learning_rate": 0.05, "max_depth": 4}}]


def best_figures(config: dict[str, Any], seeds: int) -> str:
    """The mean over seeds of each one's best trial."""
    results = (gpudm.run(config | {"seed": seed}) for seed in range(seeds))
    best = [next(one for one in result["trials"] if one["id"] == result["best"]) for result in results]
    return ", ".join(f"{np.mean([one['metrics'][name] for one in best]):.3f}" for name in METRICS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", metavar="FILE:TARGET", help="a target's name, or its position")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print("| ROC-AUC, F1, accuracy | Threshold | The draft | XGBoost |\n|---|---|---|---|")
    for path, _, target in (table.rpartition(":") for table in options.tables):
        text = draft_config(path, "classify", target=int(target) if target.isdecimal() else target)
        config = read_yaml(text, "The draft").values
        figures = (best_figures(one, options.seeds) for one in (config, config | {"models": XGBOOST}))
        cells = (Path(path).name.partition(".")[0], config.get("threshold", "None"), *figures)
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
