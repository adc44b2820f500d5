"""Compile the Triton kernels for cards that are not there.

Each module in launches/ calls one kernel's launcher at the shapes that it can choose between.
"""

import json
import os
import pkgutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

pytest.importorskip("triton")
ROOT = Path(__file__).parents[2]
MODULES = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent / "launches")])]
# The core methods' kernels that meet every pair. A workstation's card runs float64 at 1/64 of float32's rate.
WITHOUT_FLOAT64 = {
    *("_label_rows", "_screen_candidates", "_bucket_minima"),
    *("_product_scores", "_product_moments", "_screen_tiles", "_direct_scores", "_direct_moments"),
    *("_product_rows", "_direct_rows", "_cached_sums", "_product_sums", "_direct_sums"),
}


@pytest.mark.parametrize("capability", [80, 86, 90, 120])
@pytest.mark.parametrize("module", MODULES)
def test_kernels_fit_the_card(module, capability):
    check(module, capability)


@pytest.mark.parametrize(
    ("module", "capability"), [*((module, 90) for module in MODULES), ("kmeans", 120), ("k_nearest", 120)]
)
def test_the_oldest_supported_triton_compiles_them(module, capability):
    if not (folder := os.environ.get("GPUDM_OLDEST_TRITON")):
        pytest.skip("GPUDM_OLDEST_TRITON does not name the folder that scripts/oldest_triton fills")
    assert Path(folder, "triton").is_dir()
    check(module, capability, PYTHONPATH=str(Path(folder).resolve()))


def check(module, capability, **settings):
    from tests.support.triton_offline import SHARED_MEMORY

    # Another process, because this one's Triton is the interpreter.
    command = [sys.executable, "-m", "tests.support.triton_offline", module, str(capability)]
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"} | settings
    finished = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr[-4000:]
    compiled = json.loads(finished.stdout)
    needs_tensor_cores = import_module(f"tests.kernels.launches.{module}").needs_tensor_cores
    assert compiled
    hot = [
        k
        for k in compiled
        if module == "network"
        or k["options"].get("ROUGH")
        or (k["name"] in WITHOUT_FLOAT64 and k["precision"] == "auto")
    ]
    assert [kernel for kernel in hot if kernel["float64_in_main_loop"]] == []
    # The count sees float64 where there is some.
    assert all(
        k["float64_in_main_loop"]
        for k in compiled
        if k["name"] in ("_direct_sums", "_direct_moments") and k not in hot
    )
    assert [kernel for kernel in compiled if kernel["shared"] > SHARED_MEMORY[capability]] == []
    assert [kernel for kernel in compiled if kernel["spilled"]] == []
    assert [
        k for k in compiled if needs_tensor_cores(k["name"], k["options"]) and not k["tensor_cores"]
    ] == []
