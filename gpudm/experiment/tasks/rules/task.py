"""Frequent itemsets and association rules of baskets."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

import numpy as np

from gpudm.association import Apriori, Baskets
from gpudm.association._tables import MOST_FINDINGS
from gpudm.backend import Array, Placement
from gpudm.core.registry import register_metric
from gpudm.data import Dataset, Source
from gpudm.data.baskets.reading import baskets_of
from gpudm.errors import GpudmWarning
from gpudm.experiment.task import Task


@register_metric("rules", inputs=("model",))
def n_rules(model: Apriori) -> float:
    """The rules that pass every filter. It picks the trial whose result is fullest."""
    return model.rules().size


@register_metric("rules", inputs=("model",))
def n_itemsets(model: Apriori) -> float:
    """The frequent, closed or maximal itemsets, whichever are listed."""
    return len(model.itemset_nodes())


@dataclass
class _BasketData:
    """What a run asks of a `Dataset`, for data that has no columns."""

    name: str
    baskets: Baskets
    notes: list[str]
    target: None = None
    test: None = None
    is_mapped: bool = False
    audit: list[dict[str, Any]] = field(default_factory=list)

    def content(self) -> list[Array]:
        return [np.frombuffer(self.baskets.digest().encode(), np.uint8)]


class Rules(Task):
    name = "rules"
    main_metric = "n_rules"
    default_models = ("apriori",)
    is_on_numbers = False

    def read(self, source: Source, load: Callable[[Source], Dataset]) -> Dataset:
        return cast(Dataset, _BasketData(source.builtin or Path(str(source.path)).name, *baskets_of(source)))

    def fit_input(self, dataset: Dataset, place: Placement) -> Any:
        return cast(_BasketData, dataset).baskets.placed(place)

    def shape(self, dataset: Dataset) -> tuple[int, int]:
        return cast(_BasketData, dataset).baskets.shape

    def check_on_data(self, model: Any, dataset: Dataset) -> None:
        model.check_baskets(cast(_BasketData, dataset).baskets)

    def figures(self, model: Any, outputs: dict[str, Array]) -> dict[str, float]:
        counts = {"n_rules": n_rules(model), "n_itemsets": n_itemsets(model)}
        if max(counts.values()) > MOST_FINDINGS:
            message = f"The CSV tables stop at {MOST_FINDINGS:,} rows. The Parquet tables hold all."
            warnings.warn(message, GpudmWarning, stacklevel=2)
        return counts

    def details(self, model: Any) -> dict[str, Any]:
        lengths = np.bincount(model.tree_.length[model.itemset_nodes()])[1:]
        removed = {name: count for name, count in model.removed_.items() if count}
        return {
            "min_count": model.min_count_,
            "itemsets_by_length": lengths.tolist(),
            "rules_removed": removed,
        }
