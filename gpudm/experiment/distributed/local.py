"""Workers on this machine, for the length of one run."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import dask.config
from distributed import Client, LocalCluster, Security

from gpudm.backend import Placement
from gpudm.backend.devices import count_gpus
from gpudm.backend.threads import thread_count
from gpudm.errors import InputError

LOOPBACK = "127.0.0.1"
_THREAD_SETTINGS = ("GPUDM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_LOG_SHOWN = 1000


def worker_settings(count: int, place: Placement, may_choose_card: bool) -> list[dict[str, str]]:
    """Each worker's environment. Where it has a card of its own, it sees that one alone."""
    settings: list[dict[str, str]] = [{}] * count
    if place.is_gpu and may_choose_card:
        n_cards, visible = count_gpus(place.backend)[0], os.environ.get("CUDA_VISIBLE_DEVICES")
        cards = visible.split(",") if visible else list(map(str, range(n_cards)))
        settings = [{"CUDA_VISIBLE_DEVICES": card.strip()} for card in cards[: min(count, n_cards)]]
    threads = dict.fromkeys(_THREAD_SETTINGS, str(max(1, thread_count() // len(settings))))
    return [own | threads for own in settings]


class LocalWorkers:
    """Dask's own launcher would import the user's script again in each worker, and change our environment."""

    def __init__(self, address: str, folder: Path, security: Any, settings: list[dict[str, str]]) -> None:
        self._log = folder / "workers.log"
        self._command = [
            *(sys.executable, "-P", str(Path(__file__).with_name("_local_worker.py")), address, "--no-nanny"),
            *("--host", LOOPBACK, "--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0"),
            *("--nthreads", "1", "--memory-limit", "0", "--death-timeout", "60"),
            *("--local-directory", str(folder)),
        ]
        common = {
            "PYTHONPATH": os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path),
            # Not as files, which would outlive a run that is killed.
            "DASK_DISTRIBUTED__COMM__TLS__CA_FILE": security.tls_ca_file,
            "DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT": security.tls_worker_cert,
            "DASK_DISTRIBUTED__COMM__TLS__WORKER__KEY": security.tls_worker_key,
            "DASK_DISTRIBUTED__WORKER__HTTP__ROUTES": "[]",
            "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
        }
        self._environments = [os.environ | common | own for own in settings]
        self.processes = [self._start(environment) for environment in self._environments]

    def _start(self, environment: dict[str, str]) -> subprocess.Popen[bytes]:
        with self._log.open("ab") as log:
            return subprocess.Popen(
                self._command, env=environment, stdin=subprocess.PIPE, stdout=log, stderr=log
            )

    def raise_if_dead(self) -> None:
        if any(process.poll() is not None for process in self.processes):
            tail = self._log.read_text(errors="replace")[-_LOG_SHOWN:].strip()
            raise InputError(f"A worker could not start. Its log ends with:\n{tail}")

    def restart_dead(self) -> None:
        for at, process in enumerate(self.processes):
            if process.poll() is not None:
                _reap(process)
                self.processes[at] = self._start(self._environments[at])

    def end(self) -> None:
        """They hold nothing that needs saving."""
        for process in self.processes:
            process.kill()
        for process in self.processes:
            _reap(process)


def _reap(process: subprocess.Popen[bytes]) -> None:
    with process:  # closes its pipe, and waits
        pass


@contextmanager
def local_cluster(settings: list[dict[str, str]]) -> Iterator[tuple[Client, LocalWorkers]]:
    """Whoever reaches a scheduler can run code, and any user of a machine reaches loopback: hence TLS."""
    security = Security.temporary()
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="gpudm-", ignore_cleanup_errors=True))
        with dask.config.set({"distributed.scheduler.http.routes": []}):
            cluster = LocalCluster(
                n_workers=0,
                host=LOOPBACK,
                security=security,
                dashboard_address=f"{LOOPBACK}:0",
                scheduler_kwargs={"dashboard": False},
                silence_logs=False,
            )
        stack.enter_context(cluster)
        workers = LocalWorkers(cluster.scheduler_address, Path(folder), security, settings)
        stack.callback(workers.end)
        client = Client(cluster, set_as_default=False)
        stack.callback(client.close)
        yield client, workers
