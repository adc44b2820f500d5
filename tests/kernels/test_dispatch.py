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


def test_small_tables_never_load_a_compiler():
    program = """
import sys, numpy as np, gpudm
table = np.random.default_rng(0).normal(size=(2000, 30))
gpudm.metrics.silhouette(table, gpudm.cluster.KMeans().fit(table).labels_)
gpudm.outlier.LOF().fit(table)
print(sorted({"numba", "torch", "triton"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"


def test_size_and_the_environment_pick_the_body(monkeypatch):
    small, large = make_table("plain32", 2000, 3), make_table("plain32", 3000, 3)
    assert [dispatch.choose_body(small), dispatch.choose_body(small, large)] == ["portable", "cpu"]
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
