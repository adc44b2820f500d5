"""Carry out one stage of a plan."""

import math
import time
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from gpudm.backend import Array, placement_of
from gpudm.backend.ops import gather
from gpudm.backend.threads import spans
from gpudm.core.sharing import SharedWork, share_work
from gpudm.experiment.config.resolve import Config
from gpudm.experiment.measures import MetricSpec, MetricWithTables, Values, compute_metrics
from gpudm.experiment.plan.stages import Stage
from gpudm.experiment.store.recorder import FailedFastError, TrialRecorder
from gpudm.experiment.trial import Trial

METRIC_BATCH = 32


def _seeded(measure: MetricSpec, seed: int) -> MetricSpec:
    """A metric that draws rows takes the trial's seed, unless the config gives it one."""
    if "random_state" not in measure.metric.parameters:
        return measure
    return replace(measure, params={"random_state": seed} | measure.params)


class StageRun:
    """A metric that is cheaper for many fits at once waits for a group of trials.

    Its last digits depend on the group, so groups follow the config alone, whatever is cached.
    """

    keeps_folds = False  # for batches that a later run of the same stage brings

    def __init__(self, stage: Stage, config: Config, recorder: TrialRecorder) -> None:
        self._stage, self._config, self._place, self.recorder = stage, config, config.place, recorder
        self._batched = [measure for measure in config.measures if measure.is_batched]
        self._groups = [stage.trials[start:stop] for start, stop in spans(len(stage.trials), METRIC_BATCH)]
        self._outputs: dict[Trial, dict[str, Array]] = {}

    def run(self) -> None:
        stage = self._stage
        if not all(trial.is_finished for trial in stage.trials):
            stage.load()
        try:
            self._run_batches(stage.batches())
        except FailedFastError:
            self._finish_groups(early=True)
            raise
        self._finish_groups()
        stage.release()

    def _run_batches(self, batches: list[list[Trial]]) -> None:
        for position, batch in enumerate(batches, 1):
            if folds := self._stage.folds.get(batch[0].seed):
                more = self.keeps_folds or (
                    position < len(batches) and batches[position][0].seed == batch[0].seed
                )
                self._outputs |= self._config.task.cross_validate(self._stage, batch, self, more)
                if not more:
                    folds.forget()
            with share_work(batch) as work:
                for trial in batch:
                    if not trial.is_finished:
                        self._fit_on_all_rows(trial, work)
                        self._finish_groups()

    def _fit_on_all_rows(self, trial: Trial, work: SharedWork) -> None:
        self.recorder.started(trial)
        fit = partial(self._config.task.run_trial, self._stage, trial, self)
        model, outputs = trial.attempt(fit, self._place, work) or (None, {})
        work.done(trial)
        outputs |= self._outputs.pop(trial, {})
        if not trial.has_failed:
            self.recorder.fitted(trial, self._stage, model, outputs)
            self._outputs[trial] = {
                measure.varying_input: outputs[measure.varying_input] for measure in self._batched
            }
        if trial.has_failed or not self._batched:
            self.recorder.finished(trial)

    @cached_property
    def _common_inputs(self) -> dict[str, Any]:
        return self._config.task.metric_inputs(self._stage)

    def measure(self, trial: Trial, model: Any, outputs: dict[str, Array]) -> None:
        """Record the metrics of a fit on all rows, but for those that wait for a group."""
        now = [_seeded(one, trial.seed) for one in self._config.measures if not one.is_batched]
        inputs = labelled = self._common_inputs | outputs | {"random_state": trial.seed}
        from_target = self._config.task.target_inputs
        if "labelled" in inputs:
            rows = np.flatnonzero(inputs["labelled"])
            per_row = {name: inputs[name] for name in (*from_target, *outputs)}
            labelled = inputs | {
                name: gather(one, placement_of(one).put(rows)) for name, one in per_row.items()
            }
        values: Values = {}
        for one in now:
            values |= one.compute(
                inputs if set(from_target).isdisjoint(one.metric.inputs) else labelled, model
            )
        trial.record["metrics"] = values
        for value in values.values():
            if isinstance(value, MetricWithTables):
                trial.record.setdefault("metric_details", {}).update(value.tables)

    def _finish_groups(self, early: bool = False) -> None:
        while self._groups and (early or all(trial.is_fitted for trial in self._groups[0])):
            group = [trial for trial in self._groups.pop(0) if trial.is_fitted and not trial.has_failed]
            fresh = {trial: self._outputs.pop(trial) for trial in group if trial in self._outputs}
            if waiting := [trial for trial in group if not trial.is_finished]:
                for measure in self._batched:
                    self._compute_batch(measure, group, fresh)
            for trial in sorted(waiting, key=lambda trial: trial.has_failed):
                values = trial.record["metrics"]
                asked = {one.name: None for one in self._config.measures if one.name in values}
                trial.record["metrics"] = asked | values
                self.recorder.finished(trial)

    def _compute_batch(
        self, measure: MetricSpec, group: list[Trial], fresh: dict[Trial, dict[str, Array]]
    ) -> None:
        start, name, folder = time.perf_counter(), measure.varying_input, self.recorder.folder
        own = {trial: fresh[trial][name] if trial in fresh else folder.output(trial, name) for trial in group}
        own = {trial: self._place.put(output) for trial, output in own.items() if output is not None}
        values = [math.nan] * len(own)
        if len(own) > 1 and "metric" not in self._common_inputs:
            with suppress(Exception):  # each is then taken alone, which finds whose fault it is
                values = measure.compute_batch(self._common_inputs, list(own.values()))
        seconds_each = (time.perf_counter() - start) / sum(not trial.is_finished for trial in group)
        for (trial, output), value in zip(own.items(), values, strict=True):
            if not trial.is_finished:
                trial.add_seconds("seconds", seconds_each)
                alone = partial(compute_metrics, [measure], self._common_inputs | {name: output})
                taken = {measure.name: value} if math.isfinite(value) else trial.attempt(alone, self._place)
                trial.record["metrics"] |= taken or {}
