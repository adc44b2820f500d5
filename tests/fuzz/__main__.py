"""Fuzz for longer than the tests do. Without --seconds, only the first seed runs, which repeats a case."""

import argparse
import itertools
import sys
import time

from tests.fuzz.capped import faults
from tests.fuzz.targets import TARGETS

parser = argparse.ArgumentParser("python -m tests.fuzz", description=__doc__)
parser.add_argument("targets", nargs="*", help=f"all, or some of: {', '.join(TARGETS)}")
parser.add_argument("--seconds", type=float, default=0)
parser.add_argument("--seed", type=int, default=0, help="the first seed")
asked = parser.parse_args()
end = time.monotonic() + asked.seconds


def cases():
    for seed in itertools.count(asked.seed):
        yield from ((name, seed) for name in asked.targets or TARGETS)
        if time.monotonic() > end:
            print(f"Ran seeds {asked.seed} to {seed}.")
            return


found = 0
for (name, seed), fault in faults(cases()):
    found += 1
    print(f"=== {name} --seed {seed}\n{fault}".encode(errors="backslashreplace").decode(), flush=True)
sys.exit(f"{found} fault(s)" if found else 0)
