"""Everything between a config and its first fit. Bad input is refused here, before anything is written."""

import hashlib
import itertools
import json
from collections import defaultdict
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

import gpudm
from gpudm.backend import Array, to_host
from gpudm.backend.memory import memory_limit, require, spilling
from gpudm.core.sharing import Need
from gpudm.core.streaming import MappedRows, StreamedRows
from gpudm.errors import InputError
from gpudm.experiment.config.choices import Choice
from gpudm.experiment.config.resolve import Config
from gpudm.experiment.plan.streaming import check_measure, memory_of, state_per_row
from gpudm.experiment.plan.tables import (
    Table,
    fit_preparation,
    naming_cells,
    raw_features,
    read_tables,
    refusing_if_too_large,
)
from gpudm.experiment.tasks.classify.classes import Classes
from gpudm.experiment.tasks.classify.folds import Folds
from gpudm.experiment.trial import Trial, recording_warnings
from gpudm.preprocessing import Preparation
from gpudm.preprocessing.preparation import Prepared

_MOST_NAMED = 20


@dataclass(eq=False)
class Stage:
    """A table under one preparation, and the trials on it."""

    table: Table
    steps: list[Choice]
    preparation: Preparation  # fitted on all rows
    shape: tuple[int, int]  # of the rows that get answers
    training: Prepared
    raw: Array | None = None  # where folds are cut from
    test: Array | None = None  # the prepared test file
    classes: Classes | None = None
    folds: dict[int, Folds] = field(default_factory=dict)  # by seed
    trials: list[Trial] = field(default_factory=list)

    @property
    def gaps_may_stay(self) -> bool:
        return self.preparation.gaps_may_stay

    def prepare(self, raw: Array, labels: Array) -> tuple[Preparation, Prepared]:
        return fit_preparation(self.steps, self.table.dataset.columns, raw, labels, self.gaps_may_stay)

    def batches(self) -> list[list[Trial]]:
        """The trials yet to fit. Those with needs in common run together, so a result is freed early."""
        together: dict[Hashable, list[Trial]] = defaultdict(list)
        for trial in self.trials:
            if not trial.is_fitted:
                needs = frozenset(need.key for need in trial.needs())
                together[trial.seed if self.folds else None, needs or trial.id].append(trial)
        return list(together.values())

    def shared_work(self) -> list[tuple[Need, int]]:
        """Each need at its largest size, with the number of trials that it serves."""
        found = []
        for batch in self.batches():
            for key in dict.fromkeys(need.key for need in batch[0].needs()):
                needs = (need for trial in batch for need in trial.needs() if need.key == key)
                found.append((max(needs, key=lambda need: need.size), len(batch)))
        return [(need, users) for need, users in found if users > 1]


@dataclass(frozen=True)
class Plan:
    config: Config
    tables: list[Table]
    stages: list[Stage]

    @property
    def trials(self) -> list[Trial]:
        return [trial for stage in self.stages for trial in stage.trials]


class _Wanted(NamedTuple):
    steps: list[Choice]
    model: Choice
    seed: int
    number: int  # the same for each seed


@contextmanager
def on_its_device(config: Config) -> Iterator[None]:
    with config.place.activate(), memory_limit(config.budget), spilling(bool(config.streamed)):
        yield


def make_plan(config: Config) -> Plan:
    tables = read_tables(config)
    stages: list[Stage] = []
    with on_its_device(config):
        for table in tables:
            with config.document.at(*table.path), refusing_if_too_large(table.name):
                stages += _stages_of(table, config, park=bool(stages))
    plan = Plan(config, tables, stages)
    _drop_repeats(plan)
    if all(trial.has_failed for trial in plan.trials):  # the data suits no model
        for trial in {trial.choice.path: trial for trial in reversed(plan.trials)}.values():
            with config.document.checking(*trial.choice.path):
                raise InputError(trial.record["error"])
        config.document.refuse_problems()
    return plan


def _stages_of(table: Table, config: Config, park: bool) -> list[Stage]:
    """Trials share a stage where their steps are the same. All but the first stage wait on the host."""
    models = [choice for grid in config.models for choice in grid.choices()]
    wanted: dict[str, list[_Wanted]] = defaultdict(list)
    for seed in config.seeds:
        settings = itertools.product(config.preparations(seed), models)
        for number, (offered, model) in enumerate(settings):
            steps = config.steps_for(model.build(), offered)
            wanted[repr([(step.method.name, step.params) for step in steps])].append(
                _Wanted(steps, model, seed, number)
            )
    stages: list[Stage] = []
    for group in wanted.values():
        stages.append(stage := _stage(table, group, config, park or bool(stages)))
        if stage.classes and (validation := config.validation_for(table.source)):
            with config.document.at("validate"), recording_warnings([]):  # the folds name the same faults
                for seed in dict.fromkeys(one.seed for one in group):
                    stage.folds[seed] = Folds(table, stage.classes, validation, seed)
    if not config.task.is_supervised:
        _leave_out_dropped_rows(table, stages)
    for stage, group in zip(stages, wanted.values(), strict=True):
        stage.trials = [_trial(stage, config, one.number, one.model, one.seed) for one in group]
    return stages


def _leave_out_dropped_rows(table: Table, stages: list[Stage]) -> None:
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


