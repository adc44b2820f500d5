import os
import subprocess
import sys
from pathlib import Path

import numpy as np

JOB = "{task: outliers, data: {path: rows.npy}, models: [zscore], device: cpu}"

# One process, so that it can tell which kernels the command asked for, whatever the cache already holds.
AFTER_THE_COMMAND = """
import numpy as np, pandas as pd, yaml
import gpudm
from gpudm import classify, cluster, metrics, outlier
from gpudm.cli.draft import draft_config
from gpudm.cli.warm_up import compile_defaults
from gpudm.kernels._numba.cache import KernelCache

list(compile_defaults())
load = KernelCache.load_overload
KernelCache.load_overload = lambda self, *rest: print(self._dispatcher, rest[0]) or load(self, *rest)

rng = np.random.default_rng(1)
groups = rng.integers(3, size=3500)
rows = rng.normal(size=(3500, 9)) + 3 * rng.normal(size=(3, 9))[groups]
table = pd.DataFrame(rows).add_prefix("x").assign(town=rng.choice(list("abc"), 3500), kind=groups)
table.loc[::20, "x0"] = np.nan
table.to_csv("table.csv", index=False)
pd.DataFrame({"order": np.arange(9000) // 3, "item": rng.choice(list("abcdefgh"), 9000)}).to_csv(
    "orders.csv", index=False
)
for task, target in [("cluster", None), ("outliers", None), ("classify", "kind"), ("describe", None)]:
    result = gpudm.run(yaml.safe_load(draft_config("table.csv", task, target=target)), task)
    if task != "describe":
        result.apply("table.csv")
gpudm.run(yaml.safe_load(draft_config("orders.csv", "rules")), "rules")
for rows in (rows, rows.astype(np.float32)):
    metrics.silhouette(rows, cluster.KMeans(7).fit_predict(rows))
    cluster.GaussianMixture(2).fit(rows)
    outlier.LOF(n_neighbors=30).fit(rows)
    classify.SVC().fit(rows, groups).predict(rows)
    classify.LogisticRegression().fit(rows, groups).predict_proba(rows)
"""


def python(*arguments, **settings):
    paths = os.pathsep.join(map(os.path.abspath, sys.path))
    environment = os.environ | {"PYTHONPATH": paths} | settings
    return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)


def test_after_compiling_a_config_its_run_compiles_nothing(tmp_path):
    np.save("rows.npy", np.random.default_rng(0).normal(size=(3000, 3)))
    Path("job.yaml").write_text(JOB)
    cache = tmp_path / "cache"
    compiled = python("-m", "gpudm", "compile", "job.yaml", GPUDM_CACHE=str(cache))
    assert (compiled.returncode, compiled.stdout) == (0, f"The kernels are in {cache}.\n")
    assert (entries := set(cache.iterdir())) and not Path("results").exists()
    ran = python("-m", "gpudm", "run", "job.yaml", GPUDM_CACHE=str(cache))
    assert ran.returncode == 0 and "Compiling" not in ran.stderr
    assert set(cache.iterdir()) == entries


def test_without_a_config_it_covers_the_drafted_jobs_and_core_methods_on_other_tables():
    done = python("-c", AFTER_THE_COMMAND, GPUDM_THREADS="1")
    assert (done.returncode, done.stdout) == (0, ""), done.stderr


def test_a_failed_trial_is_reported(run_text):
    np.save("rows.npy", np.random.default_rng(0).normal(size=(20, 3)))
    job = "{task: cluster, data: {path: rows.npy}, models: [{kmeans: {n_clusters: {sweep: [2, 50]}}}]}"
    status, _, errors = run_text(job, command="compile")
    assert status == 1 and "error: kmeans failed" in errors


def test_a_cache_that_cannot_be_written_is_refused_at_once(cli, monkeypatch):
    Path("file").touch()
    monkeypatch.setenv("GPUDM_CACHE", "file/cache")
    status, _, errors = cli("compile")
    assert status == 2 and "Set GPUDM_CACHE" in errors


def test_settings_need_a_config(cli):
    status, _, errors = cli("compile", "--set", "seed=1")
    assert status == 2 and "Name one" in errors
