"""A JSON Schema of the config, for editors. It is drawn from the declarations that `resolve` checks."""

import dataclasses
from collections.abc import Mapping
from typing import Any, TypeAlias

from pydantic import ConfigDict, TypeAdapter

from gpudm.backend.devices import BACKENDS
from gpudm.core.parameters import Parameter, Proportion, describe, parameters_of
from gpudm.data import Source
from gpudm.experiment.config import catalogue
from gpudm.experiment.config.resolve import (
    COLUMN_LISTS,
    MEMORY_PATTERN,
    REQUIRED,
    SEED,
    SPLIT_KEYS,
)
from gpudm.experiment.task import TASKS
from gpudm.kernels.precision import TOLERANCE
from gpudm.metrics.splits import PROTOCOLS, protocol_parameters

Schema: TypeAlias = dict[str, Any]


def config_schema() -> Schema:
    source = _keys({key: one for key, one in parameters_of(Source).items() if key != "frame"})
    source["properties"] |= dict.fromkeys(COLUMN_LISTS, _one_or_list({"type": ["string", "integer"]}))
    protocols = [_keys(protocol_parameters(name) | SPLIT_KEYS, method={"const": name}) for name in PROTOCOLS]
    properties = {
        "task": {"enum": list(TASKS)},
        "data": _one_or_list({"anyOf": [{"type": "string"}, source]}),
        "prepare": _methods("prepare"),
        "models": {"description": "The methods to try. Which ones there are depends on the task."},
        "validate": {"anyOf": [{"enum": list(PROTOCOLS)}, *protocols]},
        "metrics": {"description": "The first one picks the best trial."},
        "threshold": {"description": "For two classes: a probability, or the metric to tune it for."},
        "seed": {"anyOf": [*_one_or_list(_value(SEED))["anyOf"], _sweep(_value(SEED))]},
        "device": {"type": "string", "pattern": r"^(auto|cpu|cuda(:\d+)?)$", "default": "auto"},
        "backend": {"enum": list(BACKENDS), "default": "auto"},
        "precision": {"enum": list(TOLERANCE), "default": "auto"},
        "memory_limit": {"type": "string", "pattern": f"^{MEMORY_PATTERN}$", "examples": ["8GB"]},
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "gpudm config",
        **_object(properties),
        "required": [key for key in REQUIRED if key != "models"],
        "allOf": [
            {
                "if": {"properties": {"task": {"const": task}}},
                "then": {
                    "properties": {
                        "models": _methods(task),
                        "metrics": _metrics(task),
                        "threshold": _threshold(task),
                    },
                    "required": [] if TASKS[task].default_models else ["models"],
                },
            }
            for task in TASKS
        ],
    }


def _object(properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _value(annotation: Any) -> Schema:
    """Pydantic leaves out the choices that YAML cannot hold, such as an array."""
    adapter = TypeAdapter(list[annotation], config=ConfigDict(arbitrary_types_allowed=True))
    item: Schema = adapter.json_schema()["items"]
    return item


def _one_or_list(item: Schema) -> Schema:
    return {"anyOf": [item, {"type": "array", "items": item}]}


def _sweep(value: Schema) -> Schema:
    steps = _object({key: {"type": "number"} for key in ("from", "to", "step")}) | {
        "required": ["from", "to"]
    }
    values = {"type": "array", "items": value, "minItems": 1}
    return _object({"sweep": {"anyOf": [values, steps]}}) | {"required": ["sweep"]}


def _keys(declared: Mapping[str, Parameter], sweeps: bool = False, **others: Schema) -> Schema:
    properties = dict(others)
    for name, (annotation, default) in declared.items():
        value = _value(annotation)
        properties[name] = {"anyOf": [value, _sweep(value)]} if sweeps else value
        if annotation is not Any:
            properties[name] |= {"description": describe(annotation)}
        if default is not dataclasses.MISSING:
            properties[name] |= {"default": default}
    return _object(properties)


def _named(keys_by_name: dict[str, Schema]) -> Schema:
    """`name` or `name: {parameter: value}`, alone or in a list."""
    optional = {name: keys | {"type": ["object", "null"]} for name, keys in keys_by_name.items()}
    with_keys = _object(optional) | {"minProperties": 1, "maxProperties": 1}
    return _one_or_list({"anyOf": [{"enum": list(keys_by_name)}, with_keys]})


def _methods(task: str) -> Schema:
    return _named(
        {
            name: _keys(catalogue.config_parameters(method), sweeps=True)
            | {"description": catalogue.entries(name)[0]["summary"]}
            for name, method in catalogue.methods_for(task).items()
        }
    )


def _threshold(task: str) -> Schema | bool:
    if not (names := TASKS[task].threshold_metrics):
        return False
    goals = _named({name: _keys(catalogue.metrics_for(task)[name].parameters) for name in names})
    return {"anyOf": [_value(Proportion), goals["anyOf"][0]]}


def _metrics(task: str) -> Schema:
    return _named({name: _keys(metric.parameters) for name, metric in catalogue.metrics_for(task).items()})
