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
from gpudm.experiment.distributed.messages import RunSpec, WorkerInfo, version_fault
from gpudm.experiment.distributed.shards import Shard, ShardRows
from gpudm.experiment.plan.stages import Plan, PreparedStage, Stage, make_plan, on_its_device
from gpudm.experiment.plugins.versions import load_on_worker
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
    def __init__(self, spec: RunSpec) -> None:
        if spec.version != gpudm.__version__:
            raise InputError(f"It {version_fault(gpudm.__version__, spec.version)}")
        load_on_worker(spec.plugins)
        self.config, self._digests = resolve(copy.deepcopy(spec.document), spec.budgets), spec.digests
        self._threads = WorkerInfo.of(self.config).threads_among(spec.workers)
        # What a trial saves is made here, and sent.
        scratch = Path(tempfile.mkdtemp(dir=get_worker().local_directory))
        weakref.finalize(self, shutil.rmtree, scratch, ignore_errors=True)
        self.folder = RunFolder(scratch, self.config)
        self.memos: dict[str, Memos] = {}  # of the fit by rows that it helps with
        self._loaded = 0
        self._plan: Plan | None = None
        self._fold: tuple[TableName, Rows] | None = None
        self._shards: dict[tuple[TableName, int], ShardRows | None] = {}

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

    def rows(self, name: TableName, shard: Shard | None) -> Rows:
        """A shard that reads otherwise than the whole file did leaves the judgement to the whole file."""
        if shard:
            self._shards = {key: rows for key, rows in self._shards.items() if key[0] == name}
            if (key := (name, shard.start)) not in self._shards:
                self._shards[key] = shard.read(self.config)
            if rows := self._shards[key]:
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
    def activate(self) -> Iterator[None]:
        with use_threads(self._threads), on_its_device(self.config):
            yield


@contextmanager
def _naming_the_worker() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"On the worker {get_worker().address}: {error}") from None


def session_of(spec: RunSpec) -> Session:
    with _opening, _naming_the_worker():
        if spec.name not in _sessions:
            for name in list(_sessions)[: 1 - _MOST_SESSIONS]:
                forget(name)
            _sessions[spec.name] = Session(spec)
        return _sessions[spec.name]


def preload_plan(spec: RunSpec) -> None:
    _ = session_of(spec).plan


def forget(name: str) -> None:
    """A task that is still at work keeps the session until it ends."""
    _sessions.pop(name, None)
