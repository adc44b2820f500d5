"""Nested cross-validation: the best trial is chosen anew inside each outer fold."""

from collections.abc import Callable
from typing import Any

from gpudm.experiment.measures import mean_and_spread
from gpudm.experiment.trial import Record


def nested_score(
    records: list[Record], choose_best: Callable[[list[Record]], Record | None]
) -> dict[str, Any] | None:
    """From the finished records of one data set. Seeds have their own folds, which are all averaged."""
    records = [one for one in records if one["status"] == "ok" and one.get("inner_by_fold")]
    chosen, outer = [], []
    for seed in dict.fromkeys(record["seed"] for record in records):
        rivals = [record for record in records if record["seed"] == seed]
        for fold in range(len(next(iter(rivals[0]["inner_by_fold"].values())))):
            if best := choose_best([one | {"metrics": _at(one["inner_by_fold"], fold)} for one in rivals]):
                chosen.append(best["id"])
                outer.append(_at(best["metrics_by_fold"], fold))
    return mean_and_spread(outer) | {"chosen": chosen} if chosen else None


def _at(by_fold: dict[str, list[Any]], fold: int) -> dict[str, Any]:
    return {metric: values[fold] for metric, values in by_fold.items()}
