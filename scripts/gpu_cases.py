"""One case of gpu_check, in a process of its own: gpu_cases.py FUNCTION LIBRARY [ARGUMENT...]."""

import json
import os
import platform
import re
import sys
import tempfile
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import numpy as np

import gpudm
from gpudm.backend import Placement, devices
from gpudm.kernels.dispatch import triton_obstacle, use_body

NOTHING_TO_RUN = 5
ON_STAND_INS = os.environ.get("GPUDM_TEST_STAND_INS") == "1"


def save(answer: object) -> None:
    Path(os.environ["GPUDM_CASE_ANSWER"]).write_text(json.dumps(answer), encoding="utf-8")


def main_job(place: Placement) -> str:
    """k-means and LOF from a CSV to their metrics, against NumPy's."""
    versions = {name: import_module(name).__version__ for name in ("numpy", place.backend)}
    versions |= {"python": platform.python_version(), "driver": devices.driver_version()}
    if not triton_obstacle(place.device):
        versions["triton"] = import_module("triton").__version__
        versions["card"] = import_module("torch").cuda.get_device_name(place.device)
    save(versions)
    rng, groups = np.random.default_rng(0), np.arange(3000) % 7
    table = np.column_stack([rng.normal(size=(3000, 10)) + 3 * rng.normal(size=(7, 10))[groups], groups == 0])
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        np.savetxt(path, table, "%.9g", ",", header=",".join("abcdefghijy"), comments="")
        for task, model, metric in (("cluster", "kmeans", "davies_bouldin"), ("outliers", "lof", "roc_auc")):
            job = {
                "task": task,
                "data": {"path": path, "target": "y"},
                "models": [model],
                "metrics": [metric],
            }
            (found,) = gpudm.run(job | {"device": place.device, "backend": place.backend})["trials"]
            with use_body("portable"):
                (wanted,) = gpudm.run(job | {"device": "cpu"})["trials"]
            if found["status"] != "ok" or found["warnings"] != wanted["warnings"]:
                return f"{found.get('traceback', '')}\n{model}: {found.get('error') or found['warnings']}"
            if not np.isclose(found["metrics"][metric], wanted["metrics"][metric], rtol=1e-5):
                return f"{model} gave {found['metrics']}, and the CPU {wanted['metrics']}."
    return ""


def probe(place: Placement, kernel: str) -> str:
    from gpudm.kernels._triton.self_check import compare_bodies

    return triton_obstacle(place.device) or compare_bodies(kernel, place)


def benchmark(place: Placement, name: str, company: str) -> str:
    from benchmarks import harness

    (case,) = harness.find_cases("gpu", f"^{re.escape(name)}$")
    save(result := harness.measure(case, company == "peers", place.synchronize))
    return "The answer is wrong." if result["answer_checked"] is False else ""


def main(function: str, library: str, *arguments: str) -> str | int:
    """Nothing, or what went wrong."""
    setting = nullcontext()
    if ON_STAND_INS:
        os.environ["TRITON_INTERPRET"] = "1"
        from tests.support.stand_ins import standing_in

        setting = standing_in("numba" if function == "main_job" else "triton")
    with setting:
        if reason := devices.count_gpus(library)[1]:
            print(f"There is no card: {reason}.")
            return NOTHING_TO_RUN
        case = {"main_job": main_job, "probe": probe, "benchmark": benchmark}[function]
        return case(Placement(library, "cuda:0"), *arguments) or 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
