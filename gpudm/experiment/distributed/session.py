"""A worker's own plan of a run, made from the config and the files as the client's was."""

import contextvars
import copy
import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from distributed import get_worker

import gpudm
from gpudm.backend import Array
from gpudm.backend.threads import use_threads
from gpudm.core.rows import ArrayRows, Memos, Rows
from gpudm.errors import InputError
from gpudm.experiment.config.resolve import resolve
from gpudm.experiment.distributed.messages import Order, Seat, version_fault
from gpudm.experiment.distributed.shards import Excerpt, ExcerptRows
from gpudm.experiment.plan.stages import Plan, PreparedStage, Stage, make_plan, on_its_device
from gpudm.experiment.store.folder import RunFolder

# A client that dies cannot say that its run is over.
_MOST_SESSIONS = 2
_sessions: dict[str, "Session"] = {}
_opening = threading.Lock()


class TableName(NamedTuple):
    """What a fit trains on."""

    stage_number: int
    seed: int
    fold: int | None  # None for all rows


def rows_of(features: Array) -> Rows:
    return features if isinstance(features, Rows) else ArrayRows(features)


class Session:
    def __init__(self, order: Order) -> None:
        if order.version != gpudm.__version__:
            raise InputError(f"It {version_fault(gpudm.__version__, order.version)}")
        self.config, self._digests = resolve(copy.deepcopy(order.document), order.budgets), order.digests
        self._threads = Seat.of(self.config).threads_among(order.seats)
        # What a trial saves is made here, and sent.
        scratch = Path(tempfile.mkdtemp(dir=get_worker().local_directory))
        weakref.finalize(self, shutil.rmtree, scratch, ignore_errors=True)
        self.folder = RunFolder(scratch, self.config) if order.has_folder else None
        self.memos: dict[str, Memos] = {}  # of the fit by rows that it helps with
        self._loaded = 0
        self._plan: Plan | None = None
        self._fold: tuple[TableName, Rows] | None = None
        self._excerpts: dict[tuple[TableName, int], ExcerptRows | None] = {}

    @property
    def plan(self) -> Plan:
        """Made on first use, since it reads and prepares every table whole."""
        with _opening, _naming_the_worker():
            # Apart from the caller's budget and spilling, as the client's plan was made.
            self._plan = self._plan or contextvars.Context().run(self._checked_plan)
            return self._plan

    def _checked_plan(self) -> Plan:
        with use_threads(self._threads):
            plan = make_plan(self.config)
        for table, digest in zip(plan.tables, self._digests, strict=True):
            if table.digest != digest:
                raise InputError(
                    f"{table.source.path or table.name} holds other data there than on the client. Give "
                    "every machine the same file at the same path, and leave it unchanged during the run."
                )
        return plan

    def stage(self, number: int, seed: int) -> Stage:
        """Ready to fit on. It stays so, with this seed's folds, until another is asked for."""
        stage, last = self.plan.stages[number], self.plan.stages[self._loaded]
        for folds in last.folds.values():
            if folds is not stage.folds.get(seed):
                folds.forget()
        if last is not stage:
            last.offload()
        stage.load()
        self._loaded = number
        return stage

    def rows(self, name: TableName, excerpt: Excerpt | None) -> Rows:
        """An excerpt that reads otherwise than the whole file did leaves the judgement to the whole file."""
        if excerpt:
            self._excerpts = {key: rows for key, rows in self._excerpts.items() if key[0] == name}
            if (key := (name, excerpt.start)) not in self._excerpts:
                self._excerpts[key] = excerpt.read(self.config)
            if rows := self._excerpts[key]:
                return rows
        stage = self.stage(name.stage_number, name.seed)
        assert isinstance(stage, PreparedStage)
        if name.fold is None:
            self._fold = None
            return rows_of(stage.training.features)
        if self._fold is None or self._fold[0] != name:
            self._fold = None  # before its successor takes as much again
            fold = stage.folds[name.seed].fold(name.fold, stage.prepare, stage.raw, self.config.place)
            self._fold = name, rows_of(fold.train.features)
        return self._fold[1]

    @contextmanager
    def at_work(self) -> Iterator[None]:
        with use_threads(self._threads), on_its_device(self.config):
            yield


@contextmanager
def _naming_the_worker() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"On the worker {get_worker().address}: {error}") from None


def session_of(order: Order) -> Session:
    with _opening, _naming_the_worker():
        if order.name not in _sessions:
            for name in list(_sessions)[: 1 - _MOST_SESSIONS]:
                forget(name)
            _sessions[order.name] = Session(order)
        return _sessions[order.name]


def open_ahead(order: Order) -> None:
    _ = session_of(order).plan


def forget(name: str) -> None:
    """A task that is still at work keeps the session until it ends."""
    _sessions.pop(name, None)
