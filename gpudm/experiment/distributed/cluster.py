"""Start or join a cluster, and learn what its workers are."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from distributed import Client
from distributed.utils import silence_logging_cmgr

import gpudm
from gpudm.core.parameters import Count, check_value
from gpudm.errors import InputError
from gpudm.experiment.config.document import Document
from gpudm.experiment.config.resolve import Config, resolve
from gpudm.experiment.distributed.local import LocalWorkers, local_cluster, worker_settings
from gpudm.experiment.distributed.messages import (
    WorkerInfo,
    divided_budgets,
    version_fault,
    worker_info,
)
from gpudm.experiment.plan.device import on_cpu
from gpudm.experiment.plugins.versions import plugins_in

CONNECT_SECONDS = 8.0
WAIT_SECONDS = 120.0  # for a first worker, which a batch queue may take a while to grant
POLL_SECONDS = 0.05


@dataclass
class DaskCluster:
    client: Client
    local: LocalWorkers | None = None

    def __post_init__(self) -> None:
        self.address: str = self.client.scheduler_info()["address"]

    def ensure_workers(self) -> None:
        self._wait_for(1, self.local.restart_dead if self.local else lambda: None)

    def _wait_for(self, count: int, on_poll: Callable[[], None]) -> None:
        deadline = time.monotonic() + WAIT_SECONDS
        while True:
            on_poll()
            if len(self.client.nthreads()) >= count:
                return
            if time.monotonic() > deadline:
                raise InputError(
                    f"The scheduler at {self.address} has had no workers for {WAIT_SECONDS:g} s. "
                    "Start some with `dask worker ADDRESS --nthreads 1`."
                )
            time.sleep(POLL_SECONDS)

    def describe_workers(self, document: Document) -> list[WorkerInfo]:
        """Refuses a worker with another gpudm, or without the config's device or files."""

        def version() -> str | None:  # sent by value, so it needs no gpudm there
            try:
                return str(__import__("gpudm").__version__)
            except ImportError:
                return None

        if self.local:
            self._wait_for(len(self.local.processes), self.local.raise_if_dead)
        self.ensure_workers()
        for worker, found in self.client.run(version, on_error="ignore").items():
            if found != gpudm.__version__:
                raise InputError(f"The worker {worker} {version_fault(found, gpudm.__version__)}")
        plugins = plugins_in(document.values)
        answers = self.client.run(worker_info, document.portable(), plugins, on_error="return")
        for worker, answer in answers.items():
            if isinstance(answer, InputError):
                raise InputError(f"On the worker {worker}: {answer}")
        if not (workers := [answer for answer in answers.values() if isinstance(answer, WorkerInfo)]):
            raise InputError(f"No worker of {self.address} can run gpudm: {list(answers.values())[:1]}.")
        return workers


def client_config(document: Document, workers: list[WorkerInfo]) -> Config:
    """The client checks the data against the workers' budgets and writes the results, all on its CPU."""
    budgets = divided_budgets(workers)
    budgets = budgets._replace(on_host=min(budgets.on_host, resolve(on_cpu(document)).host_budget))
    why_no_gpu = next((worker.why_no_gpu for worker in workers if worker.why_no_gpu), "")
    return replace(resolve(on_cpu(document), budgets), document=document, why_no_gpu=why_no_gpu)


@contextmanager
def cluster_for(document: Document, workers: int | None, scheduler: str | None) -> Iterator[DaskCluster]:
    if workers is not None and scheduler is not None:
        raise InputError("Give either `workers`, to start a cluster here, or `scheduler`, to join one.")
    with ExitStack() as stack:
        stack.enter_context(silence_logging_cmgr(logging.CRITICAL))  # Dask logs tracebacks of what we handle
        if scheduler is not None:
            resolve(on_cpu(document))  # a bad config need not wait for the network
            client = _connect(scheduler)
            stack.callback(client.close)
            yield DaskCluster(client)
        else:
            check_value("workers", workers, Count)
            assert workers is not None
            may_choose_card = ":" not in str(document.values.get("device"))
            settings = worker_settings(workers, resolve(document).place, may_choose_card)
            yield DaskCluster(*stack.enter_context(local_cluster(settings)))


def _connect(address: str) -> Client:
    # Without an address, Dask would start a cluster of its own.
    if not isinstance(address, str) or not address.strip():
        raise InputError(f"scheduler is {address!r}. Give its address, such as tcp://127.0.0.1:8786.")
    try:
        return Client(address.strip(), timeout=CONNECT_SECONDS, set_as_default=False)
    except Exception as error:  # Dask has a class for each way to fail
        raise InputError(
            f"No Dask scheduler answers at {address} ({str(error) or type(error).__name__}). Check "
            "the address, that `dask scheduler` runs there and, for tls://, the certificates."
        ) from None
