"""Check parameters against their annotations, and put those annotations into words."""

import dataclasses
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

import annotated_types
import numpy as np
from pydantic import ConfigDict, TypeAdapter, ValidationError

from gpudm.errors import InputError, intended

Count = Annotated[int, annotated_types.Ge(1)]
Positive = Annotated[float, annotated_types.Gt(0)]
NonNegative = Annotated[float, annotated_types.Ge(0)]
Proportion = Annotated[float, annotated_types.Ge(0), annotated_types.Le(1)]
Share = Annotated[float, annotated_types.Gt(0), annotated_types.Le(1)]
ProperShare = Annotated[float, annotated_types.Gt(0), annotated_types.Lt(1)]  # neither none nor all

_LARGEST = 2**63 - 1  # what kernels and array libraries count in
_NOUNS = {int: "a whole number", float: "a number", bool: "true or false", str: "text", NoneType: "null"}
_LIMITS = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}


class Parameter(NamedTuple):
    annotation: Any
    default: Any  # dataclasses.MISSING if it must be given


@cache
def parameters_of(declared: type) -> dict[str, Parameter]:
    """A dataclass's fields, its own before those of its bases."""
    hints = get_type_hints(declared, include_extras=True)
    fields = {field.name: field for field in dataclasses.fields(declared)}
    names = [name for owner in declared.__mro__ for name in getattr(owner, "__annotations__", {})]
    return {name: Parameter(hints[name], fields[name].default) for name in names if name in fields}


@cache
def _adapter(annotation: Any) -> TypeAdapter[Any]:
    config = ConfigDict(strict=True, allow_inf_nan=False, arbitrary_types_allowed=True)
    return TypeAdapter(tuple[annotation], config=config)


def describe(annotation: Any) -> str:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        limits = [
            f"{words} {getattr(limit, key):g}"
            for limit in arguments[1:]
            for key, words in _LIMITS.items()
            if getattr(limit, key, None) is not None
        ]
        return ", ".join(filter(None, [describe(arguments[0]), " and ".join(limits)]))
    if annotation is Any:
        return "any value"
    if origin is Literal:
        return " or ".join(map(repr, arguments))
    if origin in (Union, UnionType):
        return " or ".join(dict.fromkeys(map(describe, arguments)))
    if origin in (list, tuple) or getattr(origin, "__name__", "") == "Sequence":
        return f"a list, each item {describe(arguments[0])}"
    return _NOUNS.get(annotation) or ("an array" if annotation is np.ndarray else f"a {annotation.__name__}")


def _choices(annotation: Any) -> list[str]:
    if get_origin(annotation) is Literal:
        return [choice for choice in get_args(annotation) if isinstance(choice, str)]
    return [choice for argument in get_args(annotation) for choice in _choices(argument)]


def check_value(name: str, value: Any, annotation: Any) -> None:
    plain = value.item() if isinstance(value, np.generic) else value
    try:
        # An array of any library passes wherever NumPy's does.
        _adapter(annotation).validate_python((np.empty(0) if hasattr(plain, "__array__") else plain,))
    except ValidationError:
        meant = isinstance(value, str) and intended(value, _choices(annotation))
        hint = f" Did you mean '{meant}'?" if meant else ""
        raise InputError(f"{name} is {plain!r:.80}, but must be {describe(annotation)}.{hint}") from None
    for item in plain if isinstance(plain, list | tuple) else [plain]:
        if isinstance(item, int) and abs(item) > _LARGEST and not _may_be_any_size(name, annotation):
            raise InputError(f"{name} holds a whole number beyond {_LARGEST:,}. Use a smaller one.")


def _may_be_any_size(name: str, annotation: Any) -> bool:
    """A seed, or a name that happens to be digits."""
    return name in ("seed", "random_state") or _NOUNS[str] in describe(annotation)


def check_parameters(instance: Any) -> None:
    for name, parameter in parameters_of(instance.__class__).items():
        if (value := getattr(instance, name)) is not parameter.default:
            check_value(name, value, parameter.annotation)
