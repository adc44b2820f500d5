"""A config's values in the type that their key takes."""

from typing import Annotated, Any, Literal, get_args, get_origin

_ANSWERS = {"yes": True, "no": False}


def as_meant(value: Any, annotation: Any) -> Any:
    """`yes` is true where only a switch fits, and 1 is 1.0 where only a float does."""
    kinds = _kinds(annotation)
    if isinstance(value, dict):
        return {key: as_meant(item, annotation) for key, item in value.items()}
    if isinstance(value, str) and bool in kinds and str not in kinds:
        return _ANSWERS.get(value.lower(), value)
    if type(value) is int and float in kinds and int not in kinds and abs(value) <= 2**53:
        return float(value)
    return value


def _kinds(annotation: Any) -> set[Any]:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return {type(choice) for choice in arguments} - {str}
    if origin in (Annotated, dict):
        return _kinds(arguments[0 if origin is Annotated else 1])
    return set().union(*map(_kinds, arguments)) if arguments else {annotation}
