"""The kernel SVM: fit and predict, at the same tolerance and dual objective."""

from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from benchmarks.cpu_data import DATA, optional, table
from benchmarks.harness import Case, Contest
from sklearn import svm
from sklearn.datasets import load_svmlight_file
from sklearn.metrics.pairwise import rbf_kernel

from gpudm.classify.kernel_svm.svm import SVC
from gpudm.core.sharing import share_work

A9A = Path(DATA, "classes", "a9a.gz")
SWEEP = (0.5, 1, 2, 4, 8)


@cache
def split(name: str, dtype: str, classes: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Training rows, their labels, and test rows. Generated labels follow a noisy, curved rule."""
    if name == "a9a":
        (train, labels), (test, _) = (
            load_svmlight_file(path, n_features=123) for path in (A9A, A9A.with_name("a9a.t.gz"))
        )
        return train.toarray().astype(dtype), labels, test.toarray().astype(dtype)
    rows, rng = table(name, dtype), np.random.default_rng(1)
    scores = np.sin(rows @ rng.normal(size=(rows.shape[1], classes)) / np.sqrt(rows.shape[1]))
    labels = np.argmax(scores + 0.2 * rng.normal(size=scores.shape), axis=1)
    cut = 2 * len(rows) // 3
    return rows[:cut], labels[:cut], rows[cut:]


def builders(rows: np.ndarray) -> dict[str, Any]:
    """scikit-learn is some 15 times slower than intelex, so it runs on small tables or in its absence."""
    found = {"intelex": optional("sklearnex.svm")}
    if not found["intelex"] or len(rows) < 5000:
        found["scikit-learn"] = svm
    settings = {"cache_size": 4000, "break_ties": True}  # a tied vote goes to the larger margin, as ours does
    peers = {name: partial(module.SVC, **settings) for name, module in found.items() if module}
    return {name: partial(build, gamma=1 / rows.shape[1]) for name, build in ({"ours": SVC} | peers).items()}


def dual_objective(model: Any) -> float:
    """Summed over the pairs of classes."""
    vectors, coefficients = (np.asarray(a, np.float64) for a in (model.support_vectors_, model.dual_coef_))
    members = np.split(np.arange(len(vectors)), np.cumsum(model.n_support_)[:-1])
    total = np.abs(coefficients).sum()
    for first, second in zip(*np.triu_indices(len(members), 1), strict=True):
        beta = np.r_[coefficients[second - 1, members[first]], coefficients[first, members[second]]]
        points, beta = vectors[np.r_[members[first], members[second]]][beta != 0], beta[beta != 0]
        for part in np.array_split(np.arange(len(beta)), len(beta) // 1000 + 1):
            total -= beta[part] @ rbf_kernel(points[part], points, gamma=model.gamma) @ beta / 2
    return float(total)


def same_objective(ours: Any, theirs: Any) -> bool:
    return abs(dual_objective(ours) / dual_objective(theirs) - 1) < 1e-4


def fit(C: float, *data: Any) -> Contest:
    rows, labels, _ = split(*data)
    runs = {name: partial(build(C=C).fit, rows, labels) for name, build in builders(rows).items()}
    return Contest(runs.pop("ours"), runs, same_objective)


def predict(C: float, *data: Any) -> Contest:
    rows, labels, test = split(*data)
    runs = {
        name: partial(build(C=C).fit(rows, labels).predict, test) for name, build in builders(rows).items()
    }
    return Contest(runs.pop("ours"), runs, lambda ours, theirs: np.mean(ours == theirs) > 0.99)


def sweep(*data: Any) -> Contest:
    rows, labels, _ = split(*data)

    def fit_all(build: Any) -> Any:
        models = [build(C=C) for C in SWEEP]
        with share_work(model for model in models if isinstance(model, SVC)):
            return [model.fit(rows, labels) for model in models][-1]

    runs = {name: partial(fit_all, build) for name, build in builders(rows).items()}
    return Contest(runs.pop("ours"), runs, same_objective)


def cases() -> Iterator[Case]:
    workloads = [("a9a", dtype, 2, 5) for dtype in ("float32", "float64") if A9A.is_file()]
    workloads += [
        ("blobs 3000x16", "float64", 2, 1),
        ("noise 60000x8", "float32", 2, 1),
        ("blobs 15000x512", "float32", 2, 1),
        ("blobs 30000x16", "float64", 10, 10),
    ]
    for name, dtype, classes, C in workloads:
        for step in (fit, predict):
            title = f"svm {step.__name__}, {name} {dtype}, {classes} classes"
            yield Case(title, partial(step, C, name, dtype, classes), 2)
    if A9A.is_file():
        yield Case("svm sweep of five C, a9a float32", partial(sweep, "a9a", "float32", 2), 2)
