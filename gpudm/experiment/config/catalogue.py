"""Everything that a config can name."""

import dataclasses
import inspect
from importlib import import_module
from typing import Any

from gpudm.core.estimator import UnusedSeed
from gpudm.core.parameters import Parameter, describe, parameters_of
from gpudm.core.registry import METHODS, METRICS, Method, RegisteredMetric
from gpudm.errors import InputError, suggest
from gpudm.experiment.plugins.loading import load_entry_points

# A package exports all its methods, so importing it registers them.
for package in ("classify", "cluster", "metrics", "outlier", "preprocessing"):
    import_module(f"gpudm.{package}")


def methods_for(task: str) -> dict[str, Method]:
    load_entry_points()
    return {name: method for name, method in METHODS.items() if method.task == task}


def metrics_for(task: str) -> dict[str, RegisteredMetric]:
    load_entry_points()
    return {name: metric for name, metric in METRICS.items() if task in metric.tasks}


def config_parameters(method: Method) -> dict[str, Any]:
    """The device is the whole run's, so it is no parameter here. Nor is a seed that changes nothing."""
    declared = method.parameters or parameters_of(method.estimator)
    return {
        name: parameter
        for name, parameter in declared.items()
        if name != "device" and parameter.annotation != UnusedSeed
    }


def entries(name: str | None = None) -> list[dict[str, Any]]:
    """Plain descriptions of every method and metric, or of the one named."""
    load_entry_points()
    if name is not None and name not in METHODS | METRICS:
        raise InputError(f"No method or metric is called '{name}'. {suggest(name, METHODS | METRICS)}")
    found = [
        _entry(method.name, "step" if method.task == "prepare" else "model", [method.task], method.estimator)
        | {"parameters": _parameter_entries(config_parameters(method))}
        for method in METHODS.values()
    ] + [
        _entry(metric.name, "metric", list(metric.tasks), metric.function)
        | {"higher_is_better": metric.higher_is_better, "parameters": _parameter_entries(metric.parameters)}
        for metric in METRICS.values()
    ]
    return sorted(
        (entry for entry in found if name in (None, entry["name"])),
        key=lambda e: (e["tasks"], e["kind"] == "metric", e["name"]),
    )


def _entry(name: str, kind: str, tasks: list[str], declared: Any) -> dict[str, Any]:
    doc = inspect.getdoc(declared) or ""
    package = ".".join(declared.__module__.split(".")[:2])
    exported = hasattr(import_module(package), declared.__name__)
    python = f"{package if exported else declared.__module__}.{declared.__name__}"
    return {
        "name": name,
        "kind": kind,
        "tasks": tasks,
        "python": python,
        "adopted_from": getattr(declared, "adopted_from", None),
        "summary": doc.partition("\n")[0],
        "doc": doc,
    }


def _parameter_entries(declared: dict[str, Parameter]) -> dict[str, Any]:
    return {
        name: {"type": describe(annotation)}
        | ({} if default is dataclasses.MISSING else {"default": default})
        for name, (annotation, default) in declared.items()
    }
