"""The keys `metrics` and `threshold`, as metrics with checked parameters."""

from typing import Any

from gpudm.core.parameters import Proportion, check_value
from gpudm.core.registry import RegisteredMetric
from gpudm.errors import InputError, suggest
from gpudm.experiment.config import catalogue
from gpudm.experiment.config.document import Document, listed, named
from gpudm.experiment.config.yaml_text import KeyPath
from gpudm.experiment.measures import MetricSpec
from gpudm.experiment.task import Task


def read_measures(document: Document, items: Any, task: Task[Any], has_target: bool) -> list[MetricSpec]:
    offered = catalogue.metrics_for(task.name)

    def is_usable(metric: RegisteredMetric) -> bool:
        return has_target or set(metric.inputs).isdisjoint(task.target_inputs)

    if items is None:
        usual = [metric for metric in offered.values() if metric.by_default and is_usable(metric)]
        usual.sort(key=lambda metric: (metric.name != task.main_metric, metric.name))
        return [MetricSpec(metric, {}, asked=False) for metric in usual]
    measures: dict[str, MetricSpec] = {}
    for path, item in listed(items, "metrics"):
        with document.checking(*path):
            name, given = named(item)
            if name not in offered:
                raise InputError(f"Task '{task.name}' has no metric '{name}'. {suggest(name, offered)}")
            if not is_usable(metric := offered[name]):
                raise InputError(f"{name} compares with known labels. Name their column under data.target.")
            measure = _asked_metric(document, path, metric, given)
            if measures.setdefault(name, measure).params != measure.params:
                raise InputError(f"{name} is listed twice, with different parameters. Keep one.")
    return list(measures.values())


def _asked_metric(document: Document, path: KeyPath, metric: RegisteredMetric, given: Any) -> MetricSpec:
    declared = metric.parameters
    params = document.checked((*path, metric.name), given, declared, f"{metric.name} has no parameter")
    changed = {key: value for key, value in params.items() if value != declared[key].default}
    return MetricSpec(metric, changed, asked=True)


def read_threshold(document: Document, given: Any, task: Task[Any]) -> float | MetricSpec | None:
    if given is None:
        return None
    with document.checking("threshold"):
        if not task.threshold_metrics:
            raise InputError(f"Task '{task.name}' takes no `threshold`. Remove it.")
        if not isinstance(given, str | dict):
            check_value("threshold", given, Proportion)
            return float(given)
        name, params = named(given)
        if name not in task.threshold_metrics:
            raise InputError(
                f"A threshold cannot be tuned for '{name}'. Give a number from 0 to 1, or one of "
                f"{', '.join(task.threshold_metrics)}."
            )
        return _asked_metric(document, ("threshold",), catalogue.metrics_for(task.name)[name], params)
    return None
