"""Check a config and resolve it into trials' methods and parameters."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike, fspath
from pathlib import Path
from typing import Annotated, Any

from annotated_types import Ge

from gpudm.core.parameters import Parameter, check_value, parameters_of
from gpudm.core.registry import METHODS, Method, Metric
from gpudm.data import Source
from gpudm.errors import InputError, suggest
from gpudm.experiment import catalogue, sweeps
from gpudm.experiment.document import Document
from gpudm.experiment.tasks import TASKS, Task
from gpudm.experiment.yaml_reader import KeyPath

DEFAULT_STEPS = ("impute", "standardize")
_REQUIRED = {
    "task": "task: cluster",
    "data": "data: {path: table.csv}",
    "models": "models: [kmeans]",
}
_KEYS = (*_REQUIRED, "prepare", "metrics", "seed", "device", "backend")


@dataclass(frozen=True)
class Choice:
    """A method with every parameter resolved, and where the config asked for it."""

    method: Method
    params: dict[str, Any]
    given: tuple[str, ...]  # the parameters that the config set
    path: KeyPath

    def build(self) -> Any:
        return self.method.estimator(**self.params)


@dataclass(frozen=True)
class Config:
    document: Document
    task: Task
    data: Source
    prepare: list[Choice]
    models: list[Choice]
    metrics: list[Metric]
    seed: int
    device: str
    backend: str

    def resolved(self) -> dict[str, Any]:
        """A config that repeats this run from any folder."""
        return {
            "task": self.task.name,
            "data": {key: value for key, value in dataclasses.asdict(self.data).items() if value is not None},
            "prepare": [{step.method.name: step.params} for step in self.prepare],
            "models": [{model.method.name: model.params} for model in self.models],
            "metrics": [metric.name for metric in self.metrics],
            "seed": self.seed,
            "device": self.device,
            "backend": self.backend,
        }


def resolve(document: Document) -> Config:
    values = {key: value for key, value in document.values.items() if value is not None}
    _refuse_unknown(document, (), document.values, _KEYS, "A config has no key")
    for key, example in _REQUIRED.items():
        with document.at():
            if key not in values:
                raise InputError(f"`{key}` is missing. Add a line like `{example}`.")
    settings: dict[str, Any] = {"seed": 0, "device": "auto", "backend": "auto"} | values
    for key, annotation in {
        "task": str,
        "seed": Annotated[int, Ge(0)],
        "device": str,
        "backend": str,
    }.items():
        with document.at(key):
            check_value(key, settings[key], annotation)
    with document.at("task"):
        if values["task"] not in TASKS:
            raise InputError(f"There is no task '{values['task']}'. {suggest(values['task'], TASKS)}")
    task, seed = TASKS[values["task"]], int(settings["seed"])
    data = _source(document, values["data"])
    steps = _choices(document, "prepare", values.get("prepare", list(DEFAULT_STEPS)), "prepare", seed)
    models = _choices(document, "models", values["models"], task.name, seed)
    with document.at("models"):
        if not models:
            raise InputError(f"The list is empty. {suggest('', catalogue.methods_for(task.name))}")
    metrics = _metrics(document, values.get("metrics"), task, data)
    return Config(document, task, data, steps, models, metrics, seed, settings["device"], settings["backend"])


def _refuse_unknown(
    document: Document, path: KeyPath, given: Iterable[Any], known: Iterable[str], words: str
) -> None:
    for key in given:
        with document.at(*path, str(key)):
            if key not in known:
                raise InputError(f"{words} '{key}'. {suggest(key, known)}")


def _source(document: Document, given: Any) -> Source:
    given = dict(given) if isinstance(given, dict) else {"path": given}
    declared = parameters_of(Source)
    _refuse_unknown(document, ("data",), given, declared, "`data` has no key")
    if isinstance(given.get("path"), str | PathLike):
        given["path"] = str((document.folder / Path(fspath(given["path"])).expanduser()).resolve())
    if given.get("drop") is not None:
        given["drop"] = _as_list(given["drop"])
    for key, value in given.items():
        with document.at("data", key):
            check_value(key, value, declared[key].annotation)
    return Source(**given)


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _choices(document: Document, key: str, items: Any, task: str, seed: int) -> list[Choice]:
    offered = catalogue.methods_for(task)
    choices: list[Choice] = []
    for position, item in enumerate(_as_list(items)):
        path: KeyPath = (key, position) if isinstance(items, list | tuple) else (key,)
        with document.at(*path):
            if not (isinstance(item, str) or (isinstance(item, dict) and len(item) == 1)):
                raise InputError(
                    "Write each item as `- name` or `- name: {parameter: value}`; check the indentation."
                )
            name, given = (item, None) if isinstance(item, str) else next(iter(item.items()))
            if name not in offered:
                belongs = (
                    f"'{name}' belongs under '{METHODS[name].task}'"
                    if name in METHODS
                    else f"There is no '{name}'"
                )
                raise InputError(f"{belongs}. {suggest(name, offered)}")
            if not isinstance(given, dict | None):
                raise InputError(f"Write its parameters by name, as `{name}: {{parameter: value}}`.")
            expanded = _expand(document, (*path, name), offered[name], given or {}, seed)
            if task == "prepare" and len(expanded) > 1:
                raise InputError("A step takes one value for each parameter. Only models can be swept.")
            choices += [Choice(offered[name], params, tuple(given or ()), path) for params in expanded]
            sweeps.check_count(len(choices))
    return choices


def _expand(
    document: Document, path: KeyPath, method: Method, given: dict[str, Any], seed: int
) -> list[dict[str, Any]]:
    declared: dict[str, Parameter] = catalogue.config_parameters(method)
    _refuse_unknown(document, path, given, declared, f"{method.name} has no parameter")
    options = {}
    for name, (annotation, default) in declared.items():
        with document.at(*path, name):
            value = given.get(name, default)
            if value is dataclasses.MISSING:
                raise InputError(f"{method.name} needs a value for {name}.")
            options[name] = sweeps.choices(seed if name == "random_state" and value is None else value)
            for choice in options[name]:
                check_value(name, choice, annotation)
            options[name] = [
                choice.tolist() if hasattr(choice, "tolist") else choice for choice in options[name]
            ]
    grid = sweeps.grid(options)
    for params in grid:
        method.estimator(**params).check_parameters()
    return grid


def _metrics(document: Document, names: Any, task: Task, data: Source) -> list[Metric]:
    offered = catalogue.metrics_for(task.name)
    usable = {name: m for name, m in offered.items() if data.target is not None or not task.needs_target(m)}
    if names is None:
        return sorted(usable.values(), key=lambda metric: (metric.name != task.main_metric, metric.name))
    for position, name in enumerate(_as_list(names)):
        with document.at("metrics", position):
            if not isinstance(name, str) or name not in offered:
                raise InputError(f"Task '{task.name}' has no metric '{name}'. {suggest(name, offered)}")
            if name not in usable:
                raise InputError(f"{name} compares with known labels. Name their column under data.target.")
    return [offered[name] for name in dict.fromkeys(_as_list(names))]
