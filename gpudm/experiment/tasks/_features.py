"""What the tasks that fit models on prepared features share."""

from abc import abstractmethod
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import numpy as np
from scipy import sparse

from gpudm.backend import Array, placement_of
from gpudm.backend.memory import spill_if_large, spilling
from gpudm.backend.ops import gather
from gpudm.core.labels import encode
from gpudm.core.streaming import StreamedRows
from gpudm.data import Source, load
from gpudm.errors import InputError
from gpudm.experiment.config.choices import ParameterGrid, read_grids
from gpudm.experiment.config.document import Document
from gpudm.experiment.config.resolve import Config
from gpudm.experiment.config.yaml_text import KeyPath
from gpudm.experiment.plan.joining import joined_table
from gpudm.experiment.plan.stages import PreparedStage, StageSpec, offloaded
from gpudm.experiment.plan.streaming import (
    check_measure,
    encoded_width,
    memory_of,
    source_bytes,
    stream_if_too_large,
    streaming_note,
)
from gpudm.experiment.plan.tables import LoadedTable, fit_preparation, naming_cells, raw_features
from gpudm.experiment.task import Task
from gpudm.experiment.tasks._metric_inputs import common_inputs
from gpudm.experiment.trial import Trial, recording_warnings
from gpudm.preprocessing import DEFAULT_STEPS, OneHotEncoder
from gpudm.preprocessing.preparation import Prepared

_MOST_NAMED = 20
_SVD_FIRST = "Put `svd: {n_components: 100}` first under `prepare`, or raise `memory_limit`."

AnyPreparedStage = TypeVar("AnyPreparedStage", bound=PreparedStage)


class FeatureTask(Task[AnyPreparedStage]):
    """It reads a table, prepares it, streams it if need be, and saves its models."""

    keeps_unlabelled: ClassVar[bool] = False  # the rows whose target is missing

    def read_steps(self, document: Document, given: Any) -> list[ParameterGrid]:
        steps = read_grids(document, "prepare", list(DEFAULT_STEPS) if given is None else given, "prepare")
        for grid in steps:
            with document.checking(*grid.path):
                self.check_step(grid.method.name, grid.method.estimator)
        return steps

    def check_step(self, name: str, step: Any) -> None:
        """Refuse a class of step that does not suit the task."""

    def streamable_bytes(self, source: Source) -> int:
        return source_bytes(source)

    def read(self, config: Config, path: KeyPath) -> LoadedTable:
        source = config.sources[path]
        validation = config.validation_for(source)
        group, time = (validation.group, validation.time) if validation else (None, None)
        splits_rows = validation is not None and group is None
        joined, notes = joined_table(source, config.joining, splits_rows) if config.joining else (None, [])
        dataset = load(
            source,
            group=group,
            time=time,
            most_categories=config.most_categories,
            table=joined,
            keeps_unlabelled=self.keeps_unlabelled,
        )
        is_encoded = any(grid.method.estimator is OneHotEncoder for grid in config.prepare)
        width, limit = encoded_width(dataset) if is_encoded else len(dataset.columns), min(config.budgets)
        stream_if_too_large(dataset, width, limit)
        if dataset.is_mapped:
            notes.append(streaming_note(dataset.features.nbytes, limit))
        dataset.notes[:0] = notes
        return LoadedTable.of(config, path, dataset)

    def plan_trial(self, stage: AnyPreparedStage, trial: Trial) -> None:
        model, folds, rows = trial.choice.build(), stage.folds.get(trial.seed), stage.training.features
        trial.shared_work, (n_rows, n_features) = model.needs(), rows.shape
        model.with_columns(stage.training.columns)
        model.check_shape(min(folds.fewest_rows, n_rows) if folds else n_rows, n_features)
        self.check_model(model, stage.table)
        if isinstance(rows, StreamedRows):
            trial.reserve(stage.config.place, *memory_of(model, rows, self.bytes_per_row(stage)))
            return
        with spilling(False):
            n_bytes = model.memory_needed(n_rows, n_features)
        copies = 3 if stage.folds else 1  # raw, prepared and one fold
        n_cells = 2 * rows.nnz if sparse.issparse(rows) else n_rows * n_features  # with their indices
        table_bytes = stage.table.dataset.features.dtype.itemsize * n_cells
        remedy = {"remedy": _SVD_FIRST} if sparse.issparse(rows) else {}
        held = min(copies, 2) * table_bytes
        trial.reserve(stage.config.place, n_bytes + copies * table_bytes, held=held, **remedy)

    def check_model(self, model: Any, table: LoadedTable) -> None:
        """Refuse a model that this table's target does not suit."""

    @abstractmethod
    def bytes_per_row(self, stage: AnyPreparedStage) -> int:
        """The measured peak of what a streamed run keeps out of files: labels, scores, splits and tables."""

    def why_no_model(self, run: Path) -> str:
        return f"{run} holds no saved model. Name a folder that `gpudm run` wrote."

    def why_not_applicable(self, model: Any) -> str | None:
        if hasattr(model, "predict"):
            return None
        return "it labels only the rows that it is fitted on, and cannot take new rows"


