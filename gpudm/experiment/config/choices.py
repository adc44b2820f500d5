"""The lists under `models` and `prepare`, as methods with checked parameters."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any

from gpudm.core.parameters import Parameter, check_value
from gpudm.core.registry import METHODS, Method
from gpudm.errors import InputError, suggest
from gpudm.experiment.config import catalogue, sweeps
from gpudm.experiment.config.document import Document, listed, named
from gpudm.experiment.config.values import as_meant
from gpudm.experiment.config.yaml_text import KeyPath
from gpudm.experiment.plugins.loading import HOW_TO_LOAD


@dataclass(frozen=True)
class Choice:
    """A method with one value for every parameter, and where the config asked for it."""

    method: Method
    params: dict[str, Any]
    given: tuple[str, ...]  # the parameters that the config set
    path: KeyPath

    def build(self) -> Any:
        return self.method.estimator(**self.params)

    def seeded(self, seed: int) -> "Choice":
        """The run's seed serves a random method that was given none."""
        if self.params.get("random_state", seed) is not None:
            return self
        return dataclasses.replace(self, params=self.params | {"random_state": seed})

    @property
    def label(self) -> str:
        return " ".join([self.method.name, *(f"{name}={self.params[name]!s:.30}" for name in self.given)])


@dataclass(frozen=True)
class ParameterGrid:
    """One item of the list: a method, and the values that each parameter takes."""

    method: Method
    options: dict[str, list[Any]]
    given: tuple[str, ...]
    path: KeyPath

    def __len__(self) -> int:
        return math.prod(map(len, self.options.values()))

    def choices(self) -> list[Choice]:
        return [Choice(self.method, params, self.given, self.path) for params in sweeps.grid(self.options)]

    def resolved(self) -> dict[str, Any]:
        options = self.options.items()
        return {self.method.name: {key: one[0] if len(one) == 1 else {"sweep": one} for key, one in options}}


def read_grids(document: Document, key: str, items: Any, task: str | None) -> list[ParameterGrid]:
    """The valid items; the others become the document's problems. Without a task, any model passes."""
    offered = METHODS if task is None else catalogue.methods_for(task)
    grids: list[ParameterGrid] = []
    count = 0
    for path, item in listed(items, key):
        with document.checking(*path):
            name, given = named(item)
            if name not in offered:
                known = name in METHODS
                fault = f"'{name}' belongs under '{METHODS[name].task}'" if known else f"There is no '{name}'"
                hint = suggest(name, offered)
                raise InputError(f"{fault}. {hint}" + f" {HOW_TO_LOAD}" * (not known))
            declared = catalogue.config_parameters(offered[name])
            document.check_keys((*path, name), given, declared, f"{name} has no parameter")
            options = {}
            for parameter_name, parameter in declared.items():
                with document.checking(*path, name, parameter_name):
                    options[parameter_name] = _options(parameter_name, parameter, given)
            if len(options) < len(declared):
                continue
            grid = ParameterGrid(offered[name], options, tuple(filter(declared.__contains__, given)), path)
            sweeps.check_count(count := count + math.prod(map(len, options.values())))
            for choice in grid.choices() if isinstance(grid.method.estimator, type) else ():
                choice.build().check_parameters()
            grids.append(grid)
        if count > sweeps.MOST_TRIALS:
            break
    return grids


def _options(name: str, parameter: Parameter, given: dict[str, Any]) -> list[Any]:
    value = given.get(name, parameter.default)
    if value is dataclasses.MISSING:
        raise InputError(f"{name} has no default. Give it a value.")
    options = [as_meant(option, parameter.annotation) for option in sweeps.choices(value)]
    for option in options:
        try:
            check_value(name, option, parameter.annotation)
        except InputError as error:
            meant_as_sweep = isinstance(value, list) or (isinstance(value, dict) and "sweep" not in value)
            raise InputError(f"{error} {sweeps.HOW_TO}" if meant_as_sweep else str(error)) from None
    return [option.tolist() if hasattr(option, "tolist") else option for option in options]
