import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpudm.classify import KNeighborsClassifier
from gpudm.kernels import dispatch
from tests.support import oracles
from tests.support.engines import INTERPRETER
from tests.support.tables import make_table

SMALL_FITS = """
import hashlib, sys, numpy as np
from gpudm import classify, cluster, metrics, outlier

def digest(table):
    classes = (table[:, 0] * table[:, 1] > 0) + 1 * (table[:, 2] > 1)
    labels = (kmeans := cluster.KMeans(random_state=0).fit(table)).labels_
    results = [
        labels,
        kmeans.cluster_centers_,
        metrics.silhouette_samples(table, labels),
        cluster.GaussianMixture(3, random_state=0).fit(table).covariances_,
        outlier.LOF().fit(table).decision_scores_,
        outlier.Autoencoder(epoch_num=2, random_state=0).fit(table).decision_scores_,
        classify.SVC().fit(table, classes).dual_coef_,
        classify.LogisticRegression().fit(table, classes).coef_,
    ]
    return hashlib.sha256(b"".join(result.tobytes() for result in results)).hexdigest()

table = np.random.default_rng(0).normal(size=(int(sys.argv[1]), 12))
print(*(digest(one) for one in 2 * [table, table.astype(np.float32)]), "numba" in sys.modules)
"""


def small_fits(rows, **settings):
    program = [sys.executable, "-W", "ignore", "-c", SMALL_FITS, str(rows)]
    return subprocess.check_output(program, text=True, env=os.environ | settings).split()


@pytest.mark.slow
def test_small_tables_give_the_same_bits_cold_and_warm_and_compile_only_short_loops(tmp_path):
    cold, warm = (small_fits(1200, GPUDM_CACHE=str(tmp_path), GPUDM_THREADS=count) for count in "13")
    assert cold == warm
    assert cold[:2] == cold[2:4]
    compiled = {entry.name.partition("-")[0] for entry in tmp_path.iterdir()}
    assert compiled == {"bucket_minima", "expect", "fill_squares", "relabel", "select", "solve"}


def test_portable_kernels_never_load_a_compiler():
    assert small_fits(100, GPUDM_KERNELS="portable")[-1] == "False"


def test_size_and_the_environment_pick_the_body(monkeypatch):
    small, large = make_table("plain32", 2000, 3), make_table("plain32", 3000, 3)
    assert [dispatch.choose_body(small), dispatch.choose_body(small, large)] == ["portable", "cpu"]
    assert [dispatch.choose_body(one, has_small=True) for one in (small, large)] == ["small", "cpu"]
    monkeypatch.setenv("GPUDM_KERNELS", "compiled")
    assert dispatch.choose_body(small) == "cpu"


def test_a_parameter_that_is_a_numpy_integer_reaches_triton_as_pythons(monkeypatch):
    runtime = pytest.importorskip("triton.runtime.interpreter")
    launch, given = runtime.GridExecutor.__call__, []

    def noted(executor, *arguments, **options):
        given.extend([*arguments, *options.values()])
        return launch(executor, *arguments, **options)

    monkeypatch.setattr(runtime.GridExecutor, "__call__", noted)
    table, classes = make_table("plain64", 200, 3), np.arange(200) % 2
    with INTERPRETER.running():
        found = KNeighborsClassifier(np.int64(2)).fit(INTERPRETER.put(table), classes).kneighbors(table[:2])
    assert_array_equal(found.indices, oracles.distances(table[:2], table).argsort(axis=1)[:, :2])
    assert given
    assert not any(isinstance(value, np.generic) for value in given)
