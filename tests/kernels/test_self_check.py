"""The check of a Triton body on its first use. Its probes also take every launcher across the stand-ins."""

from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import gpudm
from gpudm.backend import Placement, devices, to_host
from gpudm.errors import GpudmWarning
from gpudm.kernels import dispatch
from gpudm.kernels.column_bounds import ColumnBounds
from gpudm.kernels.nearest_centre import nearest_centre
from tests.support import oracles
from tests.support.stand_ins import standing_in
from tests.support.tables import make_table

triton = pytest.importorskip("triton")
from gpudm.kernels._triton import launcher, screening, self_check  # noqa: E402

KERNELS = sorted(path.parent.name for path in Path(gpudm.__file__).parent.glob("kernels/*/gpu.py"))
TABLE = make_table("plain32", 50, 3)
LABELS = oracles.distances(TABLE, TABLE[:4]).argmin(axis=1)


@pytest.fixture
def checks(monkeypatch, tmp_path):
    """A new card, and the list of the kernels that are checked on it."""
    checked, compare = [], self_check.compare_bodies
    monkeypatch.setenv("GPUDM_KERNELS", "compiled")
    monkeypatch.setattr(self_check, "cache_root", lambda: tmp_path)
    monkeypatch.setattr(self_check, "compare_bodies", lambda *a: checked.append(a[0]) or compare(*a))
    with standing_in():
        yield checked


def spoil(patch, kernel_name, damage):
    """`damage` sees the tensors of each launch of that Triton function, once it has run."""
    launch = launcher.launch

    def spoiled(kernel, grid, *arguments, **options):
        launch(kernel, grid, *arguments, **options)
        if kernel.fn.__name__ == kernel_name:
            damage([one for one in arguments if isinstance(one, torch.Tensor)])

    patch.setattr(launcher, "launch", spoiled)


def label_in_a_new_process():
    dispatch._faults.clear()
    put = Placement("torch", "cuda:0").put
    return to_host(nearest_centre(put(TABLE), put(TABLE[:4].astype(float)), ColumnBounds.of(TABLE)))


@pytest.mark.parametrize("kernel", KERNELS)
def test_every_triton_body_passes_its_probe(kernel):
    """CuPy's arrays reach a body as PyTorch's tensors, so this crosses both stand-ins."""
    with standing_in():
        assert self_check.compare_bodies(kernel, Placement("cupy", "cuda:0")) == ""


def test_a_kernel_is_checked_once_for_each_card_driver_and_triton(checks, monkeypatch):
    assert_array_equal(label_in_a_new_process(), LABELS)
    assert_array_equal(label_in_a_new_process(), LABELS)
    assert checks == ["nearest_centre"]
    files = [self_check.verdict_file("nearest_centre", "cuda:0")]
    with monkeypatch.context() as patch:
        for owner, name, value in [
            (torch.cuda, "get_device_name", lambda _: "another card"),
            (devices, "driver_version", lambda: "another driver"),
            (triton, "__version__", "another Triton"),
        ]:
            patch.setattr(owner, name, value)
            files.append(self_check.verdict_file("nearest_centre", "cuda:0"))
        patch.setenv("TRITON_PTXAS_PATH", "another assembler")
        files.append(self_check.verdict_file("nearest_centre", "cuda:0"))
    assert [file.exists() for file in files] == [True, False, False, False, False]
    assert len(set(files)) == 5


def test_a_verdict_that_was_cut_short_is_taken_again(checks):
    path = self_check.verdict_file("nearest_centre", "cuda:0")
    path.parent.mkdir(parents=True)
    path.write_text('"', encoding="utf-8")
    assert_array_equal(label_in_a_new_process(), LABELS)
    assert (checks, path.read_text(encoding="utf-8")) == (["nearest_centre"], '""')


def test_a_spoiled_kernel_gives_way_and_every_run_says_so(checks, monkeypatch, tmp_path):
    def shift_labels(tensors):
        for tensor in tensors:
            if tensor.dtype == torch.int32 and tensor.shape[0] >= len(TABLE):
                tensor[:7] = 1

    np.save(tmp_path / "table.npy", TABLE)
    config = {"task": "cluster", "data": str(tmp_path / "table.npy"), "metrics": ["davies_bouldin"]}
    config["models"] = [{"kmeans": {"n_clusters": 3, "n_init": 1, "init": "random", "max_iter": 2}}]
    with monkeypatch.context() as patch:
        spoil(patch, "_label_rows", shift_labels)
        with pytest.warns(GpudmWarning, match="nearest_centre failed its check.*labels.*portable"):
            assert_array_equal(label_in_a_new_process(), LABELS)
        dispatch._faults.clear()
        (trial,) = gpudm.run(config | {"device": "cuda"})["trials"]
    assert checks.count("nearest_centre") == 1
    assert any("nearest_centre failed its check" in warning for warning in trial["warnings"])
    (on_cpu,) = gpudm.run(config | {"device": "cpu"})["trials"]
    assert trial["metrics"] == pytest.approx(on_cpu["metrics"], rel=1e-5)


@pytest.mark.parametrize(
    ("error", "is_remembered"),
    [
        (TypeError("an unknown option"), True),
        (RuntimeError("Failed to find C compiler."), False),
        (AssertionError("libcuda.so is not in the linker's cache"), False),
        (PermissionError("The cache folder is read-only"), False),
        (AssertionError(), False),
    ],
    ids=repr,
)
def test_a_kernel_that_cannot_start_gives_way(checks, monkeypatch, error, is_remembered):
    class Unlaunchable:
        def __getitem__(self, grid):
            raise error

    monkeypatch.setattr(screening, "_round_rows", Unlaunchable())
    with pytest.warns(GpudmWarning, match=f"nearest_centre.*{error}.*portable"):
        assert_array_equal(label_in_a_new_process(), LABELS)
    assert self_check.verdict_file("nearest_centre", "cuda:0").exists() == is_remembered


def test_a_full_card_does_not_condemn_a_kernel(checks, monkeypatch):
    def fail(*_, **__):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    with monkeypatch.context() as patch, pytest.raises(torch.OutOfMemoryError):
        patch.setattr(launcher, "launch", fail)
        label_in_a_new_process()
    assert not self_check.verdict_file("nearest_centre", "cuda:0").exists()


def test_work_in_tiles_is_checked_and_gives_way_as_the_whole_is(checks, monkeypatch):
    def fail(*_, **__):
        raise dispatch.CompileError("no compiler")

    table = Placement("torch", "cuda:0").put(TABLE)
    with dispatch.in_tiles_of(table):
        with monkeypatch.context() as patch, pytest.warns(GpudmWarning, match="no compiler.*portable"):
            patch.setattr(launcher, "launch", fail)
            assert_array_equal(label_in_a_new_process(), LABELS)
        assert_array_equal(label_in_a_new_process(), LABELS)
    assert checks == ["nearest_centre"] * 2
