"""`gpudm compile`: fill the kernel cache by doing the work, since the data decides which kernels run."""

import logging
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd

from gpudm import classify, cluster, examples, metrics, outlier
from gpudm.backend.threads import thread_count
from gpudm.cli.draft import draft_config
from gpudm.experiment import runner
from gpudm.experiment.config.document import Document
from gpudm.experiment.config.yaml_text import read_yaml
from gpudm.kernels.dispatch import SMALL_ROWS

_ROWS = 4 * SMALL_ROWS // 3
_FEW_ROWS = 200
_WIDTHS = (6, 40, 256)  # searches walk a tree of boxes, or of balls, or scan 8-bit codes


def compile_config(document: Document) -> list[dict[str, Any]]:
    """Run it in a folder that is thrown away. Returns the records of its failed trials."""
    with (
        tempfile.TemporaryDirectory(prefix="gpudm-") as out,
        runner.prepared_run(document, out, None, None) as (plan, folder, engine),
    ):
        return [one for one in runner.execute(plan, folder, engine)["trials"] if one["status"] == "failed"]


def compile_defaults() -> Iterator[str]:
    """Yields each job's name as it ends. Numba compiles on one thread, so each job gets a process."""
    jobs: dict[str, Callable[[], None]] = {
        "classify": partial(_drafted, examples.claims, "classify", target="fraud"),
        "core methods, float64": partial(_core_methods, np.float64),
        "core methods, float32": partial(_core_methods, np.float32),
        "core methods, small tables": _small_tables,
        "cluster": partial(_drafted, examples.customers, "cluster"),
        "outliers": partial(_drafted, examples.claims, "outliers", target="fraud"),
        "rules": partial(_drafted, examples.orders, "rules"),
        "describe": partial(_drafted, examples.claims, "describe"),
        "cluster, embeddings": partial(_drafted, examples.tickets, "cluster"),
        "outliers, embeddings": partial(_drafted, examples.tickets, "outliers"),
    }
    in_parallel = joblib.Parallel(min(thread_count(), len(jobs)), return_as="generator_unordered")
    yield from in_parallel(joblib.delayed(_quietly)(*job) for job in jobs.items())


def _quietly(name: str, job: Callable[[], None]) -> str:
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            job()
    finally:
        logging.disable(logging.NOTSET)
    return name


def _drafted(make_table: Callable[[np.random.Generator, int], pd.DataFrame], task: str, **keys: str) -> None:
    with tempfile.TemporaryDirectory(prefix="gpudm-") as folder:
        make_table(np.random.default_rng(0), _ROWS).to_parquet(path := Path(folder, "table.parquet"))
        config = read_yaml(draft_config(path, task, **keys), "The draft").values
        runner.run(config | {"device": "cpu"}, Path(folder, "run"), fail_fast=True)


def _small_tables() -> None:
    for dtype in (np.float64, np.float32):
        _core_methods(dtype, _FEW_ROWS)


def _core_methods(dtype: type, n_rows: int = _ROWS) -> None:
    rng = np.random.default_rng(0)
    for width in _WIDTHS:
        groups = rng.integers(3, size=n_rows)
        table: np.ndarray = (rng.normal(size=(n_rows, width)) + rng.normal(size=(3, width))[groups]).astype(
            dtype
        )
        metrics.silhouette(table, groups)
        for model in (
            cluster.KMeans(3),
            cluster.KMeans(100, max_iter=3),
            *(cluster.GaussianMixture(3, covariance_type=kind, max_iter=2) for kind in ("full", "diag")),
            outlier.KNNDistance(),
            outlier.LOF(),
            outlier.Autoencoder(epoch_num=1),
        ):
            model.fit(table).predict(table)
        for classes in (groups, groups > 0):
            for classifier in (classify.LogisticRegression(), classify.SVC(), classify.LinearSVC()):
                classifier.fit(table, classes).predict(table)
