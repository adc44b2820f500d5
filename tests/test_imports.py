import subprocess
import sys

SCRIPT = """
import importlib, pkgutil, sys
import gpudm.cli.display, gpudm.experiment.runner
from gpudm.core.registry import METHODS, METRICS

print(sorted({"distributed", "matplotlib", "numba", "torch", "xgboost"} & set(sys.modules)))
known = {*METHODS, *METRICS}
for name in ("classify", "cluster", "metrics", "outlier", "preprocessing"):
    for module in pkgutil.walk_packages(getattr(gpudm, name).__path__, f"gpudm.{name}."):
        importlib.import_module(module.name)
print(sorted({*METHODS, *METRICS} - known))
"""


def test_a_run_starts_with_every_method_and_without_the_slow_libraries():
    assert subprocess.check_output([sys.executable, "-c", SCRIPT], text=True).split() == ["[]", "[]"]
