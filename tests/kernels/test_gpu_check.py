"""What scripts/gpu_check relies on, so that no time on a card is spent finding it out."""

import json
import operator
import re
import runpy
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

from gpudm.backend import HOST, Placement
from tests.support.engines import runs_on_a_card
from tests.support.stand_ins import standing_in

TESTS = Path(__file__).parents[1]
SCRIPT = TESTS.parent / "scripts/gpu_check"
ON_THE_CARD = {"gpudm", "tests", "pytest", "torch", "triton", "array_api_compat", "annotated_types"}
ON_THE_CARD |= {"numpy", "scipy", "sklearn", "numba", "pandas", "pyarrow", "matplotlib", "joblib"}
ON_THE_CARD |= {"pydantic", "yaml", "typer", "rich", "threadpoolctl"}


def test_its_tests_import_only_what_gpudm_needs():
    strangers = [
        f"{path.name} imports {package}"
        for path in TESTS.rglob("*.py")
        if runs_on_a_card(path) or not path.match("test_*.py")
        for package in re.findall(r"^(?:from|import) (\w+)", path.read_text(encoding="utf-8"), re.MULTILINE)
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


def test_the_smoke_stage_passes_on_both_stand_ins(tmp_path):
    out, options = tmp_path / "check.json", ["--stand-ins", "--smoke", "--patience", "10"]
    command = [sys.executable, SCRIPT, "main job|bitset_counts on cupy", *options, "--out", out]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    cases = {case["case"]: case for case in json.loads(out.read_bytes())["cases"]}
    assert sorted(cases) == ["bitset_counts on cupy", "main job on cupy", "main job on torch"]
    assert {case["outcome"] for case in cases.values()} == {"passed"}
    assert cases["main job on cupy"]["answer"]["card"] == "stand-in"


@pytest.mark.parametrize(
    ("ending", "seconds", "outcome"), [("os._exit(134)", 60, "failed"), ("time.sleep(600)", 5, "timed out")]
)
def test_a_case_that_crashes_or_hangs_keeps_its_output(tmp_path, monkeypatch, ending, seconds, outcome):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    script = runpy.run_path(str(SCRIPT))
    case = script["Case"]("a case", ["-c", f"import os, time; print('so far'); {ending}"])
    result = script["run_case"](case, seconds, tmp_path, {})
    assert (result["outcome"], result["last_line"]) == (outcome, "so far")


def test_a_benchmark_is_found_by_its_name_and_saves_its_figures(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(SCRIPT.parent)
    monkeypatch.setenv("GPUDM_CASE_ANSWER", str(tmp_path / "answer.json"))
    harness = import_module("benchmarks.harness")
    names = [case.name for case in harness.find_cases("gpu", "")]
    assert len(set(names)) == len(names) > 0
    wrong = harness.Contest(lambda: 1, {"peer": lambda: 2}, operator.eq)
    monkeypatch.setattr(harness, "find_cases", lambda *_: [harness.Case("a case", lambda: wrong)])
    assert runpy.run_path(str(SCRIPT.with_name("gpu_cases.py")))["benchmark"](HOST, "a case", "peers")
    assert json.loads((tmp_path / "answer.json").read_bytes())["answer_checked"] is False
    unmatched = harness.Case("a case", lambda: harness.Contest(lambda: 1, {}, operator.eq))
    assert harness.measure(unmatched, with_peers=True)["answer_checked"] is None


def test_the_benchmarks_of_whole_fits_run_on_small_tables(monkeypatch):
    monkeypatch.syspath_prepend(SCRIPT.parent)
    harness, fits = import_module("benchmarks.harness"), import_module("benchmarks.gpu.whole_fits")
    rng, k_means = np.random.default_rng(0), fits.KMeans
    table = (rng.normal(size=(400, 4)) + 4 * rng.normal(size=(16, 4))[np.arange(400) % 16]).astype(np.float32)
    monkeypatch.setattr(fits, "generate", lambda *_: Placement("torch", "cuda:0").put(table))
    monkeypatch.setattr(fits, "KMeans", lambda _, **options: k_means(8, **options))
    monkeypatch.setattr(harness, "timed", lambda function, *_, **__: (1.0, function()))
    with standing_in("numba"):
        results = [harness.measure(case, with_peers=True) for case in fits.cases()]
    assert [result["answer_checked"] for result in results] == [True] * 7, results
