"""Time gpudm beside its CPU peers. Start it through scripts/benchmark."""

import platform
import sys
from importlib import metadata

from benchmarks import harness

from gpudm.backend.threads import thread_count
from gpudm.kernels._numba.simd import REGISTER_BYTES

PACKAGES = ("gpudm", "numpy", "numba", "scipy", "scikit-learn", "scikit-learn-intelex", "faiss-cpu", "pyod")

arguments = harness.parser(__doc__, "benchmark.json").parse_args()
installed = {package.name: package.version for package in metadata.distributions()}
report = {
    "machine": f"{platform.machine()}, {thread_count()} threads, {8 * REGISTER_BYTES}-bit vectors",
    "versions": {name: installed[name] for name in PACKAGES if name in installed},
    "results": [],
}
for case in harness.find_cases("cpu", arguments.pattern):
    print(case.name, file=sys.stderr, flush=True)
    report["results"].append(harness.measure(case, not arguments.no_peers))
    harness.save(report, arguments.out)
print(report["machine"], report["versions"])
harness.show(report["results"])
sys.exit(any(result["answer_checked"] is False for result in report["results"]))
