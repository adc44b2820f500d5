"""`task: rules`: frequent itemsets and association rules of baskets."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from gpudm.association import Apriori, Baskets
from gpudm.association.thresholds import suggest_thresholds
from gpudm.backend import Array, Placement
from gpudm.core.registry import register_metric
from gpudm.data import Source
from gpudm.data.baskets.reading import baskets_of
from gpudm.experiment.config.resolve import Config
from gpudm.experiment.config.yaml_text import KeyPath
from gpudm.experiment.execution import StageRun
from gpudm.experiment.plan.stages import Stage, StageSpec
from gpudm.experiment.plan.tables import LoadedData
from gpudm.experiment.store.finished import FinishedRun
from gpudm.experiment.task import Answers, Draft, Task
from gpudm.experiment.tasks.rules.draft import draft, setting_text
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
    without_returns: str | None  # a `data.where` that the file seems to need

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
        baskets, notes, without_returns = baskets_of(source := config.sources[path])
        return LoadedBaskets(source.name, path, source, notes, baskets.digest(), baskets, without_returns)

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
        run.measure(trial, model, {})
        trial.record["metrics"] |= counts
        trial.record |= {
            "min_count": model.min_count_,
            "n_significant": model.n_significant_,
            "itemsets_by_length": np.bincount(model.tree_.length[model.itemset_nodes()])[1:].tolist(),
            "rules_removed": {name: count for name, count in model.removed_.items() if count},
        }
        return model, {}

    def answers(self, done: FinishedRun[Stage]) -> Answers:
        data, trial = cast(LoadedBaskets, done.stage.table), done.shown
        is_empty = trial["params"]["min_confidence"] is not None and not trial["metrics"]["n_rules"]
        advice = _what_finds_rules(data.baskets) if is_empty else None
        return Answers({}, {"without_returns": data.without_returns, "advice": advice})


def _what_finds_rules(baskets: Baskets) -> str:
    params, min_count, n_rules = suggest_thresholds(baskets)
    if not n_rules:
        return (
            f"No items go together in {min_count:,} baskets or more. That takes more baskets, or broader "
            "items such as product groups. Check also that data.basket does not give each row its own."
        )
    settings = ", ".join(f"{name}: {setting_text(value)}" for name, value in params.items())
    caution = "" if "max_p_value" in params else ", though each could be chance"
    return f"These settings find {n_rules:,} rule(s){caution}: {{{settings}}}"
