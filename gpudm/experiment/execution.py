"""Carry out one stage of a plan."""

import math
import time
import warnings
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

from sklearn.utils import get_tags

from gpudm.backend import Array
from gpudm.backend.threads import spans
from gpudm.core.sharing import SharedWork, share_work
from gpudm.errors import GpudmWarning
from gpudm.experiment.config import Config
from gpudm.experiment.folds import Classes, Fold, Folds, HeldOut
from gpudm.experiment.keeper import FailedFastError, Keeper
from gpudm.experiment.measures import Detailed, Measure, mean_and_spread, take_all
from gpudm.experiment.plan import Stage
from gpudm.experiment.tables import fit_preparation
from gpudm.experiment.trial import Trial

MOST_TOGETHER = 32


class StageRun:
    """A metric that is cheaper for many fits at once waits for a group of trials.

    Its last digits depend on the group, so groups follow the config alone, whatever is cached.
    """

    def __init__(self, stage: Stage, config: Config, keeper: Keeper) -> None:
        self._stage, self._config, self._place, self._keeper = stage, config, config.place, keeper
        self._late = [measure for measure in config.measures if measure.is_taken_together]
        self._groups = [stage.trials[start:stop] for start, stop in spans(len(stage.trials), MOST_TOGETHER)]
        self._outputs: dict[Trial, dict[str, Array]] = {}

    def run(self) -> None:
        stage = self._stage
        if not all(trial.is_finished for trial in stage.trials):
            task, dataset = self._config.task, stage.table.dataset
            stage.features = (
                self._place.put(stage.features)
                if task.is_on_numbers
                else task.fit_input(dataset, self._place)
            )
            stage.raw = None if stage.raw is None else self._place.put(stage.raw)
        try:
            self._run_batches(stage.batches())
        except FailedFastError:
            self._finish_groups(early=True)
            raise
        self._finish_groups()
        stage.features = stage.raw = None

    def _run_batches(self, batches: list[list[Trial]]) -> None:
        for position, batch in enumerate(batches, 1):
            if folds := self._stage.folds.get(batch[0].seed):
                more = position < len(batches) and batches[position][0].seed == batch[0].seed
                self._validate(batch, folds, keep=more)
                if not more:
                    folds.forget()
            with share_work(batch) as work:
                for trial in batch:
                    if not trial.is_finished:
                        self._fit_on_all_rows(trial, work)
                        self._finish_groups()

    def _validate(self, batch: list[Trial], folds: Folds, keep: bool) -> None:
        """Fold by fold, so that the batch shares each fold's work and only one fold's is held."""
        place, outcomes = self._place, {trial: list[Any]() for trial in batch}
        confusions: dict[Trial, Array] = {}
        held_out = {trial: HeldOut(len(folds.classes.codes)) for trial in batch}

        def score(trial: Trial, fold: Fold) -> None:
            model = trial.fit(place, fold.columns, fold.train, fold.labels)
            guesses = folds.classes.guess(model, fold.test, fold.truth)
            held_out[trial].add(fold.test_rows, guesses)
            outcomes[trial].append(folds.outcome(guesses, fold.where))
            if (counts := folds.classes.confusion(guesses)) is not None:
                confusions[trial] = confusions.get(trial, 0) + counts

        def summarise(trial: Trial) -> None:
            trial.record |= folds.summary(outcomes[trial])
            self._outputs[trial] = held_out.pop(trial).outputs()
            if trial in confusions:
                trial.record["confusion_matrix"] = confusions[trial].tolist()

        prepared = folds.prepared(self._stage.steps, self._stage.raw, place, keep)
        while alive := [trial for trial in batch if not trial.has_failed]:
            try:
                fold = next(prepared)
            except StopIteration:
                break
            except Exception as error:
                for trial in alive:
                    trial.fail(error, " while preparing a fold")
                break
            with share_work(alive) as work:
                for trial in alive:
                    self._keeper.started(trial, fold.where)
                    trial.attempt(partial(score, trial, fold), place, work, fold.where)
                    work.done(trial)
                    if trial.has_failed:
                        self._keeper.finished(trial)
        for trial in batch:
            trial.attempt(partial(summarise, trial), place)

    def _fit_on_all_rows(self, trial: Trial, work: SharedWork) -> None:
        self._keeper.started(trial)
        classes = self._stage.classes
        step = partial(self._fit_classifier, trial, classes) if classes else partial(self._fit, trial)
        model = trial.attempt(step, self._place, work)
        work.done(trial)
        outputs = self._outputs.pop(trial, {})
        if not trial.has_failed:
            self._keeper.fitted(trial, self._stage, model, outputs)
            self._outputs[trial] = {measure.own_input: outputs[measure.own_input] for measure in self._late}
        if trial.has_failed or not self._late:
            self._keeper.finished(trial)

    def _fit_classifier(self, trial: Trial, classes: Classes) -> Any:
        stage, test = self._stage, self._stage.table.dataset.test
        if test is None and self._keeper.folder is None:  # nothing would use the model
            return None
        model = trial.fit(self._place, stage.preparation.columns, stage.features, classes.labels)
        if test is not None:
            guesses = classes.guess(model, self._place.put(stage.test), classes.codes_of(test.target))
            answers = {"test_predictions": guesses.predictions, "test_scores": guesses.scores}
            self._outputs.setdefault(trial, {}).update({k: v for k, v in answers.items() if v is not None})
            values = classes.measure(guesses, " on the test file")
            trial.record |= {"test_metrics": values} if stage.folds else mean_and_spread([values])
            if (counts := classes.confusion(guesses)) is not None:
                trial.record["test_confusion_matrix" if stage.folds else "confusion_matrix"] = counts.tolist()
        return model

    @cached_property
    def _common_inputs(self) -> dict[str, Any]:
        """All trials are measured on the config's preparation, also those fitted on fewer steps."""
        stage, config = self._stage, self._config
        inputs = {"features": stage.features, "fitted_on": stage.features, **stage.table.truth}
        if not any("features" in measure.metric.inputs for measure in config.measures):
            return inputs
        if get_tags(stage.trials[0].choice.build()).input_tags.pairwise:
            return inputs | {"metric": "precomputed"}
        steps = stage.steps if config.asks_for_steps else config.preparations(stage.trials[0].seed)[0]
        if len(steps) != len(stage.steps) or any(column.is_nominal for column in stage.preparation.columns):
            steps = [*steps, *config.steps_to_numbers()] if config.asks_for_steps else steps
            dataset = stage.table.dataset
            inputs["features"] = fit_preparation(steps, dataset, self._place.put(dataset.features))[1]
        return inputs

    def _fit(self, trial: Trial) -> Any:
        model = trial.fit(self._place, self._stage.preparation.columns, self._stage.features)
        task = self._config.task
        outputs, figures = task.outputs(model)
        if reason := task.why_degenerate(outputs):
            trial.record["degenerate"] = reason
            warnings.warn(f"This result cannot be the best: {reason}.", GpudmWarning, stacklevel=1)
        now = [measure for measure in self._config.measures if not measure.is_taken_together]
        values = take_all(now, self._common_inputs | outputs | {"random_state": trial.seed}, model)
        trial.record |= {"metrics": values | figures} | task.details(model)
        for value in values.values():
            if isinstance(value, Detailed):
                trial.record.setdefault("metric_details", {}).update(value.tables)
        self._outputs[trial] = outputs
        return model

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
