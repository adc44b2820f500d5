"""A worker's own plan of a run, made from the config and the files as the client's was."""

import copy
import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import joblib
from distributed import get_worker

import gpudm
from gpudm.backend.threads import thread_count, use_threads
from gpudm.errors import InputError
from gpudm.experiment.config import resolve
from gpudm.experiment.distributed.order import Order, Seat, version_fault
from gpudm.experiment.folder import RunFolder
from gpudm.experiment.plan import make_plan, on_its_device

# A client that dies cannot say that its run is over.
_MOST_SESSIONS = 2
_sessions: dict[str, "Session"] = {}
_opening = threading.Lock()


class Session:
    def __init__(self, order: Order) -> None:
        if order.version != gpudm.__version__:
            raise InputError(f"It {version_fault(gpudm.__version__, order.version)}")
        config = resolve(copy.deepcopy(order.document))
        seat = Seat.of(config)
        on_machine = sum(other.machine == seat.machine for other in order.seats) or 1
        # Dask sets OMP_NUM_THREADS to 1 for every worker, so that says nothing of the user's wishes.
        is_set = os.environ.get("GPUDM_THREADS")
        self._threads = thread_count() if is_set else max(1, joblib.cpu_count() // on_machine)
        with use_threads(self._threads):
            self.plan = make_plan(replace(config, budget=config.budget // (order.seats.count(seat) or 1)))
        for table, digest in zip(self.plan.tables, order.digests, strict=True):
            if table.digest != digest:
                raise InputError(
                    f"{table.source.path or table.name} holds other data there than on the client. Give "
                    "every machine the same file at the same path, and leave it unchanged during the run."
                )
        self.planned = {trial: copy.deepcopy(trial.record) for trial in self.plan.trials}
        # What a trial saves is made here, and sent.
        scratch = Path(tempfile.mkdtemp(dir=get_worker().local_directory))
        weakref.finalize(self, shutil.rmtree, scratch, ignore_errors=True)
        self.folder = RunFolder(scratch, self.plan.config) if order.has_folder else None

    @contextmanager
    def at_work(self) -> Iterator[None]:
        with use_threads(self._threads), on_its_device(self.plan.config):
            yield


def session_of(order: Order) -> Session:
    with _opening:
        if order.name not in _sessions:
            for name in list(_sessions)[: 1 - _MOST_SESSIONS]:
                forget(name)
            try:
                _sessions[order.name] = Session(order)
            except InputError as error:
                raise InputError(f"On the worker {get_worker().address}: {error}") from None
        return _sessions[order.name]


def forget(name: str) -> None:
    """A task that is still at work keeps the session until it ends."""
    _sessions.pop(name, None)
