"""Write a small run of every method in the current format, and its answers for some new rows."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import gpudm
from gpudm.experiment.apply.answering import apply
from gpudm.experiment.config.catalogue import METHODS, config_parameters, methods_for
from gpudm.experiment.store.models import FORMAT, model_path
from gpudm.experiment.tasks import TASKS

SMALL = {
    "n_clusters": 3,
    "n_components": 2,
    "n_estimators": 3,
    "hidden_neuron_list": [4, 2],
    "hidden_layer_sizes": [4],
    "hidden_size": 4,
    "channels": [2],
    "estimators": ["gaussian_nb", "cart"],
    "context": "region",
}
SPECIAL = {
    "grubbs": {"columns": "spend"},
    "rock": {"metric": "gower", "theta": 0.8},
    "dbscan": {"eps": 1.5},
} | {name: {"columns": ["age", "spend"]} for name in ("hull_depth", "isodepth", "fdc")}
EVERY_STEP = [
    {"select": {"where": "visits < 7"}},
    {"concept_hierarchy": {"mapping": {"Europe": ["EU", "Zürich"]}}},
    {"cluster_impute": {"n_clusters": 2}},
    "drop_missing",
    "impute",
    "tree_selection",
    {"bin_smoothing": {"columns": "age"}},
    {"discretize": {"columns": "visits"}},
    "one_hot",
    {"regression_smoothing": {"target": "age"}},
    "variance_threshold",
    {"recency": {"columns": ["age"]}},
    "power_transform",
    "robust_scale",
    "min_max",
    "normalize",
    "standardize",
    {"cluster_denoise": {"clusterer": {"dbscan": {"eps": 2}}}},
    {"regression_reduction": {"target": "age"}},
    {"pca": {"n_components": 2}},
    "svd",
    {"umap": {"n_epochs": 10}},
    {"cluster_reduction": {"n_clusters": 30}},
    "compress",
]


def shoppers(n, seed):
    rng = np.random.default_rng(seed)
    kind = rng.integers(3, size=n)
    return pd.DataFrame(
        {
            "shopper": [f"{row:03}" for row in range(n)],
            "age": np.where(np.arange(n) % 20 == 3, np.nan, rng.normal(30 + 10 * kind, 5).round(1)),
            "spend": rng.lognormal(3 + kind, 0.5).round(2),
            "visits": rng.poisson(3, n),
            "region": rng.choice(["EU", "NA", "Zürich"], n),
            "kind": np.array(["casual", "loyal", "trade"])[kind],
        }
    )


def models_for(task):
    return [
        {
            name: {key: value for key, value in SMALL.items() if key in config_parameters(method)}
            | SPECIAL.get(name, {})
        }
        for name, method in methods_for(task).items()
    ]


def write(folder):
    shoppers(90, 0).to_csv(folder / "training.csv", index=False)
    shoppers(8, 1).to_csv(folder / "new.csv", index=False)
    data = {"path": str(folder / "training.csv"), "id": "shopper", "target": "kind"}
    configs = {
        "cluster": {"models": models_for("cluster")},
        "outliers": {"models": models_for("outliers"), "data": data | {"positive": "trade"}},
        "classify": {"models": models_for("classify")},
        "steps": {
            "task": "classify",
            "prepare": EVERY_STEP,
            "models": ["logistic_regression"],
            "validate": "holdout",
        },
        "rules": {
            "models": ["apriori"],
            "data": {"path": data["path"], "layout": "table", "drop": ["shopper", "age", "spend"]},
        },
        "describe": {},
    }
    for name, keys in configs.items():
        config = {"task": name, "data": data, "device": "cpu"} | keys
        for trial in gpudm.run(config, out=folder / name)["trials"]:
            assert trial["status"] == "ok", trial["error"]
            model = METHODS[trial["model"]]
            is_saved = model_path(folder / name, trial["id"]).exists()
            if is_saved and not TASKS[model.task].why_not_applicable(model.estimator(**trial["params"])):
                apply(
                    folder / name,
                    folder / "new.csv",
                    folder / "answers" / name / f"{trial['id']}.csv",
                    trial["id"],
                )
        (folder / name / "report.html").unlink()  # the tests write it again
    for path in (*folder.rglob("*.yaml"), *folder.rglob("*.json")):
        path.write_bytes(path.read_bytes().replace(bytes(folder), b".."))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write(Path(scratch).resolve())
        shutil.make_archive(str(Path(__file__).with_name(f"format_{FORMAT}")), "xztar", scratch)
