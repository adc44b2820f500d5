"""Nested estimators: a parameter that is an estimator in Python, or `name` or `{name: {...}}` in YAML."""

from typing import Any, TypeAlias

from sklearn.base import BaseEstimator, clone

from gpudm.core.estimator import Seed
from gpudm.core.parameters import parameters_of
from gpudm.core.registry import METHODS
from gpudm.errors import InputError, suggest

Nested: TypeAlias = str | dict[str, dict[str, Any] | None] | BaseEstimator


def build(value: Nested, task: str, seed: Seed = None) -> Any:
    """A new, unfitted and checked estimator. `seed` serves a random one that was given none."""
    model = clone(value) if isinstance(value, BaseEstimator) else _named(value, task)
    if getattr(model, "task", task) != task:
        raise InputError(
            f"{type(model).__name__} is for '{model.task}', and one for '{task}' is needed here."
        )
    if getattr(model, "random_state", 0) is None:
        model.set_params(random_state=seed)
    if hasattr(model, "check_parameters"):
        model.check_parameters()
    return model


def _named(value: str | dict[str, dict[str, Any] | None], task: str) -> Any:
    entries = {value: None} if isinstance(value, str) else value
    if len(entries) != 1:
        raise InputError(f"{value!r:.80} must name one method, as `name` or `{{name: {{parameter: 1}}}}`.")
    ((name, params),) = entries.items()
    offered = {name: method.estimator for name, method in METHODS.items() if method.task == task}
    if name not in offered:
        raise InputError(f"There is no '{name}' for '{task}'. {suggest(name, offered)}")
    declared = parameters_of(offered[name])
    for key in (params or {}).keys() - declared.keys():
        raise InputError(f"{name} has no parameter '{key}'. {suggest(key, declared)}")
    for key in (key for key, given in (params or {}).items() if isinstance(given, dict) and "sweep" in given):
        raise InputError(
            f"{key} holds a sweep inside another method's parameter. Sweep that parameter instead, as in "
            f"{{sweep: [{{{name}: {{{key}: ...}}}}, {{{name}: {{{key}: ...}}}}]}}."
        )
    try:
        return offered[name](**params or {})
    except TypeError as error:
        raise InputError(f"{name} lacks a parameter: {error}.") from None
