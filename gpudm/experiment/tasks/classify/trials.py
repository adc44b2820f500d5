"""A classifier's trial: its folds, then its fit on all rows and the test file."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from gpudm.backend import Array
from gpudm.core.sharing import share_work
from gpudm.core.streaming import placed
from gpudm.experiment.measures import Values, mean_and_spread
from gpudm.experiment.plan.folds import Fold, Folds
from gpudm.experiment.plan.stages import PreparedStage
from gpudm.experiment.store.recorder import TrialRecorder
from gpudm.experiment.tasks.classify.classes import Classes
from gpudm.experiment.tasks.classify.folds import ClassFolds, HeldOut
from gpudm.experiment.trial import Trial, recording_warnings


@dataclass(eq=False, kw_only=True)
class ClassifyStage(PreparedStage):
    classes: Classes


class Validator:
    def __init__(self, stage: ClassifyStage, recorder: TrialRecorder) -> None:
        self._stage, self._place, self._recorder = stage, stage.config.place, recorder

    def validate(self, batch: list[Trial], folds: ClassFolds, keep: bool) -> dict[Trial, dict[str, Array]]:
        """Fill in the records, and return each trial's answers for the rows held out."""
        outcomes = {trial: list[Any]() for trial in batch}
        confusions: dict[Trial, Array] = {}
        held_out = {trial: HeldOut(len(folds.classes.codes)) for trial in batch}

        def note(trial: Trial, fold: Fold, predicted: Any) -> None:
            held_out[trial].add(fold.test_rows, predicted)
            outcomes[trial].append(folds.outcome(predicted, fold.where))
            if (counts := folds.classes.confusion(predicted)) is not None:
                confusions[trial] = confusions.get(trial, 0) + counts

        def summarise(trial: Trial) -> None:
            trial.record |= folds.summary(outcomes[trial])
            if trial in confusions:
                trial.record["confusion_matrix"] = confusions[trial].tolist()

        self._each_fold(batch, folds, keep, note)
        for inner in folds.inner:
            self._rank_within(batch, inner)
        for trial in batch:
            trial.attempt(partial(summarise, trial), self._place)
        return {trial: held_out.pop(trial).outputs() for trial in batch}

    def _rank_within(self, batch: list[Trial], inner: Folds) -> None:
        """What a choice among the trials would see, had it only one outer fold's training rows."""
        values = {trial: list[Values]() for trial in batch}

        def note(trial: Trial, fold: Fold, predicted: Any) -> None:
            values[trial].append(self._stage.classes.measure(predicted, fold.where))

        self._each_fold(batch, inner, False, note)
        for trial in batch:
            for name, mean in mean_and_spread(values[trial])["metrics"].items():
                trial.record.setdefault("inner_by_fold", {}).setdefault(name, []).append(mean)

    def _each_fold(
        self, batch: list[Trial], folds: Folds, keep: bool, note: Callable[[Trial, Fold, Any], None]
    ) -> None:
        """Fold by fold, so that the batch shares each fold's work and only one fold's is held."""

        def score(trial: Trial, fold: Fold) -> None:
            model, classes = trial.fit(self._place, fold.train), self._stage.classes
            note(trial, fold, classes.predict(model, fold.test, classes.at(fold.test_rows)))

        prepared = folds.prepared(self._stage.prepare, self._stage.raw, self._place, keep)
        while alive := [trial for trial in batch if not trial.has_failed]:
            try:
                with recording_warnings([]):  # the steps' warnings are in the table's notes
                    fold = next(prepared)
            except StopIteration:
                break
            except Exception as error:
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

    def fit_on_all_rows(self, trial: Trial) -> tuple[Any, dict[str, Array]]:
        """The model, and its answers for the test file."""
        stage, classes, test = self._stage, self._stage.classes, self._stage.table.dataset.test
        if test is None and self._recorder.folder is None:  # nothing would use the model
            return None, {}
        model = trial.fit(self._place, stage.training)
        if test is None:
            return model, {}
        predicted = classes.predict(model, placed(stage.test, self._place), classes.codes_of(test.target))
        values = classes.measure(predicted, " on the test file")
        trial.record |= {"test_metrics": values} if stage.folds else mean_and_spread([values])
        if (counts := classes.confusion(predicted)) is not None:
            trial.record["test_confusion_matrix" if stage.folds else "confusion_matrix"] = counts.tolist()
        answers = {"test_predictions": predicted.predictions, "test_scores": predicted.scores}
        return model, {name: answer for name, answer in answers.items() if answer is not None}
