"""Methods and metrics by YAML name. One declaration feeds validation, `gpudm list` and the runner."""

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar, get_type_hints

from gpudm.core.parameters import Parameter
from gpudm.core.saved_fields import SAVED_CLASSES

Declared = TypeVar("Declared", bound=Callable[..., Any])


@dataclass(frozen=True)
class Method:
    name: str
    task: str  # a config's task, or "prepare"
    estimator: Any  # a dataclass, whose fields are its parameters; or a function
    parameters: dict[str, Parameter] | None = None  # a function's


@dataclass(frozen=True)
class Metric:
    name: str
    tasks: tuple[str, ...]
    inputs: tuple[str, ...]  # the trial's outputs that are its positional arguments
    higher_is_better: bool
    function: Callable[..., float]
    options: tuple[str, ...] = ()  # keyword arguments that a trial supplies where it has them
    by_default: bool = True  # measured when the config lists no metrics
    streams: bool = False  # it reads its features in blocks
    # The metric for many values of its last input at once, at less cost; NaN where it is undefined.
    together: Callable[..., list[float]] | None = None

    @property
    def parameters(self) -> dict[str, Parameter]:
        return keyword_parameters(self.function, without=set(self.options) - {"metric"})

    def measure(self, available: Mapping[str, Any], **params: Any) -> float:
        supplied = {name: available[name] for name in self.options if name in available}
        return self.function(*(available[name] for name in self.inputs), **supplied | params)


def keyword_parameters(function: Callable[..., Any], without: Collection[str] = ()) -> dict[str, Parameter]:
    hints = get_type_hints(function, include_extras=True)
    return {
        name: Parameter(hints[name], parameter.default)
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.kind is parameter.KEYWORD_ONLY and name not in without
    }


METHODS: dict[str, Method] = {}
METRICS: dict[str, Metric] = {}


def name_of(estimator: Any) -> str:
    names = (name for name, method in METHODS.items() if method.estimator is type(estimator))
    return next(names, type(estimator).__name__)


def register(name: str) -> Callable[[Declared], Declared]:
    """Offer an estimator class to configs, under the task that its base class names, and to saved models."""

    def add(estimator: Any) -> Any:
        METHODS[name] = Method(name, estimator.task, estimator)
        SAVED_CLASSES[name] = estimator
        return estimator

    return add


def register_metric(
    *tasks: str, inputs: tuple[str, ...], higher_is_better: bool = True, **details: Any
) -> Callable[[Declared], Declared]:
    """Offer a function to configs under its own name. `details` are further fields of `Metric`."""

    def add(function: Declared) -> Declared:
        name = function.__name__
        METRICS[name] = Metric(name, tasks, inputs, higher_is_better, function, **details)
        return function

    return add
