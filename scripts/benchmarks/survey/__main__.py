"""Time everything in `gpudm list` on eleven shapes, and list the worst first. Needs Linux.

Start it through scripts/benchmark --survey.
"""

import math
import re
import sys
from collections.abc import Iterator
from importlib import import_module

from benchmarks import harness
from benchmarks.survey.measuring import Record, from_command_line, from_python
from benchmarks.survey.shapes import SHAPES, SIZES
from benchmarks.survey.subjects import ENTRIES

RUN_SECONDS = 5  # for a run's imports, tables and report


def ratio_of(record: Record) -> float | None:
    ratios = [
        peer["seconds"] / record["seconds"] for peer in record["peers"].values() if peer.get("same_answer")
    ]
    return min(ratios, default=None)


def findings(results: list[Record]) -> Iterator[tuple[float, str]]:
    """Each with how many times it is off: a peer's ratio, the memory allowed, or the usual table's time."""
    usual = {one["name"]: one["seconds"] for one in results if one["shape"] == "usual" and "seconds" in one}
    for record in results:
        name, shape, seconds = record["name"], record["shape"], record.get("seconds")
        place = f"{name}, {shape}:"
        for key in {"error", "run_error"} & set(record):
            yield math.inf, f"{place} {record[key]}"
        if "refused" in record:
            yield 0, f"{place} refused. {record['refused']}"
        if seconds is None:
            continue
        if (slowness := record.get("run_seconds", 0) / (RUN_SECONDS + 3 * seconds)) > 1:
            yield slowness, f"{place} {record['run_seconds']:.3g} s through `gpudm run`"
        if (ratio := ratio_of(record)) and ratio < record["aim"]:
            yield (
                record["aim"] / ratio,
                f"{place} {seconds:.3g} s, {ratio:.2g}x its peer, aim {record['aim']}x",
            )
        for peer, its in record["peers"].items():
            if not its.get("same_answer"):
                outcome = "gave another answer" if "seconds" in its else its.get("error", "was too slow")
                yield 0, f"{place} {peer} {outcome}"
        if (excess := record["peak_mb"] / (3 * record["data_mb"] + 500)) > 1:
            yield excess, f"{place} {record['peak_mb']:.0f} MB"
        expected = {"10x rows": 15, "512 columns": 20, "k=1000": 150}.get(shape, 2)
        if name in usual and seconds > 0.02 and (growth := seconds / usual[name]) > expected:
            yield growth / expected, f"{place} {seconds:.3g} s, {growth:.0f} times the usual table's"


parser = harness.parser(__doc__, "survey.json")
parser.add_argument("--shapes", default="", help="only shapes whose name matches this regex")
parser.add_argument("--no-runs", action="store_true", help="leave out `gpudm run`")
arguments = parser.parse_args()
shapes = [shape for shape in SHAPES if re.search(arguments.shapes, shape)]
results: list[Record] = []
import_module("gpudm.kernels._numba.jit")  # once, instead of in every child
for entry in filter(re.compile(arguments.pattern).search, ENTRIES):
    print(entry, file=sys.stderr, flush=True)
    for result in list(from_python(entry, shapes, not arguments.no_peers)):
        if result["shape"] in SIZES and "seconds" in result and not arguments.no_runs:
            result |= from_command_line(entry, result["shape"])
        results.append(result | {"ratio": ratio_of(result)})
    harness.save({"results": results}, arguments.out)
for times, finding in sorted(findings(results), reverse=True):
    print(f"{times:6.1f}  {finding}")
sys.exit(any({"error", "run_error"} & set(result) for result in results))
