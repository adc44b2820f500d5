"""`task: classify`."""

from contextlib import nullcontext
from functools import partial
from typing import Any, cast

import numpy as np

from gpudm.backend import Array
from gpudm.core.streaming import answers_by_block
from gpudm.data import Dataset, Source
from gpudm.errors import InputError, suggest
from gpudm.experiment.config.document import Document
from gpudm.experiment.config.resolve import DEFAULT_PROTOCOL, SPLIT_KEYS, Config, Validation
from gpudm.experiment.config.yaml_text import KeyPath
from gpudm.experiment.execution import StageRun
from gpudm.experiment.measures import MetricSpec, mean_and_spread
from gpudm.experiment.plan.stages import StageSpec
from gpudm.experiment.plan.tables import LoadedData, LoadedTable
from gpudm.experiment.store.finished import FinishedRun
from gpudm.experiment.store.models import SavedModel
from gpudm.experiment.task import Answers, Draft
from gpudm.experiment.tasks._features import FeatureTask, prepare_stage
from gpudm.experiment.tasks.classify.classes import (
    MOST_SCORE_COLUMNS,
    Classes,
    class_scores,
    has_probabilities,
    has_scores,
    score_columns,
)
from gpudm.experiment.tasks.classify.doubts import about_data
from gpudm.experiment.tasks.classify.draft import draft
from gpudm.experiment.tasks.classify.duplicates import note_duplicates
from gpudm.experiment.tasks.classify.folds import ClassFolds
from gpudm.experiment.tasks.classify.nested import nested_score
from gpudm.experiment.tasks.classify.tables import answers
from gpudm.experiment.tasks.classify.threshold import GOALS, decided
from gpudm.experiment.tasks.classify.trials import ClassifyStage, Validator
from gpudm.experiment.trial import Record, Trial, recording_warnings
from gpudm.metrics.splits import PROTOCOLS, protocol_parameters
from gpudm.report.baseline import about_result

# Measured peaks: at least; where scikit-learn's splitters or a sort divide the rows; for a holdout.
_BYTES_PER_ROW, _SPLITTER_BYTES_PER_ROW, _HOLDOUT_BYTES_PER_ROW = 22, 44, 72
_TUNING_BYTES_PER_ROW = 96  # all folds' answers, and sorted copies of their scores


