"""The whole interface to a task. The rest of a run calls these hooks, and knows no task by name."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, TypeVar

from gpudm.errors import InputError
from gpudm.report.ranking import best_of

if TYPE_CHECKING:
    from pathlib import Path

    from gpudm.backend import Array
    from gpudm.data import Dataset, Source
    from gpudm.experiment.config.choices import ParameterGrid
    from gpudm.experiment.config.document import Document
    from gpudm.experiment.config.resolve import Config, Validation
    from gpudm.experiment.config.yaml_text import KeyPath
    from gpudm.experiment.execution import StageRun
    from gpudm.experiment.measures import MetricSpec
    from gpudm.experiment.plan.stages import Stage, StageSpec
    from gpudm.experiment.plan.tables import LoadedData
    from gpudm.experiment.store.finished import FinishedRun
    from gpudm.experiment.store.models import SavedModel
    from gpudm.experiment.trial import Record, Trial

TASKS: dict[str, Task[Any]] = {}
AnyStage = TypeVar("AnyStage", bound="Stage")


class Draft(NamedTuple):
    """A task's part of the config that `gpudm init` prints."""

    lines: Iterable[str]  # the YAML after `data:`
    dataset: Dataset | None = None  # whose columns are listed under `data:`
    notes: tuple[str, ...] = ()  # comments under `data:`
    target_prompt: str | None = None  # the line that asks for a target, if none was given
    types: Mapping[str, str] = {}  # by column, a type to declare, with a comment that says why


class Answers(NamedTuple):
    """A finished run in the terms of the user's file."""

    tables: dict[str, Any]  # as `write_csv` takes them, by their file's name in tables/
    facts: dict[str, Any]  # for the task's section of the report


class Task(ABC, Generic[AnyStage]):
    """A value of `task:`. Defining a subclass with a `name` offers it to configs.

    The hooks stand in the order in which a run calls them. Their defaults suit a task that takes its data as
    it is. A task that fits models on prepared features starts from `tasks/_features.py`.
    """

    name: ClassVar[str]
    main_metric: ClassVar[str | None] = None  # picks the best trial unless the config lists metrics
    target_inputs: ClassVar[tuple[str, ...]] = ()  # the metric inputs that exist only with a target
    threshold_metrics: ClassVar[tuple[str, ...]] = ()  # what `threshold` can be tuned for, if it has one
    moves_dates_back: ClassVar[bool] = False  # in `apply`, where later dates alone would change the answers
    default_models: ClassVar[tuple[Any, ...]] = ()  # items of `models`, which may then be left out

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if "name" in vars(cls):
            TASKS[cls.name] = cls()

    @abstractmethod
    def draft(self, source: Source) -> Draft:
        """The models that suit this file."""

    # Checking a config

    def check_source(self, document: Document, path: KeyPath, source: Source) -> None:
        """Add the faults of one item of `data:` to the document's problems."""
        with document.checking(*path, "test"):
            if source.test is not None:
                raise InputError("A test file is for task 'classify'. Score new rows with `gpudm apply`.")

    def read_steps(self, document: Document, given: Any) -> list[ParameterGrid]:
        """The steps of `prepare:`; `given` is None without that key."""
        if given:
            raise InputError(f"Task '{self.name}' works on the values as they are. Remove `prepare`.")
        return []

    def read_validation(self, document: Document, given: Any) -> Validation | None:
        """The protocol of `validate:`; `given` is None without that key."""
        if given is not None:
            raise InputError(f"Task '{self.name}' is measured on all rows. Remove `validate`.")
        return None

    def streamable_bytes(self, source: Source) -> int:
        """The size of the source's tables, as far as they can be read in blocks."""
        return 0

    def adapt_measures(self, config: Config, tables: list[LoadedData]) -> list[MetricSpec]:
        """The metrics to take, now that the data is known."""
        return config.measures

    # Planning: bad input is refused here, before anything is written

    @abstractmethod
    def read(self, config: Config, path: KeyPath) -> LoadedData:
        """The data of `config.sources[path]`."""

    @abstractmethod
    def make_stages(self, config: Config, data: Any, specs: list[StageSpec]) -> list[AnyStage]:
        """A stage for each spec, on what `read` returned."""

    def plan_trial(self, stage: AnyStage, trial: Trial) -> None:
        """Refuse a model that does not suit the data; declare the trial's shared work and its memory."""

    # Running

    def cross_validate(
        self, stage: AnyStage, batch: list[Trial], run: StageRun, keep_folds: bool
    ) -> dict[Trial, dict[str, Array]]:
        """Where the stage has folds: measure the batch on them, and return its held-out outputs."""
        return {}

    @abstractmethod
    def run_trial(self, stage: AnyStage, trial: Trial, run: StageRun) -> tuple[Any, dict[str, Array]]:
        """Fit on all rows and fill in the record. Returns the model, and its outputs for each row by name."""

    def metric_inputs(self, stage: AnyStage) -> dict[str, Any]:
        """The inputs that the metrics of all the stage's trials have in common."""
        return {}

    # Results, of one data set

    def choose_best(self, stages: list[AnyStage], records: list[Record]) -> Record | None:
        """Asked first of the settings, each averaged over its seeds, and then of the best one's trials."""
        return best_of(records, stages[0].config.best_by)

    def summarise(self, stages: list[AnyStage], records: list[Record]) -> dict[str, Any]:
        """Further keys of `data` in metrics.json, given the finished trials."""
        return {}

    def answers(self, done: FinishedRun[AnyStage]) -> Answers | None:
        """Tables and facts beyond the models' own findings, once a trial has succeeded."""
        return None

    # New rows

    def why_no_model(self, run: Path) -> str:
        """For `gpudm apply` on a run folder without a saved model."""
        return (
            f"A run of task '{self.name}' describes the data that it read, and has no model for new rows. "
            f"Its results are in {run / 'tables'}."
        )

    def why_not_applicable(self, model: Any) -> str | None:
        """Why this model, fitted or not, cannot answer for new rows."""
        return "it has no model for new rows"

    def apply(self, saved: SavedModel, dataset: Dataset, features: Array) -> dict[str, Array]:
        """The columns that `gpudm apply` writes. `features` are prepared. A warning becomes a note."""
        raise NotImplementedError
