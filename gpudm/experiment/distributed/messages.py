"""What a client and its workers tell each other. A config travels as it was written, never as objects."""

import os
import socket
from dataclasses import dataclass
from typing import NamedTuple

import joblib

from gpudm.backend import Placement
from gpudm.backend.threads import thread_count
from gpudm.experiment.config.document import Document
from gpudm.experiment.config.resolve import Budgets, Config, resolve
from gpudm.experiment.plugins.versions import PluginVersions, load_on_worker
from gpudm.experiment.store.folder import TrialFiles
from gpudm.experiment.trial import Record


class WorkerInfo(NamedTuple):
    """Where a worker computes."""

    machine: str
    cards: str | None  # those that it sees
    place: Placement
    why_no_gpu: str
    budget: int  # were it alone there
    host_budget: int
    cores: int
    threads: int | None  # if its user has set them

    @classmethod
    def of(cls, config: Config) -> "WorkerInfo":
        cards = os.environ.get("CUDA_VISIBLE_DEVICES") if config.place.is_gpu else None
        # Dask sets OMP_NUM_THREADS to 1 for every worker, so that says nothing of the user's wishes.
        threads = thread_count() if os.environ.get("GPUDM_THREADS") else None
        sizes = config.budget, config.host_budget, joblib.cpu_count(), threads
        return cls(socket.gethostname(), cards, config.place, config.why_no_gpu, *sizes)

    def on_its_machine(self, workers: list["WorkerInfo"]) -> int:
        return sum(other.machine == self.machine for other in workers) or 1

    def on_its_device(self, workers: list["WorkerInfo"]) -> int:
        return sum(other[:3] == self[:3] for other in workers)

    def threads_among(self, workers: list["WorkerInfo"]) -> int:
        return self.threads or max(1, self.cores // self.on_its_machine(workers))


@dataclass(frozen=True)
class RunSpec:
    """One run."""

    name: str  # unique; also that of the queue for its updates
    version: str
    document: Document
    digests: list[str]  # of its tables
    budgets: Budgets  # the same for all, since they decide what is streamed
    workers: list[WorkerInfo]  # at its start
    plugins: PluginVersions


class TrialUpdate(NamedTuple):
    """Of a trial that has been fitted, or has finished, or both."""

    record: Record
    is_finished: bool
    files: TrialFiles | None


def divided_budgets(workers: list[WorkerInfo]) -> Budgets:
    """What every worker has to itself."""
    return Budgets(
        min(worker.budget // worker.on_its_device(workers) for worker in workers),
        min(worker.host_budget // worker.on_its_machine(workers) for worker in workers),
    )


def worker_info(document: Document, plugins: PluginVersions) -> WorkerInfo:
    load_on_worker(plugins)
    return WorkerInfo.of(resolve(document))


def version_fault(found: str | None, wanted: str) -> str:
    has = f"has gpudm {found}" if found else "has no gpudm"
    return f"{has}, and the client has {wanted}. Install that version on every worker."
