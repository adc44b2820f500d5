"""Everything between a config and its first fit. Bad input is refused here, before anything is written."""

import itertools
import json
from collections import defaultdict
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from gpudm.backend import HOST, Array, to_host
from gpudm.backend.memory import budget, memory_limit, spill, spilling
from gpudm.backend.memory_guard import room
from gpudm.backend.progress import Progress
from gpudm.core.sharing import Need
from gpudm.core.streaming import MappedRows, StreamedRows, placed
from gpudm.errors import InputError
from gpudm.experiment.config.choices import Choice
from gpudm.experiment.config.resolve import Config
from gpudm.experiment.plan.device import read_and_place
from gpudm.experiment.plan.fingerprint import fingerprint
from gpudm.experiment.plan.folds import Folds
from gpudm.experiment.plan.tables import (
    LoadedData,
    LoadedTable,
    fit_preparation,
    refusing_if_too_large,
)
from gpudm.experiment.trial import Trial
from gpudm.kernels.precision import use_precision
from gpudm.preprocessing import Preparation
from gpudm.preprocessing.preparation import Prepared

_FREE_SHARE = 0.75  # of the budget, which tables that wait their turn leave to the one at work


@dataclass(eq=False)
class Stage:
    """A data set, and the trials that read it in the same form."""

    config: Config
    table: LoadedData
    shape: tuple[int, int]  # of the rows that get answers
    training: Prepared = Prepared(None, None, [])  # noqa: RUF009
    steps: list[Choice] = field(default_factory=list)
    folds: dict[int, Folds] = field(default_factory=dict)  # by seed
    trials: list[Trial] = field(default_factory=list)

    def load(self) -> None:
        """Put the data where the trials read it."""
        self.training = self.training._replace(features=self.table.on_device(self.config.place))

    def offload(self) -> None:
        """Make room on the device, until the next `load`."""
        self.release()

    def release(self) -> None:
        self.training = self.training._replace(features=None)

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


@dataclass(eq=False, kw_only=True)
class PreparedStage(Stage):
    """A table under one preparation. Its trials' models are saved."""

    table: LoadedTable
    preparation: Preparation  # fitted on all rows
    raw: Array | None = None  # where folds are cut from
    test: Array | None = None  # the prepared test file

    def prepare(self, raw: Array, labels: Array) -> tuple[Preparation, Prepared]:
        """`raw` is a copy of some rows, and may be overwritten."""
        columns, keeps_missing = self.table.dataset.columns, self.preparation.keeps_missing
        return fit_preparation(self.steps, columns, raw, labels, keeps_missing, is_copy=True)

    def load(self) -> None:
        features = placed(self.training.features, self.config.place)
        features = features.stored() if isinstance(features, StreamedRows) else features
        self.training = self.training._replace(features=features)
        self.raw = None if self.raw is None else placed(self.raw, self.config.place)

    def offload(self) -> None:
        if self.training.features is not self.table.dataset.features:
            self.training = self.training._replace(features=offloaded(self.training.features))
        self.raw = None if self.raw is None else offloaded(self.raw)

    def release(self) -> None:
        super().release()
        self.raw = None


@dataclass(frozen=True)
class Plan:
    config: Config
    tables: list[LoadedData]
    stages: list[Stage]

    @property
    def trials(self) -> list[Trial]:
        return [trial for stage in self.stages for trial in stage.trials]


class StageSpec(NamedTuple):
    """The trials that have the same steps."""

    steps: list[Choice]
    models: list[Choice]
    seeds: list[int]
    is_first: bool  # of the run. The others wait on the host


class _TrialSpec(NamedTuple):
    steps: list[Choice]
    model: Choice
    seed: int
    number: int  # the same for each seed


@contextmanager
def on_its_device(config: Config) -> Iterator[None]:
    with (
        config.place.activate(),
        use_precision(config.precision),
        memory_limit(config.budget),
        spilling(bool(config.streamed)),
    ):
        yield


