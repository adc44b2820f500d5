"""Preparation steps: fit and transform."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from benchmarks.cpu_data import available, table
from benchmarks.harness import Case, Contest
from sklearn import decomposition, impute, preprocessing

from gpudm import preprocessing as steps

PAIRS = {
    "standardize": (steps.StandardScaler, preprocessing.StandardScaler),
    "min_max": (steps.MinMaxScaler, preprocessing.MinMaxScaler),
    "impute": (steps.SimpleImputer, impute.SimpleImputer),
    "pca": (partial(steps.PCA, n_components=5), partial(decomposition.PCA, 5)),
    "svd": (
        partial(steps.TruncatedSVD, n_components=5),
        partial(decomposition.TruncatedSVD, 5, algorithm="arpack"),
    ),
    "discretize": (
        partial(steps.KBinsDiscretizer, n_bins=5),
        partial(preprocessing.KBinsDiscretizer, 5, encode="ordinal", subsample=None),
    ),
}


def contest(step: str, name: str, dtype: str) -> Contest:
    rows = table(name).astype(dtype)
    if step == "impute":
        rows[np.random.default_rng(0).random(rows.shape) < 0.05] = np.nan

    def agree(ours: Any, theirs: Any) -> bool:
        return float(np.isclose(ours, theirs, rtol=1e-2, atol=1e-2 * np.abs(theirs).mean()).mean()) > 0.99

    ours, theirs = (lambda make=make: make().fit_transform(rows) for make in PAIRS[step])
    return Contest(ours, {"scikit-learn": theirs}, agree)


def cases() -> Iterator[Case]:
    for step in PAIRS:
        for name, dtype in (("cover", "float64"), ("blobs 100000x128", "float32")):
            if available(name):
                yield Case(f"step {step}, {name} {dtype}", partial(contest, step, name, dtype), 2)
