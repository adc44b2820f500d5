"""`task: rules`: frequent itemsets and association rules of baskets."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np

from gpudm.association import Apriori, Baskets
from gpudm.association._tables import MOST_FINDINGS
from gpudm.backend import Array, Placement
from gpudm.core.registry import register_metric
from gpudm.data import Source
from gpudm.data.baskets.reading import baskets_of
from gpudm.errors import GpudmWarning
from gpudm.experiment.config.resolve import Config
from gpudm.experiment.config.yaml_text import KeyPath
from gpudm.experiment.execution import StageRun
from gpudm.experiment.plan.stages import Stage, StageSpec
from gpudm.experiment.plan.tables import LoadedData
from gpudm.experiment.task import Draft, Task
from gpudm.experiment.tasks.rules.draft import draft
from gpudm.experiment.trial import Trial


@register_metric("rules", inputs=("model",))
def n_rules(model: Apriori) -> float:
    """The rules that pass every filter. It picks the trial whose result is fullest."""
    return model.rules().size


@register_metric("rules", inputs=("model",))
def n_itemsets(model: Apriori) -> float:
    """The frequent, closed or maximal itemsets, whichever are listed."""
    return len(model.itemset_nodes())


@dataclass(eq=False)
class LoadedBaskets(LoadedData):
    baskets: Baskets

    @property
    def shape(self) -> tuple[int, int]:
        return self.baskets.shape

    def on_device(self, place: Placement) -> Baskets:
        return self.baskets.placed(place)


class Rules(Task[Stage]):
    name = "rules"
    main_metric = "n_rules"
    default_models = ("apriori",)

    def draft(self, source: Source) -> Draft:
        return draft(source)

    def read(self, config: Config, path: KeyPath) -> LoadedBaskets:
        baskets, notes = baskets_of(source := config.sources[path])
        name = source.builtin or Path(str(source.path)).name
        return LoadedBaskets(name, path, source, notes, baskets.digest(), baskets)

    def make_stages(self, config: Config, data: LoadedBaskets, specs: list[StageSpec]) -> list[Stage]:
        return [Stage(config, data, data.shape)]

    def plan_trial(self, stage: Stage, trial: Trial) -> None:
        model = trial.choice.build()
        trial.shared_work = model.needs()
        model.check_shape(*stage.shape)
        model.check_baskets(cast(LoadedBaskets, stage.table).baskets)
        trial.reserve(stage.config.place, model.memory_needed(*stage.shape))

    def run_trial(self, stage: Stage, trial: Trial, run: StageRun) -> tuple[Any, dict[str, Array]]:
        model = trial.fit(stage.config.place, stage.training)
        counts = {"n_rules": n_rules(model), "n_itemsets": n_itemsets(model)}
        if max(counts.values()) > MOST_FINDINGS:
            message = f"The CSV tables stop at {MOST_FINDINGS:,} rows. The Parquet tables hold all."
            warnings.warn(message, GpudmWarning, stacklevel=1)
        run.measure(trial, model, {})
        trial.record["metrics"] |= counts
        trial.record |= {
            "min_count": model.min_count_,
            "itemsets_by_length": np.bincount(model.tree_.length[model.itemset_nodes()])[1:].tolist(),
            "rules_removed": {name: count for name, count in model.removed_.items() if count},
        }
        return model, {}
