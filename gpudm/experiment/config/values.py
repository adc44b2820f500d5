"""A config's values: within bounds, and in the type that their key takes."""

from typing import Annotated, Any, Literal, get_args, get_origin

from gpudm.errors import InputError

_ANSWERS = {"yes": True, "no": False}
_MOST_LEVELS = 50
_MOST_DIGITS = 100


def check_bounds(value: Any, name: str, depth: int = 0) -> None:
    """Refuse what later code could not copy, print or turn into a float."""
    if depth > _MOST_LEVELS:
        raise InputError(f"{name} nests over {_MOST_LEVELS} levels deep. Flatten it.")
    if isinstance(value, int) and abs(value) >= 10**_MOST_DIGITS:
        raise InputError(f"{name} holds a number of over {_MOST_DIGITS} digits. Use a smaller one.")
    if isinstance(value, str) and value.encode(errors="replace").decode() != value:
        raise InputError(f"{name} holds {value!a:.80}, which is not valid Unicode. Type it again.")
    if isinstance(value, dict | list | tuple):
        for item in (*value, *value.values()) if isinstance(value, dict) else value:
            check_bounds(item, name, depth + 1)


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