class Classify(FeatureTask[ClassifyStage]):
    """Its models are measured on rows that neither they nor their preparation have seen."""

    name = "classify"
    main_metric = "roc_auc"
    threshold_metrics = tuple(GOALS)

    def draft(self, source: Source) -> Draft:
        return draft(source)

    def check_source(self, document: Document, path: KeyPath, source: Source) -> None:
        with document.checking(*path):
            if source.target is None:
                raise InputError("Task 'classify' needs classes. Name their column under data.target.")

    def read_validation(self, document: Document, given: Any) -> Validation:
        keys = dict(given) if isinstance(given, dict) else {} if given is None else {"method": given}
        if (method := str(keys.pop("method", DEFAULT_PROTOCOL))) not in PROTOCOLS:
            raise InputError(f"There is no method '{method}'. {suggest(method, PROTOCOLS)}")
        declared = protocol_parameters(method) | SPLIT_KEYS
        params = document.checked(("validate",), keys, declared, f"{method} has no key")
        group, time, nested = map(params.pop, SPLIT_KEYS)
        if nested and method not in ("cross_validation", "holdout"):
            raise InputError(f"{method} cannot be nested. Use cross_validation or holdout.")
        return Validation(method, params, group, time, nested)

    def adapt_measures(self, config: Config, tables: list[LoadedData]) -> list[MetricSpec]:
        """By default, models that cannot all rank rows are compared by their decisions."""
        estimators = (grid.method.estimator for grid in config.models)
        if any(measure.asked for measure in config.measures) or all(map(has_scores, estimators)):
            return config.measures
        return sorted(config.measures, key=lambda measure: measure.name != "balanced_accuracy")

    def make_stages(self, config: Config, data: LoadedTable, specs: list[StageSpec]) -> list[ClassifyStage]:
        classes, (duplicate_ids, leaks), stages = Classes(data, config.measures), note_duplicates(data), []
        data.note(*(f"Warning: {leak}" for leak in leaks))
        if config.threshold is not None and len(classes.names) > 2:
            with config.document.at("threshold"):
                raise InputError(
                    f"A threshold is for two classes, and there are {len(classes.names)}. Remove it."
                )
        doubts = [*about_data(data.dataset, str(data.source.target), classes.names, classes.codes), *leaks]
        for spec in specs:
            stage = ClassifyStage(
                **vars(prepare_stage(config, data, spec, classes.labels)), classes=classes, doubts=doubts
            )
            if validation := config.validation_for(data.source):
                with config.document.at("validate"), recording_warnings([]):  # the folds name the same faults
                    stage.folds = {
                        seed: ClassFolds(data, classes, validation, seed, duplicate_ids)
                        for seed in spec.seeds
                    }
            stages.append(stage)
        return stages

    def plan_trial(self, stage: ClassifyStage, trial: Trial) -> None:
        super().plan_trial(stage, trial)
        model, threshold = trial.choice.build(), stage.config.threshold
        if threshold is not None and not has_scores(model):
            raise InputError("It gives no scores to put a threshold on. Remove it, or `threshold`.")
        if isinstance(threshold, float) and not has_probabilities(model):
            raise InputError(
                f"It gives no probabilities to compare with the threshold {threshold}. Tune that instead, as "
                "in `threshold: f1`; or, for svm, set `probability: true`."
            )

    def bytes_per_row(self, stage: ClassifyStage) -> int:
        validation, for_splits = stage.config.validation_for(stage.table.source), 0
        if validation and validation.method == "holdout":
            for_splits = _HOLDOUT_BYTES_PER_ROW
        elif validation and not (
            validation.params.get("stratify") and validation.resolved().keys().isdisjoint(SPLIT_KEYS)
        ):
            for_splits = _SPLITTER_BYTES_PER_ROW
        for_tuning = _TUNING_BYTES_PER_ROW if isinstance(stage.config.threshold, MetricSpec) else 0
        return max(_BYTES_PER_ROW, 6 + 8 * len(stage.classes.names), for_splits, for_tuning)

    def cross_validate(
        self, stage: ClassifyStage, batch: list[Trial], run: StageRun, keep_folds: bool
    ) -> dict[Trial, dict[str, Array]]:
        folds = cast(ClassFolds, stage.folds[batch[0].seed])
        with nullcontext() if keep_folds else stage.making_room_for_folds():
            return Validator(stage, run.recorder).validate(batch, folds, keep_folds)

    def run_trial(self, stage: ClassifyStage, trial: Trial, run: StageRun) -> tuple[Any, dict[str, Array]]:
        return Validator(stage, run.recorder).fit_on_all_rows(trial)

    def summarise(self, stages: list[ClassifyStage], records: list[Record]) -> dict[str, Any]:
        nested = nested_score(records, partial(self.choose_best, stages))
        stage, baseline, doubts = stages[0], _baseline(stages[0]), list(stages[0].doubts)
        if (best := self.choose_best(stages, records)) and (best_by := stage.config.best_by):
            doubts += about_result(best, baseline, best_by, is_binary=len(stage.classes.names) == 2)
        return {
            "classes": stage.classes.names.tolist(),
            "baseline": {"model": "majority_class"} | baseline,
            "doubts": doubts,
        } | ({"nested": nested} if nested else {})

    def answers(self, done: FinishedRun[ClassifyStage]) -> Answers:
        return answers(done)

    def apply(self, saved: SavedModel, dataset: Dataset, features: Array) -> dict[str, Array]:
        model, names = saved.model, np.asarray(saved.model.classes_)
        positive, threshold = getattr(model, "positive_index_", None), getattr(model, "threshold_", None)
        columns = {}
        if has_scores(model) and len(names) <= MOST_SCORE_COLUMNS:
            scores = class_scores(model, features, names)
            columns = score_columns(names, scores, positive, has_probabilities(model))
            if positive is not None and threshold is not None:
                return {"prediction": names[decided(scores, threshold, positive)]} | columns
        return {"prediction": answers_by_block(model.predict, features, len(names))} | columns


def _baseline(stage: ClassifyStage) -> dict[str, Any]:
    """Always answering the training rows' commonest class, on the first seed's folds."""
    test = stage.table.dataset.test
    baseline: dict[str, Any] = {}
    with recording_warnings([]):  # that it never predicts the other classes is no news
        if stage.folds:
            folds = cast(ClassFolds, next(iter(stage.folds.values())))
            baseline = folds.summary(folds.baseline)
        if test is not None:
            predicted = stage.classes.predict_majority(
                stage.classes.counts(), stage.classes.codes_of(test.target)
            )
            values = stage.classes.measure(predicted)
            baseline |= {"test_metrics": values} if stage.folds else mean_and_spread([values])
    return baseline
