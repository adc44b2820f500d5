"""Carry out a plan, a stage at a time. Each trial is handed over the moment it is finished."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from gpudm.core.sharing import SharedWork, share_work
from gpudm.experiment.config import Config
from gpudm.experiment.folds import Classes, Fold, Folds
from gpudm.experiment.measures import Measure, Values, mean_and_spread, take_all
from gpudm.experiment.plan import Stage
from gpudm.experiment.trial import Trial

# Fits wait for a metric that is cheaper for many at once. An interruption loses those, so few do.
MOST_WAITING = 32
_LONGEST_WAIT_SECONDS = 10.0


class _Waiting(NamedTuple):
    trial: Trial
    inputs: dict[str, Any]


@dataclass
class StageRun:
    stage: Stage
    config: Config
    started: Callable[[Trial, str], None]  # and where: in which fold, or nothing
    save_model: Callable[[Trial, Any], None] | None
    finished: Callable[[Trial], None]
    _waiting: list[_Waiting] = field(default_factory=list)

    def run(self) -> None:
        stage, place = self.stage, self.config.place
        batches = stage.batches()
        if batches:
            stage.features = place.put(stage.features)
            stage.raw = None if stage.raw is None else place.put(stage.raw)
        for position, batch in enumerate(batches, 1):
            if folds := stage.folds.get(batch[0].seed):
                more = position < len(batches) and batches[position][0].seed == batch[0].seed
                self._validate(batch, folds, keep=more)
                if not more:
                    folds.forget()
            with share_work(batch) as work:
                for trial in batch:
                    if not trial.is_finished:
                        self._fit_on_all_rows(trial, work)
        self._measure_waiting()
        stage.features = stage.raw = None

    def _validate(self, batch: list[Trial], folds: Folds, keep: bool) -> None:
        """Fold by fold, so that the batch shares each fold's work and only one fold's is held."""
        place, outcomes = self.config.place, {trial: list[Any]() for trial in batch}

        def score(trial: Trial, fold: Fold) -> None:
            guesses = folds.classes.guess(trial.fit(place, fold.train, fold.labels), fold.test, fold.truth)
            outcomes[trial].append(folds.outcome(guesses, fold.where))

        def summarise(trial: Trial) -> None:
            trial.record |= folds.summary(outcomes[trial])

        prepared = folds.prepared(self.stage.steps, self.stage.raw, place, keep)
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
                    self.started(trial, fold.where)
                    trial.attempt(partial(score, trial, fold), place, work, fold.where)
                    work.done(trial)
                    if trial.has_failed:
                        self.finished(trial)
        for trial in batch:
            trial.attempt(partial(summarise, trial), place)

    def _fit_on_all_rows(self, trial: Trial, work: SharedWork) -> None:
        stage = self.stage
        self.started(trial, "")
        step = (
            partial(self._fit_classifier, trial, stage.classes)
            if stage.classes
            else partial(self._fit, trial)
        )
        model, inputs = trial.attempt(step, self.config.place, work) or (None, None)
        work.done(trial)
        if model is not None and self.save_model:
            self.save_model(trial, model)
        if inputs is not None and self._late_measures:
            self._waiting.append(_Waiting(trial, inputs))
            seconds = sum(waiting.trial.record["seconds"] for waiting in self._waiting)
            if len(self._waiting) >= MOST_WAITING or seconds > _LONGEST_WAIT_SECONDS:
                self._measure_waiting()
            return
        self._measure_waiting()  # so that --fail-fast keeps the earlier fits
        self.finished(trial)

    def _fit_classifier(self, trial: Trial, classes: Classes) -> tuple[Any, None]:
        stage, place, test = self.stage, self.config.place, self.stage.table.dataset.test
        if test is None and self.save_model is None:
            return None, None
        model = trial.fit(place, stage.features, classes.labels)
        if test is not None:
            guesses = classes.guess(model, place.put(stage.test), classes.codes_of(test.target))
            values = classes.measure(guesses, " on the test file")
            trial.record |= {"test_metrics": values} if stage.folds else mean_and_spread([values])
        return model, None

    @property
    def _late_measures(self) -> list[Measure]:
        return [one for one in self.config.measures if one.is_taken_together]

    def _fit(self, trial: Trial) -> tuple[Any, dict[str, Any]]:
        model = trial.fit(self.config.place, self.stage.features)
        outputs, figures = self.config.task.outputs(model)
        inputs = {"features": self.stage.features, **self.stage.table.truth, **outputs}
        late, values = self._late_measures, Values()
        for measure in self.config.measures:
            values |= {measure.name: None} if measure in late else measure.take(inputs, model)
        trial.record["metrics"] = values | figures
        return model, inputs

    def _measure_waiting(self) -> None:
        waiting, self._waiting = self._waiting, []
        for measure in self._late_measures if waiting else ():
            start = time.perf_counter()
            values = _together(measure, [inputs for _, inputs in waiting])
            seconds_each = (time.perf_counter() - start) / len(waiting)
            for (trial, inputs), value in zip(waiting, values, strict=True):
                trial.add_seconds("seconds", seconds_each)
                alone = partial(take_all, [measure], inputs)
                taken = (
                    {measure.name: value} if math.isfinite(value) else trial.attempt(alone, self.config.place)
                )
                if not trial.has_failed:
                    trial.record["metrics"] |= taken
        for trial, _ in sorted(waiting, key=lambda one: one.trial.has_failed):
            self.finished(trial)


def _together(measure: Measure, all_inputs: list[dict[str, Any]]) -> list[float]:
    """NaN where the metric must be taken alone, which also finds out whose fault a failure is."""
    *common, own = measure.metric.inputs
    if len(all_inputs) > 1 and measure.metric.together:
        with suppress(Exception):
            shared = (all_inputs[0][name] for name in common)
            return measure.metric.together(*shared, [inputs[own] for inputs in all_inputs])
    return [math.nan] * len(all_inputs)
