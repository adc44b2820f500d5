"""Methods and metrics by YAML name. One declaration feeds validation, `gpudm list` and the runner."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

Declared = TypeVar("Declared", bound=Callable[..., Any])


@dataclass(frozen=True)
class Method:
    name: str
    task: str  # a config's task, or "prepare"
    estimator: Any


@dataclass(frozen=True)
class Metric:
    name: str
    tasks: tuple[str, ...]
    inputs: tuple[str, ...]  # the trial's outputs that are its positional arguments
    higher_is_better: bool
    function: Callable[..., float]


METHODS: dict[str, Method] = {}
METRICS: dict[str, Metric] = {}


def register(name: str) -> Callable[[Declared], Declared]:
    """Offer an estimator class to configs, under the task that its base class names."""

    def add(estimator: Any) -> Any:
        METHODS[name] = Method(name, estimator.task, estimator)
        return estimator

    return add


def register_metric(
    *tasks: str, inputs: tuple[str, ...], higher_is_better: bool = True
) -> Callable[[Declared], Declared]:
    """Offer a function to configs under its own name."""

    def add(function: Declared) -> Declared:
        METRICS[function.__name__] = Metric(function.__name__, tasks, inputs, higher_is_better, function)
        return function

    return add
