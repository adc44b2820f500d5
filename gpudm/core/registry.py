"""Methods and metrics by YAML name. One declaration feeds validation, `gpudm list` and the runner."""

import inspect
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any, NamedTuple, TypeVar, get_type_hints

from gpudm.core.parameters import Parameter
from gpudm.core.saved_fields import SAVED_CLASSES
from gpudm.errors import InputError

Declared = TypeVar("Declared", bound=Callable[..., Any])


@dataclass(frozen=True)
class Method:
    name: str
    task: str  # a config's task, or "prepare"
    estimator: Any  # a dataclass, whose fields are its parameters; or a function
    parameters: dict[str, Parameter] | None = None  # a function's


@dataclass(frozen=True)
class RegisteredMetric:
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


class Plugin(NamedTuple):
    """A method or a metric from outside the package."""

    module: str
    declared: Any


METHODS: dict[str, Method] = {}
METRICS: dict[str, RegisteredMetric] = {}
PLUGINS: dict[str, Plugin] = {}


def _claim(name: str, declared: Any, *holders: Mapping[str, Any]) -> None:
    """A module that is run again, like a notebook's cell, may replace what it registered before."""
    if (module := str(declared.__module__)).partition(".")[0] == "gpudm":
        return
    if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z][\w-]{0,99}", name)):  # it names folders
        raise InputError(f"{name!r:.80} cannot be a name. Use letters, digits, _ and -, from a letter on.")
    import_module("gpudm.experiment")  # our own names come first
    if any(name in holder for holder in holders):
        earlier = PLUGINS.get(name)
        if not earlier or (earlier.module, earlier.declared.__qualname__) != (module, declared.__qualname__):
            owner = f"{earlier.declared.__qualname__} in {earlier.module}" if earlier else "gpudm"
            raise InputError(f"The name '{name}' is taken by {owner}. Register yours under another.")
    PLUGINS[name] = Plugin(module, declared)


def name_of(estimator: Any) -> str:
    names = (name for name, method in METHODS.items() if method.estimator is type(estimator))
    return next(names, type(estimator).__name__)


def register(name: str) -> Callable[[Declared], Declared]:
    """Offer an estimator class to configs, under the task that its base class names, and to saved models."""

    def add(estimator: Any) -> Any:
        if not hasattr(estimator, "task"):
            raise InputError(
                f"'{name}' must extend Detector, Classifier, Step or Estimator. For a scikit-learn-style "
                "estimator, use gpudm.register_estimator."
            )
        _claim(name, estimator, METHODS, METRICS, SAVED_CLASSES)
        METHODS[name] = Method(name, estimator.task, estimator)
        SAVED_CLASSES[name] = estimator
        return estimator

    return add


def register_metric(
    *tasks: str, inputs: tuple[str, ...], higher_is_better: bool = True, **details: Any
) -> Callable[[Declared], Declared]:
    """Offer a function to configs under its own name. `details` are further fields of `RegisteredMetric`."""

    def add(function: Declared) -> Declared:
        name = function.__name__
        _claim(name, function, METHODS, METRICS)
        METRICS[name] = RegisteredMetric(name, tasks, inputs, higher_is_better, function, **details)
        return function

    return add
