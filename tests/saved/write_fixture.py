"""Write a small run of every method in the current format, and its answers for some new rows."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd

import gpudm
from gpudm.experiment.apply import apply
from gpudm.experiment.apply_store import FORMAT
from gpudm.experiment.catalogue import config_parameters, methods_for

SMALL = {"n_clusters": 3, "n_components": 2, "hidden_neuron_list": [4, 2], "hidden_layer_sizes": [4]}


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


def write(folder):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    shoppers(90, 0).to_csv(folder / "training.csv", index=False)
    shoppers(8, 1).to_csv(folder / "new.csv", index=False)
    data = {"path": str(folder / "training.csv"), "id": "shopper"}
    for task in ("cluster", "outliers", "classify"):
        models = [
            {name: {key: value for key, value in SMALL.items() if key in config_parameters(method)}}
            for name, method in methods_for(task).items()
        ]
        keys = data | {"drop" if task == "outliers" else "target": "kind"}
        result = gpudm.run({"task": task, "data": keys, "models": models, "device": "cpu"}, out=folder / task)
        for trial in result["trials"]:
            apply(folder / task, folder / "new.csv", folder / "answers" / f"{trial['id']}.csv", trial["id"])
    for path in (*folder.rglob("*.yaml"), *folder.rglob("*.json")):
        path.write_bytes(path.read_bytes().replace(bytes(folder), b".."))


if __name__ == "__main__":
    write(Path(__file__).resolve().with_name(f"format_{FORMAT}"))
