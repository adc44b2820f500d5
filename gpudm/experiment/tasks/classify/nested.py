"""An unbiased score for "take the best trial": the choice is made anew inside each outer fold."""

from typing import Any

from gpudm.experiment.measures import Measure, mean_and_spread
from gpudm.experiment.trial import Record


def nested_score(measures: list[Measure], records: list[Record]) -> dict[str, Any] | None:
    """From the finished records of one data set. Seeds have their own folds, which are all averaged."""
    if not measures:
        return None
    name, choose = measures[0].name, max if measures[0].metric.higher_is_better else min
    records = [one for one in records if one["status"] == "ok" and name in one.get("inner_by_fold", ())]
    chosen, outer = [], []
    for seed in dict.fromkeys(record["seed"] for record in records):
        rivals = [record for record in records if record["seed"] == seed]
        for fold, inner in enumerate(zip(*(one["inner_by_fold"][name] for one in rivals), strict=True)):
            if ranked := [at for at, value in enumerate(inner) if value is not None]:
                best = rivals[choose(ranked, key=inner.__getitem__)]
                chosen.append(best["id"])
                outer.append({metric: values[fold] for metric, values in best["metrics_by_fold"].items()})
    return mean_and_spread(outer) | {"chosen": chosen} if chosen else None
