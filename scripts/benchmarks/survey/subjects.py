"""How to call anything in `gpudm list` on a sample, from Python and from a config."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
from benchmarks.survey.shapes import Sample, Shape

from gpudm.association import Apriori
from gpudm.cluster import GaussianMixture, KMeans
from gpudm.experiment.config.catalogue import METHODS, METRICS, entries
from gpudm.preprocessing import integrate

ENTRIES = {entry["name"]: entry for entry in entries()}
# Their time or memory grows with the square of the rows, or they are another library's slow fits.
_ON_FEWER_ROWS = {
    *("chameleon", "clarans", "collective", "cure", "diana", "isodepth", "kmedoids", "loci", "optics"),
    *("pam", "rock", "stability", "svm", "adaboost", "bagging", "gradient_boosting"),
}
_TWO = {"columns": [0, 1]}
_NEEDED: dict[str, dict[str, Any]] = {
    "cluster_denoise": {"clusterer": {"kmeans": {"n_clusters": 20}}},
    "concept_hierarchy": {"mapping": {"low": [None, 0], "high": [0, None]}, "columns": [0, 1]},
    "contextual": {"context": 0},
    "discretize": {"strategy": "quantile"},
    "gmm": {"n_components": 8, "max_iter": 10, "tol": 0},
    "grubbs": {"columns": 0},
    "mlp": {"max_iter": 10, "batch_size": 200},
    "pca": {"n_components": 2},
    "pca_outlier": {"n_components": 1},
    "regression_reduction": {"target": 0},
    "regression_smoothing": {"target": 0},
    "rock": {"metric": "gower", "theta": 0.93},
    "stacking": {"estimators": ["gaussian_nb", "cart"]},
    "svd": {"n_components": 1},
    "voting": {"estimators": ["gaussian_nb", "cart"]},
} | dict.fromkeys(("fdc", "hull_depth", "isodepth", "recency"), _TWO)
_BASKETS = {"min_support": 0.01, "max_len": 3}
_WITH_GAPS = ("cluster_impute", "drop_missing", "impute")


def _k_parameter(name: str) -> str | None:
    wanted = ["n_clusters", "n_neighbors"] + ["n_components"] * (name in ("gmm", "mixture"))
    return next((key for key in wanted if key in ENTRIES[name]["parameters"]), None)


def _k_counts_classes(name: str) -> bool:
    entry = ENTRIES[name]
    on_classes = entry["tasks"] == ["classify"] or (name in METRICS and entry["tasks"] == ["cluster"])
    return on_classes and not entry["adopted_from"] and not _k_parameter(name)


def sample_for(name: str, shape: Shape) -> Sample | None:
    """None where the shape would change nothing for this entry."""
    reads_no_table = name in METRICS and not {"features", "fitted_on"} & set(METRICS[name].inputs)
    if reads_no_table and shape != Shape(times=shape.times, k=shape.k):
        return None
    if shape.k and not (_k_parameter(name) or _k_counts_classes(name)):
        return None
    rows = 200_000 if reads_no_table else 3000 if name in _ON_FEWER_ROWS else 20_000
    return Sample(shape, rows, shape.k if shape.k and _k_counts_classes(name) else 4)


def parameters(name: str, sample: Sample) -> dict[str, Any]:
    entry = ENTRIES[name]
    if name in METRICS:
        is_averaged = name in ("f1", "fbeta", "precision", "recall")
        return {"n_bootstrap": 10} if name == "stability" else {"average": "macro"} if is_averaged else {}
    chosen = (_BASKETS if entry["tasks"] == ["rules"] else {}) | _NEEDED.get(name, {})
    if "random_state" in entry["parameters"]:
        chosen["random_state"] = 0
    if key := _k_parameter(name):
        chosen[key] = sample.shape.k or (8 if key == "n_clusters" else entry["parameters"][key]["default"])
        chosen |= {} if sample.shape.k else _NEEDED.get(name, {})
    if name in ("dbscan", "birch"):  # a radius that suits the width
        chosen["eps" if name == "dbscan" else "threshold"] = (
            0.05 * sample.shape.columns**0.5 * (1 if sample.shape.columns == 2 else 6)
        )
    return chosen


def table_for(name: str, sample: Sample) -> Any:
    tasks = ENTRIES[name]["tasks"]
    if name in _WITH_GAPS:
        is_gap = np.random.default_rng(0).random(sample.values.shape) < 0.2 / sample.shape.columns
        return sample.laid_out(np.where(is_gap, np.nan, sample.values))
    if name in ("naive_bayes", "id3"):
        return sample.laid_out(np.clip(sample.values + 3, 0, 6).round())
    if name == "sting":
        return sample.laid_out(sample.values[:, :2].copy())
    if tasks == ["rules"]:
        return sample.laid_out(sample.values > (0.7 if sample.shape.columns < 100 else 1.8))
    if tasks == ["describe"] or name == "one_hot":
        kinds = pd.Categorical.from_codes(sample.group, list("abcdefghijkl"))
        return pd.DataFrame(sample.values).add_prefix("x").assign(kind=kinds)
    return sample.X


def answer_of(estimator: Any, task: str, table: Any, sample: Sample) -> Any:
    """The same for gpudm's estimators and for their peers."""
    if task == "classify":
        return estimator.fit(table[: sample.n_rows * 2 // 3], sample.truth[: sample.n_rows * 2 // 3]).predict(
            table[sample.n_rows * 2 // 3 :]
        )
    if task == "cluster":
        return estimator.fit_predict(table)
    if task == "prepare":
        return estimator.fit_transform(table, sample.truth)
    if task == "outliers":
        labels = [sample.is_rare] if getattr(estimator, "needs_labels", False) else []
        return estimator.fit(table, *labels).decision_scores_
    return estimator.fit(table).itemsets_


def metric_inputs(name: str, sample: Sample) -> list[Any]:
    def mixture() -> Any:
        return GaussianMixture(4, max_iter=2, random_state=0).fit(sample.X)

    def model() -> Any:
        if name == "stability":
            return KMeans(sample.n_classes, random_state=0)
        return Apriori(**_BASKETS).fit(table_for(name, sample))

    makers: dict[str, Callable[[], Any]] = {
        "truth": lambda: sample.truth,
        "is_positive": lambda: sample.is_rare,
        "scores": lambda: sample.values[:, 0].astype(np.float64),
        "probabilities": lambda: 0.5 + np.tanh(sample.values[:, 0]) / 2,
        "model.aic": lambda: mixture().aic,
        "model.bic": lambda: mixture().bic,
        "model": model,
    }
    makers |= dict.fromkeys(("predictions", "labels"), lambda: sample.guesses)
    makers |= dict.fromkeys(("features", "fitted_on"), lambda: sample.X)
    return [makers[key]() for key in METRICS[name].inputs]


def python_call(name: str, sample: Sample) -> Callable[[], Any]:
    given = parameters(name, sample)
    if name in METRICS:
        return partial(METRICS[name].function, *metric_inputs(name, sample), **given)
    method, table = METHODS[name], table_for(name, sample)
    if name == "integrate":
        frame = pd.DataFrame(sample.values).add_prefix("x").assign(key=np.arange(sample.n_rows))
        return partial(integrate, [frame, frame[["key"]].assign(y=sample.truth)[::-1]], "key")
    if method.task == "describe":
        package, _, function = ENTRIES[name]["python"].rpartition(".")
        return partial(getattr(import_module(package), function), table, **given)
    return lambda: answer_of(method.estimator(**given), method.task, table, sample)


def config_and_table(name: str, sample: Sample) -> tuple[dict[str, Any], pd.DataFrame]:
    """A run in which this entry is the only costly part. Its data is to be saved as `table.parquet`."""
    entry, given = ENTRIES[name], parameters(name, sample)
    item = {name: {key: value for key, value in given.items() if key in entry["parameters"]}}
    task, frame = entry["tasks"][0], pd.DataFrame(table_for(name, sample)).rename(columns=str)
    config: dict[str, Any] = {"data": {"path": "table.parquet"}, "device": "cpu", "models": [item]}
    if entry["kind"] == "metric":
        quick = {"classify": "gaussian_nb", "cluster": "kmeans", "outliers": "zscore", "rules": "apriori"}
        config |= {"models": ["gmm" if name in ("aic", "bic") else quick[task]], "metrics": [item]}
    elif entry["kind"] == "step":
        task = "classify"
        if name == "integrate":
            item = {name: {"sources": ["table.parquet"]}}
        config |= {"prepare": [item], "models": ["gaussian_nb"]}
    elif task == "cluster":
        config["metrics"] = ["nmi"]
    if task not in ("rules", "describe"):
        frame["y"] = sample.is_rare if task == "outliers" else sample.truth
        config["data"]["target"] = "y"
    return config | {"task": task} | ({"validate": "holdout"} if task == "classify" else {}), frame
