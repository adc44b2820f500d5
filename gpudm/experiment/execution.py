"""Carry out one stage of a plan."""

import math
import time
from contextlib import suppress
from functools import partial
from typing import Any

from gpudm.backend import Array
from gpudm.backend.threads import spans
from gpudm.core.sharing import SharedWork, share_work
from gpudm.experiment.config import Config
from gpudm.experiment.folds import Classes, Fold, Folds
from gpudm.experiment.keeper import FailedFastError, Keeper
from gpudm.experiment.measures import Measure, mean_and_spread, take_all
from gpudm.experiment.plan import Stage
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
            stage.features = self._place.put(stage.features)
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

        def score(trial: Trial, fold: Fold) -> None:
            guesses = folds.classes.guess(trial.fit(place, fold.train, fold.labels), fold.test, fold.truth)
            outcomes[trial].append(folds.outcome(guesses, fold.where))
            if (counts := folds.classes.confusion(guesses)) is not None:
                confusions[trial] = confusions.get(trial, 0) + counts

        def summarise(trial: Trial) -> None:
            trial.record |= folds.summary(outcomes[trial])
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
        if not trial.has_failed:
            self._keeper.fitted(trial, self._stage, model, self._outputs.get(trial, {}))
        if trial.has_failed or not self._late:
            self._keeper.finished(trial)

    def _fit_classifier(self, trial: Trial, classes: Classes) -> Any:
        stage, test = self._stage, self._stage.table.dataset.test
        if test is None and self._keeper.folder is None:  # nothing would use the model
            return None
        model = trial.fit(self._place, stage.features, classes.labels)
        if test is not None:
            guesses = classes.guess(model, self._place.put(stage.test), classes.codes_of(test.target))
            values = classes.measure(guesses, " on the test file")
            trial.record |= {"test_metrics": values} if stage.folds else mean_and_spread([values])
            if (counts := classes.confusion(guesses)) is not None:
                trial.record["test_confusion_matrix" if stage.folds else "confusion_matrix"] = counts.tolist()
        return model

    @property
    def _common_inputs(self) -> dict[str, Array]:
        return {"features": self._stage.features, **self._stage.table.truth}

    def _fit(self, trial: Trial) -> Any:
        model = trial.fit(self._place, self._stage.features)
        outputs, figures = self._config.task.outputs(model)
        now = [measure for measure in self._config.measures if not measure.is_taken_together]
        trial.record["metrics"] = take_all(now, self._common_inputs | outputs, model) | figures
        self._outputs[trial] = {measure.own_input: outputs[measure.own_input] for measure in self._late}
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
        if len(own) > 1:
            with suppress(Exception):  # each is then taken alone, which finds whose fault it is
                values = measure.take_together(self._common_inputs, list(own.values()))
        seconds_each = (time.perf_counter() - start) / sum(not trial.is_finished for trial in group)
        for (trial, output), value in zip(own.items(), values, strict=True):
            if not trial.is_finished:
                trial.add_seconds("seconds", seconds_each)
                alone = partial(take_all, [measure], self._common_inputs | {name: output})
                taken = {measure.name: value} if math.isfinite(value) else trial.attempt(alone, self._place)
                trial.record["metrics"] |= taken or {}
