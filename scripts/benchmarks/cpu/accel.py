"""A whole script under `python -m gpudm.accel` beside plain `python`, start-up and imports included."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from benchmarks.harness import Case, Contest

JOB = Path(__file__).parents[1] / "accel_job.py"


def answers(*launcher: str) -> dict[str, np.ndarray]:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, *launcher, JOB, path := Path(folder, "answers.npz")], check=True)
        with np.load(path) as saved:
            return dict(saved)


def agree(ours: dict[str, np.ndarray], theirs: dict[str, np.ndarray]) -> bool:
    return all(np.allclose(ours[name], theirs[name], rtol=1e-9, atol=0) for name in theirs)


def contest() -> Contest:
    ours = partial(answers, "-m", "gpudm.accel", "--quiet", "--device", "cpu")
    return Contest(ours, {"scikit-learn": answers}, agree)


def cases() -> Iterator[Case]:
    yield Case("accel, a scikit-learn script, 50,000 x 20", contest, 5)
