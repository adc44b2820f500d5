"""The client's side of a run: hand out the batches, and keep each trial as its updates come."""

import time
import uuid
import warnings
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from distributed import Future, KilledWorker, Queue

import gpudm
from gpudm.backend import Array
from gpudm.backend.threads import spans
from gpudm.errors import InputError
from gpudm.experiment.distributed import session, tasks
from gpudm.experiment.distributed.cluster import POLL_SECONDS, DaskCluster
from gpudm.experiment.distributed.messages import RunSpec, TrialUpdate, WorkerInfo
from gpudm.experiment.distributed.spreading import is_read_in_shards, is_worth_distributing
from gpudm.experiment.execution import METRIC_BATCH
from gpudm.experiment.plan.stages import Plan
from gpudm.experiment.plugins.versions import plugins_in
from gpudm.experiment.store.recorder import FailedFastError, TrialRecorder
from gpudm.experiment.trial import Trial

_QUIET_SECONDS = 1.0  # without updates, before the client looks whether any worker is left
_FATAL = (
    "Each worker that ran it ended, most likely for lack of memory. Use fewer workers or a smaller model."
)


class _Job(NamedTuple):
    stage_number: int
    trials: list[Trial]
    is_fit: bool  # or else it takes a group's metrics
    by_rows: bool = False

    @property
    def pending(self) -> list[Trial]:
        return [trial for trial in self.trials if not (trial.is_fitted if self.is_fit else trial.is_finished)]


class ClusterRun:
    """Dask runs a task again if its worker dies. An update that comes twice counts once."""

    def __init__(
        self, cluster: DaskCluster, workers: list[WorkerInfo], plan: Plan, recorder: TrialRecorder
    ) -> None:
        self._cluster, self._client, self._plan, self._recorder = cluster, cluster.client, plan, recorder
        self._spec = RunSpec(
            f"gpudm-{uuid.uuid4().hex}",
            gpudm.__version__,
            plan.config.document.portable(),
            [table.digest for table in plan.tables],
            plan.config.budgets,
            workers,
            plugins_in(plan.config.document.values),
        )
        self._trials = {trial.id: trial for trial in plan.trials}
        self._batched = [one.varying_input for one in plan.config.measures if one.is_batched]
        self._groups = [
            _Job(number, stage.trials[start:stop], False)
            for number, stage in enumerate(plan.stages)
            for start, stop in spans(len(stage.trials), METRIC_BATCH)
            if self._batched
        ]
        self._waiting: list[_Job] = []  # each needs all workers
        self._leader: list[str] | None = None  # of those and their metrics, so that no other opens the table
        self._running: dict[Future[None], _Job] = {}

    def run(self) -> None:
        try:
            self._queue = Queue(self._spec.name, self._client)
            self._run_and_clean_up()
        except (OSError, CancelledError) as error:
            raise InputError(
                f"The cluster at {self._cluster.address} was lost ({error!r:.200}). "
                "Finished trials are kept; the same command goes on from there."
            ) from None

    def _run_and_clean_up(self) -> None:
        try:
            self._submit_all()
            self._poll()
        except FailedFastError:
            self._cancel()
            self._measure_groups(early=True)
            self._poll()
            raise
        finally:
            with suppress(OSError, CancelledError):
                self._cancel()
                self._queue.close()
                if self._cluster.local is None and self._client.status == "running":
                    self._client.run(session.forget, self._spec.name, on_error="ignore")

    def _submit_all(self) -> None:
        for trial in self._plan.trials:
            if trial.has_failed and not trial.is_finished:
                self._recorder.finished(trial)
        stages, workers = self._plan.stages, self._spec.workers
        jobs = [_Job(number, batch, True) for number, one in enumerate(stages) for batch in one.batches()]
        for job in jobs:
            if len(jobs) < len(workers) and is_worth_distributing(
                stages[job.stage_number], job.trials, workers
            ):
                self._waiting.append(job._replace(by_rows=True))
            else:
                self._submit(job)
        if self._waiting:
            self._leader = sorted(self._client.nthreads())[:1] or None
        # Helpers that need the whole table would otherwise open it only after the leader has.
        if not all(is_read_in_shards(stages[job.stage_number], job.trials) for job in self._waiting):
            self._opening = [
                self._client.submit(session.preload_plan, self._spec, workers=[worker], pure=False)
                for worker in self._client.nthreads()
            ]
        self._submit_ready()

    def _submit_ready(self) -> None:
        if not any(job.by_rows for job in self._running.values()):  # or Dask would find a helper for them
            self._measure_groups()
        if self._waiting and not self._running:
            self._submit(self._waiting.pop(0))

    def _submit(self, job: _Job) -> None:
        where, leader = (
            (self._spec, job.stage_number),
            self._leader if job.by_rows or not job.is_fit else None,
        )
        submit = partial(self._client.submit, workers=leader, allow_other_workers=bool(leader), pure=False)
        if job.is_fit:
            ids = [trial.id for trial in job.trials]
            future = submit(tasks.fit_batch, *where, ids, job.by_rows)
        else:
            group = [(trial.record, trial.is_finished, self._outputs_of(trial)) for trial in job.trials]
            with warnings.catch_warnings(action="ignore"):  # Dask's, that the labels are large
                future = submit(partial(tasks.measure_group, *where, group))
        self._running[future] = job

    def _outputs_of(self, trial: Trial) -> dict[str, Array]:
        return {name: self._recorder.folder.output(trial, name) for name in self._batched}

    def _measure_groups(self, early: bool = False) -> None:
        for group in list(self._groups):
            if early or all(trial.is_fitted for trial in group.trials):
                self._groups.remove(group)
                fitted = [trial for trial in group.trials if trial.is_fitted and not trial.has_failed]
                if (job := group._replace(trials=fitted)).pending:
                    self._submit(job)

    def _poll(self) -> None:
        last_message = time.monotonic()
        while self._running:
            ended = [future for future in self._running if future.done()]  # their updates are queued
            messages = self._queue.get(batch=True)
            for message in messages:
                self._on_message(message)
            for future in ended:
                self._on_done(future, self._running.pop(future))
            if messages or ended:
                self._submit_ready()
                last_message = time.monotonic()
            else:
                time.sleep(POLL_SECONDS)
            if time.monotonic() - last_message > _QUIET_SECONDS:
                self._cluster.ensure_workers()
                last_message = time.monotonic()

    def _on_message(self, update: TrialUpdate | tuple[str, str]) -> None:
        if not isinstance(update, TrialUpdate):
            trial_id, where = update
            self._recorder.started(self._trials[trial_id], where)
            return
        trial = self._trials[update.record["id"]]
        if trial.is_finished or (trial.is_fitted and not update.is_finished):
            return
        trial.record = update.record
        if not (trial.is_fitted or trial.has_failed):
            self._recorder.fitted_elsewhere(trial, update.files)
        if update.is_finished:
            self._recorder.finished(trial)

    def _on_done(self, future: Future[None], job: _Job) -> None:
        try:
            if future.status in ("error", "cancelled"):  # fetching a result would wait for a dead worker
                future.result()
        except KilledWorker:
            left = job.pending
            if len(left) > 1:  # one of them is to blame
                for trial in left:
                    self._submit(job._replace(trials=[trial]))
            elif left:
                left[0].fail(InputError(_FATAL))
                self._recorder.finished(left[0])
        else:
            if job.pending:  # its worker took it for cancelled
                self._submit(job._replace(trials=job.pending) if job.is_fit else job)

    def _cancel(self) -> None:
        """Workers stop before their next trial or fold."""
        for future in self._running:
            future.release()
        self._running.clear()
        self._waiting.clear()
