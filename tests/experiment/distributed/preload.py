"""Run by each worker as it starts: methods that misbehave on request."""

import os
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gpudm.core.registry import METHODS, Method
from gpudm.core.saved_fields import SAVED_CLASSES
from gpudm.core.sharing import Need, shared
from gpudm.errors import GpudmWarning
from gpudm.outlier.base import Detector
from tests.experiment import toys


@dataclass(eq=False, repr=False, kw_only=True)
class Witness(Detector):
    """Logs which process did what, as files in the folder `log`."""

    log: str = ""
    number: int = 0
    team: int | None = None  # those with the same one share work
    waits_for: str | None = None  # a file of the log
    deaths: int = 0

    def needs(self):
        return [] if self.team is None else [Need("team work", (self.team,))]

    def _note(self, what):
        with Path(self.log, what).open("a") as file:
            file.write(f"{os.getpid()}\n")

    def _fit_scores(self, rows):
        self._note(f"fit {self.number}")
        if len(Path(self.log, f"fit {self.number}").read_text().split()) <= self.deaths:
            os._exit(1)
        for need in self.needs():
            shared(need, rows, lambda _: self._note(f"team {self.team}"))
        deadline = time.monotonic() + 60
        while self.waits_for and not Path(self.log, self.waits_for).exists():
            assert time.monotonic() < deadline
            time.sleep(0.01)
        warnings.warn(f"Number {self.number} was here.", GpudmWarning, stacklevel=1)
        return self._new_scores(rows)

    def _new_scores(self, rows):
        return np.abs(rows.whole()[:, 0]) + self.number


OFFERED = {
    name: Method(name, estimator.task, estimator)
    for name, estimator in (toys.BY_NAME | {"witness": Witness}).items()
}


def watch_partitions(log):
    """Log each share's rows. The worker dies at the one whose number the file LOG.fatal holds."""
    from gpudm.experiment.distributed import rows, shipping

    def unpack(*packed):
        def work(own, partition):
            with log.open("a") as file:
                file.write(f"{partition.start} {partition.stop}\n")
            fatal = Path(f"{log}.fatal")
            if fatal.exists() and len(log.read_text().splitlines()) == int(fatal.read_text()):
                fatal.unlink()
                os._exit(1)
            return shipping.unpack(*packed)(own, partition)

        return work

    rows.unpack = unpack if log else shipping.unpack


def watch_opening(log):
    """Log each time that a worker opens the whole table."""
    from gpudm.experiment.distributed import session
    from gpudm.experiment.plan import stages

    def make_plan(config):
        with log.open("a") as file:
            file.write(f"{os.getpid()}\n")
        return stages.make_plan(config)

    session.make_plan = make_plan if log else stages.make_plan


def dask_setup(_):
    METHODS.update(OFFERED)
    SAVED_CLASSES["witness"] = Witness