def _stage(table: Table, group: list[_Wanted], config: Config, park: bool) -> Stage:
    dataset, place, steps, warned = table.dataset, config.place, group[0].steps, list[str]()
    if not config.task.is_on_numbers:
        return Stage(table, [], Preparation([]), config.task.shape(dataset), Prepared(None, None, []))
    models = [one.model.build() for one in group]
    with recording_warnings(warned):
        classes = Classes(table, config.measures) if config.task.is_supervised else None
        raw, gaps_may_stay = raw_features(dataset, place), all(model.allows_missing for model in models)
        with naming_cells(dataset):
            preparation, training = fit_preparation(
                steps, dataset.columns, raw, classes and classes.labels, gaps_may_stay
            )
        if not all(model.wants_categories() for model in models):
            preparation.require_numbers()
        n_rows = len(dataset.features if classes or training.kept is None else training.kept)
        training = training._replace(features=parked(training.features)) if park else training
        stage = Stage(table, steps, preparation, (n_rows, len(training.columns)), training, classes=classes)
        if classes:
            stage.raw = dataset.features if park and not dataset.is_mapped else raw
        if dataset.test is not None:
            with naming_cells(dataset.test):
                stage.test = parked(preparation.transform(raw_features(dataset.test, place)))
    if isinstance(training.features, StreamedRows):
        for measure in config.measures:
            check_measure(measure, training.features)
    names = dict.fromkeys(one.model.method.name for one in group)
    for_whom = "" if all(grid.method.name in names for grid in config.models) else f" for {', '.join(names)}"
    table.note(
        *dataset.gap_notes(preparation.filled(in_training=True), for_whom), *preparation.notes, *warned
    )
    return stage


def parked(features: Array) -> Array:
    """Off the device. Streamed rows give up their temporary file, and are worked out again in their turn."""
    return (features.origin or features) if isinstance(features, MappedRows) else to_host(features)


def _trial(stage: Stage, config: Config, number: int, model: Choice, seed: int) -> Trial:
    choice, folds, place = model.seeded(seed), stage.folds.get(seed), config.place
    record = {
        "id": _trial_id(stage, config, choice, seed),
        "model": choice.method.name,
        "params": _as_json(choice.params),
        "data": stage.table.name,
        "seed": seed,
        "status": "ok",
        "cached": False,
        "device": place.device,
        "backend": place.backend,
        "seconds": 0.0,
        "metrics": {},
        "warnings": list(folds.warnings) if folds else [],
    }
    if swept := config.swept_in(stage.steps):
        record["prepare"] = _as_json(swept)
    trial = Trial(choice, seed, (stage.table.name, number), record)
    estimator, (n_rows, n_features) = choice.build(), getattr(stage.training.features, "shape", stage.shape)
    try:
        if stage.training.columns:
            estimator.with_columns(stage.training.columns)
        estimator.check_shape(min(folds.fewest_rows, n_rows) if folds else n_rows, n_features)
        config.task.check_model(estimator, stage.table.truth)
        config.task.check_on_data(estimator, stage.table.dataset)
        trial.memory, remedy = _memory_of(estimator, stage, config, n_rows, n_features)
        require(place, trial.memory, f"{choice.label} on {stage.table.name}", remedy)
    except InputError as error:
        trial.fail(error, " on a fold's training rows" if folds and not trial.memory else "")
    return trial


def _memory_of(model: Any, stage: Stage, config: Config, n_rows: int, n_features: int) -> tuple[int, str]:
    """What a trial holds, and what to do if that is too much."""
    if isinstance(rows := stage.training.features, StreamedRows):
        validation = config.validation_for(stage.table.source)
        n_classes = len(stage.classes.names) if stage.classes else 0
        protocol = validation.resolved() if validation else None
        return memory_of(model, rows, state_per_row(config.task.name, n_classes, protocol))
    with spilling(False):
        n_bytes = model.memory_needed(n_rows, n_features)
    if config.task.is_on_numbers:
        copies = 3 if stage.folds else 1  # raw, prepared and one fold
        n_bytes += copies * stage.table.dataset.features.itemsize * n_rows * n_features
    return n_bytes, "Raise `memory_limit`, or use fewer rows or a smaller model."


def _as_json(values: Any) -> Any:
    return json.loads(json.dumps(values, default=str))


def _trial_id(stage: Stage, config: Config, model: Choice, seed: int) -> str:
    """A hash of all that shapes the fitted model and its folds, and of nothing else."""
    validation = config.validation_for(stage.table.source)
    shaping = {
        "data": stage.table.digest,
        "positive": stage.table.source.positive,
        "prepare": [{step.method.name: step.params} for step in stage.steps],
        "model": {model.method.name: model.params},
        "validate": validation.resolved() if validation else None,
        "seed": seed,
        "gpudm": gpudm.__version__,
    }
    text = json.dumps(_as_json(shaping), sort_keys=True)
    return f"{model.method.name}-{hashlib.sha256(text.encode()).hexdigest()[:12]}"


def _drop_repeats(plan: Plan) -> None:
    """A trial that the config lists twice runs once."""
    seen: dict[str, Trial] = {}
    for stage in plan.stages:
        stage.trials = [trial for trial in stage.trials if seen.setdefault(trial.id, trial) is trial]
        if not stage.trials:
            stage.table.note("Its content repeats an earlier data set's, so it has no trials of its own.")
