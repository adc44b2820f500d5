import subprocess
import sys

import pytest
import torch
from numpy.testing import assert_array_equal

from gpudm.errors import GpudmWarning
from gpudm.kernels import dispatch, jit
from gpudm.kernels.frame import Frame
from gpudm.kernels.nearest_centre import nearest_centre
from tests.support import oracles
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


def test_a_kernel_that_cannot_compile_gives_way_and_says_so(monkeypatch):
    screen = pytest.importorskip("gpudm.kernels.triton_screen")

    class WithoutCompiler:
        def __getitem__(self, grid):
            raise RuntimeError("Failed to find C compiler.")

    monkeypatch.setattr(screen, "_round_rows", WithoutCompiler())
    monkeypatch.setattr(screen.triton_launch, "card", lambda _: screen.triton_launch.Card(2, 227 << 10))
    monkeypatch.setattr(dispatch, "_failed_on_card", {})
    table = make_table("plain64", 50, 3)
    with dispatch.use_body("gpu"), pytest.warns(GpudmWarning, match="nearest_centre.*C compiler.*portable"):
        labels = nearest_centre(torch.tensor(table), torch.tensor(table[:4]), Frame.of(table))
    assert_array_equal(labels, oracles.distances(table, table[:4]).argmin(axis=1))


def test_changing_a_helper_changes_the_cache_folder(monkeypatch, tmp_path):
    package = tmp_path / "gpudm"
    package.mkdir()
    (package / "kernel.py").write_text("from gpudm.middle import step\n")
    (package / "middle.py").write_text("from gpudm import helper\n")
    monkeypatch.setattr(jit, "_SOURCE_ROOT", tmp_path)
    monkeypatch.setenv("GPUDM_CACHE", str(tmp_path / "cache"))
    folders = []
    for text in ("x = 1", "x = 2", "x = 1"):
        (package / "helper.py").write_text(text)
        folders.append(jit.cache_folder.__wrapped__("gpudm.kernel"))
    assert folders[0] == folders[2] != folders[1]


def test_a_cache_that_cannot_be_written_is_done_without(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("GPUDM_CACHE", str(tmp_path / "file" / "cache"))
    assert jit.cache_folder.__wrapped__("gpudm.kernels.panels") is None
