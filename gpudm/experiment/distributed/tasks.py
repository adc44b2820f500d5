"""What a worker is asked to do: a part of a stage, by the code that runs a whole one."""

import copy
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any, cast

from distributed import Queue, Reschedule, get_client, get_worker, secede
from distributed.protocol.serialize import to_serialize

from gpudm.backend import Array
from gpudm.errors import InputError
from gpudm.experiment.config.resolve import Config
from gpudm.experiment.distributed.messages import RunSpec, TrialUpdate
from gpudm.experiment.distributed.session import Session, TableName, session_of
from gpudm.experiment.distributed.spreading import DistributedTrial
from gpudm.experiment.execution import StageRun
from gpudm.experiment.plan.stages import Stage
from gpudm.experiment.plan.tables import LoadedTable
from gpudm.experiment.store.folder import TrialFiles
from gpudm.experiment.store.recorder import TrialRecorder
from gpudm.experiment.trial import Record, Trial

_SECONDS_BETWEEN_FOLDS = 0.5  # in telling the client of them
# A trial records the warnings of the whole process, so a worker runs one at a time.
_busy = threading.Lock()


class _TaskCancelledError(Exception):
    """The client has stopped, or is gone."""


class _RemoteRecorder(TrialRecorder):
    """Keeps a trial by sending it to the client, so that it need not wait for the rest of its batch."""

    def __init__(self, session: Session, queue: Queue) -> None:
        super().__init__(session.plan, session.folder, False, lambda *_: None)
        self._queue, self._worker, self._key = queue, get_worker(), get_worker().get_current_task()
        self._batched = [one.varying_input for one in session.plan.config.measures if one.is_batched]
        self._files: dict[Trial, TrialFiles] = {}
        self.fold: int | None = None  # the one at work
        self._sent: set[str] = set()
        self._next_report: dict[Trial, float] = {}

    def raise_if_cancelled(self) -> None:
        if self._worker.state.tasks[self._key].state == "cancelled":
            raise _TaskCancelledError

    def started(self, trial: Trial, where: str = "", fold: int | None = None) -> None:
        self.raise_if_cancelled()
        self.fold = fold
        if time.monotonic() >= self._next_report.get(trial, 0.0):
            self._next_report[trial] = time.monotonic() + _SECONDS_BETWEEN_FOLDS
            self._queue.put([trial.id, where])

    def fitted(self, trial: Trial, stage: Stage, model: Any, outputs: dict[str, Array]) -> None:
        super().fitted(trial, stage, model, outputs)
        if model is not None:
            self._files[trial] = self.folder.take_files(trial, self._sent)
        if self._batched:
            self._send(trial)

    def finished(self, trial: Trial) -> None:
        trial.is_fitted = trial.is_finished = True
        self._send(trial)

    def _send(self, trial: Trial) -> None:
        self.raise_if_cancelled()
        update = TrialUpdate(trial.record, trial.is_finished, self._files.pop(trial, None))
        # By value: a future whose worker dies while it waits in the queue is never answered.
        self._queue.put(to_serialize(update))


class _PartialStageRun(StageRun):
    """The stage's trials that are not marked as fitted, and then the metrics of `group`."""

    keeps_folds = True

    def __init__(
        self, stage: Stage, config: Config, recorder: TrialRecorder, group: dict[Trial, dict[str, Array]]
    ) -> None:
        super().__init__(stage, config, recorder)
        self._groups, self._outputs = [list(group)] if group else [], group


@contextmanager
def _working(spec: RunSpec) -> Iterator[tuple[Session, _RemoteRecorder]]:
    if not _busy.acquire(timeout=1):
        raise Reschedule
    try:
        session, queue = session_of(spec), Queue(spec.name, get_client())
        try:
            with session.activate(), suppress(_TaskCancelledError):
                yield session, _RemoteRecorder(session, queue)
        finally:
            queue.close()
    finally:
        _busy.release()


def _part_of(session: Session, stage_number: int, ids: list[str]) -> tuple[Stage, list[Trial]]:
    """Copies to work on: of the stage, in which all other trials count as finished, and of these trials."""
    trials = {trial.id: copy.copy(trial) for trial in session.plan.stages[stage_number].trials}
    for trial in trials.values():
        trial.is_fitted = trial.is_finished = True
    if not trials.keys() >= set(ids):  # an id covers the code
        raise InputError(
            f"The worker {get_worker().address} has other code than the client: of gpudm, of your own "
            "methods, or of a library that fits one. Install the same on every machine."
        )
    own = [trials[one] for one in ids]
    return replace(session.stage(stage_number, own[0].seed), trials=list(trials.values())), own


def fit_batch(spec: RunSpec, stage_number: int, ids: list[str], by_rows: bool) -> None:
    with _working(spec) as (session, recorder):
        stage, batch = _part_of(session, stage_number, ids)

        def table() -> TableName:
            return TableName(stage_number, batch[0].seed, recorder.fold)

        for trial in batch:
            trial.record, trial.is_fitted, trial.is_finished = copy.deepcopy(trial.record), False, False
        if by_rows:
            distributed = partial(
                DistributedTrial,
                spec=spec,
                table=cast(LoadedTable, stage.table),
                name_table=table,
                raise_if_cancelled=recorder.raise_if_cancelled,
            )
            stage.trials = [distributed(**vars(one)) if one in batch else one for one in stage.trials]
            secede()  # should the other workers die, their partitions must find a thread here
        _PartialStageRun(stage, session.plan.config, recorder, {}).run()


def measure_group(
    spec: RunSpec, stage_number: int, group: list[tuple[Record, bool, dict[str, Array]]]
) -> None:
    """Take the metrics that wait for a group. Of each trial: its record, whether it has them, its outputs."""
    with _working(spec) as (session, recorder):
        stage, trials = _part_of(session, stage_number, [record["id"] for record, _, _ in group])
        outputs = {}
        for trial, (record, is_finished, own) in zip(trials, group, strict=True):
            trial.record, trial.is_finished, outputs[trial] = copy.deepcopy(record), is_finished, own
        _PartialStageRun(stage, session.plan.config, recorder, outputs).run()
