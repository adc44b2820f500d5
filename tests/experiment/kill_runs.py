"""Start FOLDER/job.yaml COUNT times and kill each run at a random moment. Forking spares each the imports."""

import multiprocessing
import random
import sys
import time
from pathlib import Path

from gpudm import run

folder, count = Path(sys.argv[1]), int(sys.argv[2])


def started(name):
    child = multiprocessing.get_context("fork").Process(target=run, args=(folder / "job.yaml", folder / name))
    child.start()
    while child.is_alive() and not (folder / name).exists():  # until then there is nothing to break
        time.sleep(0.0005)
    return child


run(folder / "job.yaml", folder / "warm")
timed, start = started("timed"), time.perf_counter()
timed.join()
seconds, generator = time.perf_counter() - start, random.Random(0)
for number in range(count):
    child = started(f"killed{number}")
    time.sleep(generator.uniform(0, seconds))
    child.kill()
    child.join()
