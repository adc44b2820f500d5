"""R as a peer: one process that stays up, so that neither its start nor loading data is timed."""

import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

HAS_R = shutil.which("R") is not None


@cache
def _process() -> subprocess.Popen[str]:
    command = ["R", "--vanilla", "--no-echo"]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def evaluate(expression: str) -> np.ndarray:
    """The numbers that an R expression gives."""
    process = _process()
    assert process.stdin
    assert process.stdout
    quiet = f"invisible(capture.output(answer <- suppressMessages({{{expression}}})))"
    print(f'{quiet}; cat(sprintf("%.17g", as.numeric(answer)), "\\n")', file=process.stdin, flush=True)
    if not (line := process.stdout.readline()):
        _process.cache_clear()
        raise RuntimeError(f"R failed on {expression}")
    return np.array(line.split(), float)


def send(name: str, table: np.ndarray) -> None:
    """Make `table` a matrix in R."""
    with tempfile.TemporaryDirectory() as folder:
        table.astype(np.float64).tofile(path := Path(folder, "table"))
        values = f'readBin("{path.as_posix()}", "double", {table.size})'
        evaluate(f"{name} <- matrix({values}, {len(table)}, byrow = TRUE); 0")