def make_plan(config: Config) -> Plan:
    config, tables = read_and_place(config)
    mapped = (table.path for table in tables if isinstance(table, LoadedTable) and table.dataset.is_mapped)
    config = replace(config, streamed=frozenset(mapped))
    stages: list[Stage] = []
    with on_its_device(config), Progress(name="preparing the data"):
        for table in tables:
            with config.document.at(*table.path), refusing_if_too_large(table.name):
                stages += _stages_of(table, config, is_first=not stages)
    plan = Plan(config, tables, stages)
    _drop_repeats(plan)
    if all(trial.has_failed for trial in plan.trials):  # the data suits no model
        for trial in {trial.choice.path: trial for trial in reversed(plan.trials)}.values():
            with config.document.checking(*trial.choice.path):
                raise InputError(trial.record["error"])
        config.document.refuse_problems()
    return plan


def _stages_of(data: LoadedData, config: Config, is_first: bool) -> list[Stage]:
    """Trials share a stage where their steps are the same."""
    models = [choice for grid in config.models for choice in grid.choices()]
    groups: dict[str, list[_TrialSpec]] = defaultdict(list)
    for seed in config.seeds:
        for number, (offered, model) in enumerate(itertools.product(config.preparations(seed), models)):
            steps = config.steps_for(model, offered)
            key = repr([(step.method.name, step.params) for step in steps])
            groups[key].append(_TrialSpec(steps, model, seed, number))
    specs = [
        StageSpec(
            group[0].steps,
            [one.model for one in group],
            list(dict.fromkeys(one.seed for one in group)),
            is_first and not position,
        )
        for position, group in enumerate(groups.values())
    ]
    stages: list[Stage] = config.task.make_stages(config, data, specs)
    for stage, group in zip(stages, groups.values(), strict=True):
        stage.trials = [_trial(stage, config, one.number, one.model, one.seed) for one in group]
    return stages


def offloaded(features: Array) -> Array:
    """Off the device, and in a file if room is short. Streamed rows are worked out again in their turn."""
    if isinstance(features, StreamedRows):
        return (features.origin or features) if isinstance(features, MappedRows) else features
    features = to_host(features)
    is_crowded = room() < _FREE_SHARE * budget(HOST) and isinstance(features, np.ndarray)
    return spill(features) if is_crowded and features.flags.owndata and features.size else features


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
    try:
        config.task.plan_trial(stage, trial)
    except InputError as error:
        trial.fail(error, " on a fold's training rows" if folds and not trial.memory else "")
    return trial


def _as_json(values: Any) -> Any:
    return json.loads(json.dumps(values, default=str))


def _trial_id(stage: Stage, config: Config, model: Choice, seed: int) -> str:
    """A hash of all that shapes the fitted model, its folds and its metrics' inputs, code included."""
    validation = config.validation_for(stage.table.source)
    for_metrics = stage.steps if config.asks_for_steps else config.preparations(seed)[0]
    shaping = {
        "data": stage.table.digest,
        "positive": stage.table.source.positive,
        "prepare": [{step.method.name: step.params} for step in stage.steps],
        "prepare for metrics": [{step.method.name: step.params} for step in for_metrics],
        "model": {model.method.name: model.params},
        "validate": validation.resolved() if validation else None,
        "threshold": config.written_threshold,
        "seed": seed,
        "precision": config.precision,
    }
    return f"{model.method.name}-{fingerprint(shaping)[:12]}"


def _drop_repeats(plan: Plan) -> None:
    """A trial that the config lists twice runs once."""
    seen: dict[str, Trial] = {}
    for stage in plan.stages:
        stage.trials = [trial for trial in stage.trials if seen.setdefault(trial.id, trial) is trial]
        if not stage.trials:
            stage.table.note("Its content repeats an earlier data set's, so it has no trials of its own.")
