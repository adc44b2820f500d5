"""Carry out one stage of a plan."""

import math
import time
import warnings
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from gpudm.backend import Array
from gpudm.backend.threads import spans
from gpudm.core.sharing import SharedWork, share_work
from gpudm.core.streaming import StreamedRows, placed
from gpudm.errors import GpudmWarning
from gpudm.experiment.config.resolve import Config
from gpudm.experiment.measures import Detailed, Measure, take_all
from gpudm.experiment.metric_inputs import common_inputs
from gpudm.experiment.plan.stages import Stage
from gpudm.experiment.store.recorder import FailedFastError, Keeper
from gpudm.experiment.tasks.classify.trials import Validator
from gpudm.experiment.trial import Trial

MOST_TOGETHER = 32


def load(stage: Stage, config: Config) -> None:
    """Put the stage's tables where its trials read them."""
    task, place = config.task, config.place
    features = (
        placed(stage.training.features, place)
        if task.is_on_numbers
        else task.fit_input(stage.table.dataset, place)
    )
    features = features.stored() if isinstance(features, StreamedRows) else features
    stage.training = stage.training._replace(features=features)
    stage.raw = None if stage.raw is None else placed(stage.raw, place)


def _seeded(measure: Measure, seed: int) -> Measure:
    """A metric that draws rows takes the trial's seed, unless the config gives it one."""
    if "random_state" not in measure.metric.parameters:
        return measure
    return replace(measure, params={"random_state": seed} | measure.params)


class StageRun:
    """A metric that is cheaper for many fits at once waits for a group of trials.

    Its last digits depend on the group, so groups follow the config alone, whatever is cached.
    """

    keeps_folds = False  # for batches that a later run of the same stage brings

    def __init__(self, stage: Stage, config: Config, keeper: Keeper) -> None:
        self._stage, self._config, self._place, self._keeper = stage, config, config.place, keeper
        self._validator = Validator(stage, config.place, keeper)
        self._late = [measure for measure in config.measures if measure.is_taken_together]
        self._groups = [stage.trials[start:stop] for start, stop in spans(len(stage.trials), MOST_TOGETHER)]
        self._outputs: dict[Trial, dict[str, Array]] = {}

    def run(self) -> None:
        stage = self._stage
        if not all(trial.is_finished for trial in stage.trials):
            load(stage, self._config)
        try:
            self._run_batches(stage.batches())
        except FailedFastError:
            self._finish_groups(early=True)
            raise
        self._finish_groups()
        stage.training, stage.raw = stage.training._replace(features=None), None

    def _run_batches(self, batches: list[list[Trial]]) -> None:
        for position, batch in enumerate(batches, 1):
            if folds := self._stage.folds.get(batch[0].seed):
                more = self.keeps_folds or (
                    position < len(batches) and batches[position][0].seed == batch[0].seed
                )
                self._outputs |= self._validator.validate(batch, folds, keep=more)
                if not more:
                    folds.forget()
            with share_work(batch) as work:
                for trial in batch:
                    if not trial.is_finished:
                        self._fit_on_all_rows(trial, work)
                        self._finish_groups()

    def _fit_on_all_rows(self, trial: Trial, work: SharedWork) -> None:
        self._keeper.started(trial)
        step = self._validator.fit_on_all_rows if self._stage.classes else self._fit
        model, outputs = trial.attempt(partial(step, trial), self._place, work) or (None, {})
        work.done(trial)
        outputs |= self._outputs.pop(trial, {})
        if not trial.has_failed:
            self._keeper.fitted(trial, self._stage, model, outputs)
            self._outputs[trial] = {measure.own_input: outputs[measure.own_input] for measure in self._late}
        if trial.has_failed or not self._late:
            self._keeper.finished(trial)

    @cached_property
    def _common_inputs(self) -> dict[str, Any]:
        return common_inputs(self._stage, self._config)

    def _fit(self, trial: Trial) -> tuple[Any, dict[str, Array]]:
        task, stage = self._config.task, self._stage
        model, outputs, figures = task.answer(
            partial(trial.fit, self._place), stage.training, stage.table.truth
        )
        if reason := task.why_degenerate(outputs):
            trial.record["degenerate"] = reason
            warnings.warn(f"This result cannot be the best: {reason}.", GpudmWarning, stacklevel=1)
        now = [_seeded(one, trial.seed) for one in self._config.measures if not one.is_taken_together]
        values = take_all(now, self._common_inputs | outputs | {"random_state": trial.seed}, model)
        trial.record |= {"metrics": values | figures} | task.details(model)
        for value in values.values():
            if isinstance(value, Detailed):
                trial.record.setdefault("metric_details", {}).update(value.tables)
        return model, outputs

    def _finish_groups(self, early: bool = False) -> None:
        while self._groups and (early or all(trial.is_fitted for trial in self._groups[0])):
            group = [trial for trial in self._groups.pop(0) if trial.is_fitted and not trial.has_failed]
            fresh = {trial: self._outputs.pop(trial) for trial in group if trial in self._outputs}
            if waiting := [trial for trial in group if not trial.is_finished]:
                for measure in self._late:
                    self._take_together(measure, group, fresh)
            for trial in sorted(waiting, key=lambda trial: trial.has_failed):
                values = trial.record["metrics"]
                asked = {one.name: None for one in self._config.measures if one.name in values}
                trial.record["metrics"] = asked | values
                self._keeper.finished(trial)

    def _take_together(
        self, measure: Measure, group: list[Trial], fresh: dict[Trial, dict[str, Array]]
    ) -> None:
        start, name, folder = time.perf_counter(), measure.own_input, self._keeper.folder
        own = {
            trial: fresh[trial][name] if trial in fresh else folder and folder.output(trial, name)
            for trial in group
        }
        own = {trial: self._place.put(output) for trial, output in own.items() if output is not None}
        values = [math.nan] * len(own)
        if len(own) > 1 and "metric" not in self._common_inputs:
            with suppress(Exception):  # each is then taken alone, which finds whose fault it is
                values = measure.take_together(self._common_inputs, list(own.values()))
        seconds_each = (time.perf_counter() - start) / sum(not trial.is_finished for trial in group)
        for (trial, output), value in zip(own.items(), values, strict=True):
            if not trial.is_finished:
                trial.add_seconds("seconds", seconds_each)
                alone = partial(take_all, [measure], self._common_inputs | {name: output})
                taken = {measure.name: value} if math.isfinite(value) else trial.attempt(alone, self._place)
                trial.record["metrics"] |= taken or {}