class UnsupervisedTask(FeatureTask[PreparedStage]):
    """It answers for the rows that it is fitted on. A target serves to measure those answers."""

    keeps_unlabelled = True

    def check_step(self, name: str, step: Any) -> None:
        if step.needs_classes:
            raise InputError(f"{name} learns from the classes, so it is for task 'classify'. Remove it.")

    def read(self, config: Config, path: KeyPath) -> LoadedTable:
        table = super().read(config, path)
        dataset = table.dataset
        if dataset.target is None:
            return table
        truth = self.read_target(table)
        if dataset.labelled is not None:
            for name, known in truth.items():
                truth[name] = np.zeros(len(dataset.labelled), known.dtype)
                truth[name][dataset.labelled] = known
            truth["labelled"] = dataset.labelled
        if dataset.groups is not None:
            truth["group"] = encode(dataset.groups, "group").codes
        table.truth = {name: spill_if_large(values) for name, values in truth.items()}
        return table

    @abstractmethod
    def read_target(self, table: LoadedTable) -> dict[str, Array]:
        """`target_inputs` by name, for the labelled rows. The others then get zeros."""

    def make_stages(self, config: Config, data: LoadedTable, specs: list[StageSpec]) -> list[PreparedStage]:
        stages = [prepare_stage(config, data, spec) for spec in specs]
        _leave_out_dropped_rows(data, stages)
        return stages

    def metric_inputs(self, stage: PreparedStage) -> dict[str, Any]:
        return common_inputs(stage)


def for_all_rows(outputs: dict[str, Array], rows: Prepared) -> dict[str, Array]:
    """A row that a step merged gets the outputs of the row that stands for it."""
    if rows.members is None:
        return outputs
    return {name: gather(one, placement_of(one).put(rows.members)) for name, one in outputs.items()}


def prepare_stage(
    config: Config, table: LoadedTable, spec: StageSpec, labels: Array | None = None
) -> PreparedStage:
    """With `labels`, the steps may learn from them, and the raw rows stay for folds."""
    dataset, place, warned = table.dataset, config.place, list[str]()
    models = [choice.build() for choice in spec.models]
    with recording_warnings(warned):
        raw, keeps_missing = table.on_device(place), all(model.allows_missing for model in models)
        with naming_cells(dataset):
            preparation, training = fit_preparation(spec.steps, dataset.columns, raw, labels, keeps_missing)
        if not all(model.wants_categories() for model in models):
            preparation.require_numbers()
        n_rows = len(dataset.table if labels is not None or training.kept is None else training.kept)
        shape = n_rows, len(training.columns)
        stage = PreparedStage(
            config=config,
            table=table,
            shape=shape,
            training=training,
            steps=spec.steps,
            preparation=preparation,
        )
        if not spec.is_first:
            stage.offload()
        if labels is not None:
            stage.raw = raw if spec.is_first or dataset.is_mapped else dataset.features
        if dataset.test is not None:
            with naming_cells(dataset.test):
                stage.test = offloaded(preparation.transform(raw_features(dataset.test, place)))
    if isinstance(stage.training.features, StreamedRows):
        for measure in config.measures:
            check_measure(measure, stage.training.features)
    names = dict.fromkeys(choice.method.name for choice in spec.models)
    for_whom = "" if all(grid.method.name in names for grid in config.models) else f" for {', '.join(names)}"
    table.note(
        *dataset.missing_notes(preparation.filled(in_training=True), for_whom), *preparation.notes, *warned
    )
    return stage


def _leave_out_dropped_rows(table: LoadedTable, stages: list[PreparedStage]) -> None:
    """From here on the table is the rows that are left, so ids, targets and answers stay aligned."""
    choices = [stage.training.kept for stage in stages]
    kept, dataset = choices[0], table.dataset
    if len({None if one is None else one.tobytes() for one in choices}) > 1:
        raise InputError(
            "The sweeps or seeds under `prepare` drop different rows, so their metrics would not compare. "
            "Give the steps that drop rows one setting and a random_state."
        )
    if kept is not None:
        dropped = np.delete(dataset.row_numbers, kept)
        more = f" and {len(dropped) - _MOST_NAMED:,} more" if len(dropped) > _MOST_NAMED else ""
        table.note(f"Preparation dropped the data row(s) {', '.join(map(str, dropped[:_MOST_NAMED]))}{more}.")
        table.dataset, table.truth = (
            dataset.take(kept),
            {name: one[kept] for name, one in table.truth.items()},
        )
