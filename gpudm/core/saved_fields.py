"""`@saved`: declare a class's name and fields in the saved format."""

from collections.abc import Callable
from typing import Any, TypeVar

Declared = TypeVar("Declared", bound=type)

SAVED_CLASSES: dict[str, type] = {}
_FIELDS: dict[type, dict[str, str]] = {}
_CACHES: dict[type, str] = {}


def saved(name: str = "", /, *, cache: str = "", **fields: str) -> Callable[[Declared], Declared]:
    """Declare a class's part in the saved format, which moving it or renaming an attribute then leaves alone.

    Parameters, a dataclass's or a named tuple's fields, and public fitted attributes keep their own names.

    Parameters
    ----------
    name : str
        The class's name in a file. A method has the one that it is registered under.
    cache : str
        An attribute that is not stored, and loads as an empty dictionary.
    **fields : str
        For each other field of the file, the attribute that holds it. Subclasses inherit them.
    """

    def declare(kind: Declared) -> Declared:
        if name:
            SAVED_CLASSES[name] = kind
        if cache:
            _CACHES[kind] = cache
        _FIELDS[kind] = fields
        return kind

    return declare


def fields_of(kind: type) -> dict[str, str]:
    """The attribute behind each declared field."""
    return {field: name for base in reversed(kind.__mro__) for field, name in _FIELDS.get(base, {}).items()}


def caches_of(kind: type) -> set[str]:
    return {_CACHES[base] for base in kind.__mro__ if base in _CACHES}


def state_of(instance: Any) -> dict[str, Any]:
    """An object's values by their names in a file. An attribute that nobody declared keeps its own."""
    field_of = {name: field for field, name in fields_of(type(instance)).items()}
    attributes = instance._asdict() if isinstance(instance, tuple) else vars(instance)  # type: ignore[attr-defined]
    left_out = caches_of(type(instance))
    return {field_of.get(name, name): value for name, value in attributes.items() if name not in left_out}


def rebuilt(kind: Any, state: dict[str, Any]) -> Any:
    """The inverse of `state_of`. It runs no constructor."""
    fields = fields_of(kind)
    attributes = {fields.get(field, field): value for field, value in state.items()}
    if issubclass(kind, tuple):
        named: Any = kind
        return tuple.__new__(kind, [(named._field_defaults | attributes)[name] for name in named._fields])
    instance = object.__new__(kind)
    for name, value in attributes.items():
        if name.startswith("__") or callable(getattr(kind, name, None)):
            raise ValueError(f"{name!r:.60} is not data of {kind.__name__}")
        vars(instance)[name] = value
    vars(instance).update({name: {} for name in caches_of(kind)})
    return instance
