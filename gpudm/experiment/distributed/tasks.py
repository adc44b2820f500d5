"""What a worker is asked to do: a part of a stage, by the code that runs a whole one."""

import copy
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from distributed import Queue, Reschedule, get_client, get_worker

from gpudm.backend import Array, to_host
from gpudm.experiment.distributed.order import News, Order
from gpudm.experiment.distributed.session import Session, session_of
from gpudm.experiment.execution import StageRun
from gpudm.experiment.folder import TrialFiles
from gpudm.experiment.keeper import Keeper
from gpudm.experiment.plan import Stage
from gpudm.experiment.trial import Record, Trial

_SECONDS_BETWEEN_FOLDS = 0.5  # in telling the client of them
# A trial records the warnings of the whole process, so a worker runs one at a time.
_busy = threading.Lock()


class _UnwantedError(Exception):
    """The client has stopped, or is gone."""


class _Sender(Keeper):
    """Keeps a trial by sending it to the client, so that it need not wait for the rest of its batch."""

    def __init__(self, session: Session, queue: Queue) -> None:
        super().__init__(session.plan, session.folder, False, lambda *_: None)
        self._queue, self._worker, self._key = queue, get_worker(), get_worker().get_current_task()
        self._late = [one.own_input for one in session.plan.config.measures if one.is_taken_together]
        self._files: dict[Trial, TrialFiles] = {}
        self._sent: set[str] = set()
        self._told: dict[Trial, float] = {}

    def started(self, trial: Trial, where: str = "") -> None:
        if self._worker.state.tasks[self._key].state == "cancelled":
            raise _UnwantedError
        if time.monotonic() >= self._told.get(trial, 0.0):
            self._told[trial] = time.monotonic() + _SECONDS_BETWEEN_FOLDS
            self._queue.put([trial.id, where])

    def fitted(self, trial: Trial, stage: Stage, model: Any, outputs: dict[str, Array]) -> None:
        super().fitted(trial, stage, model, outputs)
        if self.folder and model is not None:
            self._files[trial] = self.folder.take_files(trial, self._sent)
        if self._late:
            self._send(trial, {name: to_host(outputs[name]) for name in self._late})

    def finished(self, trial: Trial) -> None:
        trial.is_fitted = trial.is_finished = True
        self._send(trial, {})

    def _send(self, trial: Trial, outputs: dict[str, Array]) -> None:
        news = News(trial.record, trial.is_finished, self._files.pop(trial, None), outputs)
        self._queue.put(self._queue.client.scatter([news], hash=False)[0])


class _Part(StageRun):
    """The stage's trials that are not marked as fitted, and then the metrics of `group`."""

    def __init__(
        self, session: Session, stage: Stage, keeper: Keeper, group: dict[Trial, dict[str, Array]]
    ) -> None:
        super().__init__(replace(stage), session.plan.config, keeper)  # a run lets go of its stage's table
        self._groups, self._outputs = [list(group)] if group else [], group


@contextmanager
def _working(order: Order) -> Iterator[tuple[Session, _Sender]]:
    if not _busy.acquire(timeout=1):
        raise Reschedule
    try:
        session, queue = session_of(order), Queue(order.name, get_client())
        for trial in session.plan.trials:
            trial.is_fitted = trial.is_finished = True
        try:
            with session.at_work(), suppress(_UnwantedError):
                yield session, _Sender(session, queue)
        finally:
            queue.close()
    finally:
        _busy.release()


def fit_batch(order: Order, stage_number: int, ids: list[str]) -> None:
    with _working(order) as (session, sender):
        stage = session.plan.stages[stage_number]
        by_id = {trial.id: trial for trial in stage.trials}
        for trial in map(by_id.__getitem__, ids):
            trial.record = copy.deepcopy(session.planned[trial])
            trial.is_fitted = trial.is_finished = False
        _Part(session, stage, sender, {}).run()


def measure_group(
    order: Order, stage_number: int, group: list[tuple[Record, bool, dict[str, Array]]]
) -> None:
    """Take the metrics that wait for a group. Of each trial: its record, whether it has them, its outputs."""
    with _working(order) as (session, sender):
        stage, outputs = session.plan.stages[stage_number], {}
        by_id = {trial.id: trial for trial in stage.trials}
        for record, is_finished, own in group:
            trial = by_id[record["id"]]
            trial.record, trial.is_finished, outputs[trial] = copy.deepcopy(record), is_finished, own
        _Part(session, stage, sender, outputs).run()
