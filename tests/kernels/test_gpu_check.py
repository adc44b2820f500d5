"""What scripts/gpu_check relies on, so that no time on a card is spent finding it out."""

import re
import sys
from pathlib import Path

TESTS = Path(__file__).parents[1]
ON_THE_CARD = {"gpudm", "tests", "pytest", "torch", "triton", "array_api_compat", "annotated_types"}
ON_THE_CARD |= {"numpy", "scipy", "sklearn", "numba", "pandas", "pyarrow", "matplotlib", "joblib"}
ON_THE_CARD |= {"pydantic", "yaml", "typer", "rich", "threadpoolctl"}


def test_its_tests_import_only_what_gpudm_needs():
    strangers = [
        f"{path.name} imports {package}"
        for path in TESTS.rglob("*.py")
        if "engine" in (text := path.read_text(encoding="utf-8")) or not path.match("test_*.py")
        for package in re.findall(r"^(?:from|import) (\w+)", text, re.MULTILINE)
        if package not in ON_THE_CARD | sys.stdlib_module_names
    ]
    assert strangers == []


def test_it_runs_every_triton_body():
    kernels = [path.parent.name for path in TESTS.parent.glob("gpudm/kernels/*/gpu.py")]
    assert kernels
    for kernel in kernels:
        assert "kernel_engine" in (TESTS / "kernels" / f"test_{kernel}.py").read_text(encoding="utf-8"), (
            kernel
        )
