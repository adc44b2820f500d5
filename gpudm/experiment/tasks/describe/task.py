"""`task: describe`: statistics and plots of the table as it is."""

import time
from dataclasses import replace
from functools import partial
from typing import Any

from gpudm.backend import Array, Placement
from gpudm.data import Source, load
from gpudm.data.describing.columns import Variables
from gpudm.data.describing.dataset import EVERY_CATEGORY, Described, load_to_describe
from gpudm.experiment.config.resolve import Config
from gpudm.experiment.config.yaml_text import KeyPath
from gpudm.experiment.execution import StageRun
from gpudm.experiment.plan.stages import Stage, StageSpec
from gpudm.experiment.plan.tables import LoadedTable
from gpudm.experiment.store.finished import FinishedRun
from gpudm.experiment.task import Answers, Draft, Task
from gpudm.experiment.tasks.describe.entries import describe_with
from gpudm.experiment.tasks.describe.tables import answers
from gpudm.experiment.trial import Trial

_USUAL_PLOTS: dict[str, dict[str, Any]] = {
    "histogram": {"bins": 20},
    "box_plot": {},
    "pie_chart": {},
    "covariance_heatmap": {"correlation": True},
    "scatter_plot": {},
    "parallel_coordinates": {},
}


class DescribedTable(LoadedTable):
    dataset: Described

    @property
    def shape(self) -> tuple[int, int]:
        return self.dataset.variables.n_rows, len(self.dataset.variables.usual)

    def on_device(self, place: Placement) -> Variables:
        return self.dataset.variables


class Describe(Task[Stage]):
    name = "describe"
    default_models = (
        "describe",
        *({name: given | {"optional": True}} for name, given in _USUAL_PLOTS.items()),
    )

    def draft(self, source: Source) -> Draft:
        comment = "# With no `models`, the statistics and the plots that suit the columns are made."
        return Draft([comment], load_to_describe(source, load))

    def read(self, config: Config, path: KeyPath) -> LoadedTable:
        """The target is read as any other column, so that a row without one still counts."""
        source = config.sources[path]
        target = [] if source.target is None else [source.target]
        as_column = replace(source, target=None, positive=None, keep=[*(source.keep or []), *target])
        dataset = load_to_describe(as_column, partial(load, most_categories=EVERY_CATEGORY))
        return DescribedTable.of(config, path, Described.of(dataset, source.target))

    def make_stages(self, config: Config, data: LoadedTable, specs: list[StageSpec]) -> list[Stage]:
        return [Stage(config, data, data.shape)]

    def run_trial(self, stage: Stage, trial: Trial, run: StageRun) -> tuple[Any, dict[str, Array]]:
        start = time.perf_counter()
        description = describe_with(
            trial.choice.method.estimator, stage.training.features, **trial.choice.params
        )
        trial.add_seconds("fit_seconds", time.perf_counter() - start)
        trial.record |= description.details
        return description, {}

    def answers(self, done: FinishedRun[Stage]) -> Answers:
        return answers(done)
