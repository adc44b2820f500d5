"""Trees, forests and naive Bayes: fit and predict, at equal accuracy on held-out rows."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from benchmarks.cpu_data import DATA, optional, table
from benchmarks.harness import Case, Contest
from scipy.io import arff
from sklearn import ensemble, naive_bayes, tree

from gpudm.backend.threads import thread_count
from gpudm.classify.bayes.naive_bayes import CategoricalNB, GaussianNB
from gpudm.classify.trees.decision_tree import DecisionTreeClassifier
from gpudm.classify.trees.random_forest import RandomForestClassifier
from gpudm.core.columns import Column


def _adult(form: str) -> tuple[np.ndarray, np.ndarray, list[Column] | None]:
    """Text as one-hot columns, or as codes. With 'categories', gpudm is also told which columns are codes."""
    path = DATA / "classes" / "adult-train.csv.gz"
    frame = pd.read_csv(path, header=None, skipinitialspace=True).rename(columns=str)
    labels = frame.pop("14").str.startswith(">").to_numpy(int)
    if form == "one-hot":
        return pd.get_dummies(frame).to_numpy(float), labels, None
    columns = [Column(name) for name in frame]
    for name in frame.select_dtypes(exclude="number"):
        frame[name], levels = pd.factorize(frame[name], sort=True)
        columns[int(name)] = Column(name, "nominal", tuple(levels))
    return frame.to_numpy(float), labels, columns if form == "categories" else None


@cache
def split(name: str, dtype: str) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, Any]:
    """Training rows and labels, a random third to test on, and the columns."""
    columns, rng = None, np.random.default_rng(1)
    if name == "letter":
        frame = pd.DataFrame(arff.loadarff(DATA / "classes" / "letter.arff")[0])
        labels, rows = pd.factorize(frame.pop("class"))[0], frame.to_numpy()
    elif name == "cover":
        arrays = np.load(DATA / "outliers" / "cover.npz")
        rows, labels = arrays["X"], arrays["y"].astype(int)
    elif name.startswith("adult"):
        rows, labels, columns = _adult(name.split()[1])
    else:
        rows = table(name, dtype)
        scores = np.sin(rows @ rng.normal(size=(rows.shape[1], 3)) / np.sqrt(rows.shape[1]))
        labels = np.argmax(scores + 0.2 * rng.normal(size=scores.shape), axis=1)
    test, rows = rng.random(len(rows)) < 1 / 3, np.ascontiguousarray(rows, dtype)
    return rows[~test], labels[~test], rows[test], labels[test], columns


def models(method: str, n_rows: int) -> dict[str, Any]:
    """intelex has only the forest. scikit-learn's is several times slower, so it runs on small tables."""
    if method == "cart":
        return {"ours": DecisionTreeClassifier(), "scikit-learn": tree.DecisionTreeClassifier(random_state=0)}
    if method == "gaussian_nb":
        return {"ours": GaussianNB(), "scikit-learn": naive_bayes.GaussianNB(var_smoothing=1e-15)}
    if method == "naive_bayes":
        return {"ours": CategoricalNB(), "scikit-learn": naive_bayes.CategoricalNB()}
    found = {"intelex": optional("sklearnex.ensemble")}
    if not found["intelex"] or n_rows < 15000:
        found["scikit-learn"] = ensemble
    return {"ours": RandomForestClassifier(random_state=0)} | {
        name: module.RandomForestClassifier(random_state=0, n_jobs=thread_count())
        for name, module in found.items()
        if module
    }


def contest(step: str, method: str, *data: str) -> Contest:
    rows, labels, test, truth, columns = split(*data)
    entrants = models(method, len(rows))
    if columns:
        entrants["ours"] = entrants["ours"].with_columns(columns)
    if method == "naive_bayes":  # scikit-learn refuses a code beyond those of training, and prefers integers
        rows, test = np.abs(rows).astype(int), np.minimum(np.abs(test), np.abs(rows).max(axis=0)).astype(int)

    def as_accurate(ours: Any, theirs: Any) -> bool:
        """Within two standard errors of the peer's accuracy, or better."""
        mine, peers = (np.mean((a.predict(test) if step == "fit" else a) == truth) for a in (ours, theirs))
        return bool(mine >= peers - 2 * np.sqrt(peers * (1 - peers) / len(truth)))

    runs = {name: partial(model.fit, rows, labels) for name, model in entrants.items()}
    if step == "predict":
        runs = {name: partial(fit().predict, test) for name, fit in runs.items()}
    return Contest(runs.pop("ours"), runs, as_accurate)


def cases() -> Iterator[Case]:
    real = [("letter", "float32"), ("cover", "float32")] if (DATA / "classes").is_dir() else []
    adult = [(f"adult {form}", "float32") for form in ("codes", "categories", "one-hot") if real]
    made = [("blobs 3000x16", "float64"), ("noise 60000x20", "float64")]
    workloads = {
        "cart": real + adult + made,
        "random_forest": real + adult + made,
        "gaussian_nb": [*real, *made, ("blobs 30000x256", "float32")],
        "naive_bayes": [(name, "int64") for name, _ in real],
    }
    for method, tables in workloads.items():
        for name, dtype in tables:
            for step in ("fit", "predict"):
                yield Case(f"{method} {step}, {name} {dtype}", partial(contest, step, method, name, dtype), 2)
