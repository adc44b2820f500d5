import subprocess
import sys

SCRIPT = """
import importlib, pkgutil, sys
import gpudm.experiment.display, gpudm.experiment.runner
from gpudm.core.registry import METHODS, METRICS

print(sorted({"distributed", "matplotlib", "numba", "torch", "xgboost"} & set(sys.modules)))
known = {*METHODS, *METRICS}
for name in ("classify", "cluster", "metrics", "outlier", "preprocessing"):
    for module in pkgutil.iter_modules(getattr(gpudm, name).__path__):
        importlib.import_module(f"gpudm.{name}.{module.name}")
print(sorted({*METHODS, *METRICS} - known))
"""


def test_a_run_starts_with_every_method_and_without_the_slow_libraries():
    assert subprocess.check_output([sys.executable, "-c", SCRIPT], text=True).split() == ["[]", "[]"]
