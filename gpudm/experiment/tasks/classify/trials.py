"""A classifier's trial: its folds, then its fit on all rows and the test file."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from gpudm.backend import Array
from gpudm.backend.failures import require_live_device
from gpudm.core.sharing import share_work
from gpudm.core.streaming import StreamedRows, placed
from gpudm.experiment.measures import MetricSpec, Values, mean_and_spread
from gpudm.experiment.plan.folds import Fold
from gpudm.experiment.plan.stages import PreparedStage
from gpudm.experiment.store.recorder import TrialRecorder
from gpudm.experiment.tasks.classify.classes import Classes, Predictions
from gpudm.experiment.tasks.classify.folds import ClassFolds, HeldOut
from gpudm.experiment.tasks.classify.threshold import best_threshold, cross_fitted_thresholds, decided
from gpudm.experiment.trial import Trial, recording_warnings


@dataclass(eq=False, kw_only=True)
class ClassifyStage(PreparedStage):
    classes: Classes
    doubts: list[str]  # about the table

    @contextmanager
    def making_room_for_folds(self) -> Iterator[None]:
        """Give up the prepared table meanwhile, where the fitted steps give it back from the raw one."""
        has_own_rows = self.training.labels is self.classes.labels
        if not has_own_rows or isinstance(self.raw, StreamedRows):
            yield
            return
        self.training = self.training._replace(features=None)
        yield
        with recording_warnings([]):  # the steps' warnings are in the table's notes
            self.training = self.training._replace(features=self.preparation.transform(self.raw))


class _FoldAnswers(NamedTuple):
    rows: Array
    where: str
    predicted: Predictions


class Validator:
    def __init__(self, stage: ClassifyStage, recorder: TrialRecorder) -> None:
        self._stage, self._place, self._recorder = stage, stage.config.place, recorder

    def validate(self, batch: list[Trial], folds: ClassFolds, keep: bool) -> dict[Trial, dict[str, Array]]:
        """Fill in the records, and return each trial's answers for the rows held out."""
        outcomes = {trial: list[Any]() for trial in batch}
        confusions: dict[Trial, Array] = {}
        held_out = {trial: HeldOut(len(folds.classes.codes)) for trial in batch}

        def note(trial: Trial, fold: _FoldAnswers) -> None:
            held_out[trial].add(fold.rows, fold.predicted)
            outcomes[trial].append(folds.outcome(fold.predicted, fold.where))
            if (counts := folds.classes.confusion(fold.predicted)) is not None:
                confusions[trial] = confusions.get(trial, 0) + counts

        def summarise(trial: Trial) -> None:
            trial.record |= folds.summary(outcomes[trial])
            if trial in confusions:
                trial.record["confusion_matrix"] = confusions[trial].tolist()

        for trial, threshold in self._each_fold(batch, folds, keep, note).items():
            trial.record["threshold"] = threshold
        for inner in folds.inner:
            self._rank_within(batch, cast(ClassFolds, inner))
        for trial in batch:
            trial.attempt(partial(summarise, trial), self._place)
        return {trial: held_out.pop(trial).outputs() for trial in batch}

    def _rank_within(self, batch: list[Trial], inner: ClassFolds) -> None:
        """What a choice among the trials would see, had it only one outer fold's training rows."""
        values = {trial: list[Values]() for trial in batch}

        def note(trial: Trial, fold: _FoldAnswers) -> None:
            values[trial].append(self._stage.classes.measure(fold.predicted, fold.where))

        self._each_fold(batch, inner, False, note)
        for trial in batch:
            for name, mean in mean_and_spread(values[trial])["metrics"].items():
                trial.record.setdefault("inner_by_fold", {}).setdefault(name, []).append(mean)

    def _each_fold(
        self, batch: list[Trial], folds: ClassFolds, keep: bool, note: Callable[[Trial, _FoldAnswers], None]
    ) -> dict[Trial, float]:
        """Fold by fold, so that the batch shares each fold's work and only one fold's is held.

        A threshold that is tuned needs all folds' scores, so their decisions wait. Returns the tuned ones.
        """
        asked = self._stage.config.threshold
        undecided = {trial: list[_FoldAnswers]() for trial in batch}

        def score(trial: Trial, fold: Fold) -> None:
            model, classes = trial.fit(self._place, fold.train), self._stage.classes
            is_tuned = isinstance(asked, MetricSpec)
            cut = 0.0 if isinstance(asked, MetricSpec) else asked
            predicted = classes.predict(model, fold.test, classes.at(fold.test_rows), cut)
            keep_answers = undecided[trial].append if is_tuned else partial(note, trial)
            keep_answers(_FoldAnswers(fold.test_rows, fold.where, predicted))

        prepared = folds.prepared(self._stage.prepare, self._stage.raw, self._place, keep)
        while alive := [trial for trial in batch if not trial.has_failed]:
            try:
                with recording_warnings([]):  # the steps' warnings are in the table's notes
                    fold = next(prepared)
            except StopIteration:
                break
            except Exception as error:
                require_live_device(self._place, "the preparation of a fold")
                for trial in alive:
                    trial.fail(error, " while preparing a fold")
                break
            with share_work(alive) as work:
                for trial in alive:
                    self._recorder.started(trial, fold.where, fold.number)
                    trial.attempt(partial(score, trial, fold), self._place, work, fold.where)
                    work.done(trial)
                    if trial.has_failed:
                        self._recorder.finished(trial)
            del fold, work  # before the next fold is made
        tuned = {}
        for trial in batch if isinstance(asked, MetricSpec) else ():
            tune = partial(_tune, folds, undecided.pop(trial), cast(MetricSpec, asked), partial(note, trial))
            if (threshold := trial.attempt(tune, self._place)) is not None:
                tuned[trial] = threshold
        return tuned

    def fit_on_all_rows(self, trial: Trial) -> tuple[Any, dict[str, Array]]:
        """The model, and its answers for the test file."""
        stage, classes, test = self._stage, self._stage.classes, self._stage.table.dataset.test
        if isinstance(stage.config.threshold, float):
            trial.record["threshold"] = stage.config.threshold
        threshold = trial.record.get("threshold")
        model = trial.fit(self._place, stage.training)
        if len(classes.names) == 2:  # saved with it, for `apply`
            model.positive_index_, model.threshold_ = classes.positive, threshold
        if test is None:
            return model, {}
        predicted = classes.predict(
            model, placed(stage.test, self._place), classes.codes_of(test.target), threshold
        )
        values = classes.measure(predicted, " on the test file")
        trial.record |= {"test_metrics": values} if stage.folds else mean_and_spread([values])
        if (counts := classes.confusion(predicted)) is not None:
            trial.record["test_confusion_matrix" if stage.folds else "confusion_matrix"] = counts.tolist()
        answers = {"test_predictions": predicted.predictions, "test_scores": predicted.scores}
        return model, {name: answer for name, answer in answers.items() if answer is not None}


def _tune(
    folds: ClassFolds, answers: list[_FoldAnswers], goal: MetricSpec, note: Callable[[_FoldAnswers], None]
) -> float:
    """Decide each held-out row by a threshold tuned without it. Returns the one tuned on them all."""
    positive, usual = folds.classes.positive, 0.5 if answers[0].predicted.are_probabilities else 0.0
    is_positive = np.concatenate([fold.predicted.truth == positive for fold in answers])
    scores = np.concatenate([cast(Array, fold.predicted.scores)[:, positive] for fold in answers])
    parts, periods = folds.tuning_parts([fold.rows for fold in answers])
    thresholds = cross_fitted_thresholds(is_positive, scores, parts, periods, goal, usual)
    ends = np.cumsum([len(fold.rows) for fold in answers])
    for fold, own in zip(answers, np.split(parts, ends[:-1]), strict=True):
        predictions = decided(fold.predicted.scores, thresholds[own], positive)
        note(fold._replace(predicted=fold.predicted._replace(predictions=predictions)))
    return best_threshold(is_positive, scores, goal, usual)
