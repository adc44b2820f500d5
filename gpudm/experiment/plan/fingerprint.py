"""A hash of settings together with the code that they name, so that changed code serves no stale result."""

import hashlib
import inspect
import json
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from importlib import metadata
from pathlib import Path
from types import CodeType
from typing import Any

import joblib
import numpy as np

import gpudm
from gpudm.core.registry import METHODS

_CONSTANTS = (bool, int, float, str, bytes, type(None))
_DATA = (list, tuple, dict, set, frozenset, np.ndarray)
_PRESENTATION = ("accel", "cli", "report")  # packages that no trial runs


def _source_digest(package: Path) -> str:
    files = (
        path for path in package.rglob("*.py") if path.relative_to(package).parts[0] not in _PRESENTATION
    )
    digests = sorted(hashlib.sha256(path.read_bytes()).digest() for path in files)
    return hashlib.sha256(b"".join(digests)).hexdigest()


# Taken on import, since a long-lived process keeps running this code after an upgrade replaces the files.
SOURCE_DIGEST = _source_digest(Path(gpudm.__file__).parent)


def fingerprint(settings: Any) -> str:
    """Covers gpudm's source, and each method that the settings name or hold, also inside another's."""
    text = json.dumps([gpudm.__version__, SOURCE_DIGEST, _spelt_out(settings)], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


def code_digest(method: Any) -> str:
    """Of a user's method alone."""
    return hashlib.sha256(json.dumps(_code_of(method)).encode()).hexdigest()[:16]


def _spelt_out(value: Any, is_foreign: bool = False) -> Any:
    """As JSON values, in full: `repr` abbreviates arrays and estimators.

    The words of a registered estimator, which `is_foreign`, name none of our methods.
    """
    spell = partial(_spelt_out, is_foreign=is_foreign)
    if isinstance(value, str):
        return [value, *_code_of(METHODS[value].estimator)] if value in METHODS and not is_foreign else value
    if isinstance(value, dict):
        return {repr(key): [spell(key), spell(item)] for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(spell, value))
    if isinstance(value, type) or inspect.isroutine(value):
        return [value.__qualname__, *(_foreign_code(value) if is_foreign else _code_of(value))]
    if hasattr(value, "get_params"):
        return spell([type(value), value.get_params(deep=False)])
    return spell(value.tolist()) if hasattr(value, "tolist") else repr(value)


def _code_of(method: Any) -> list[str]:
    if hasattr(method, "template"):  # a registered estimator
        return [json.dumps(_spelt_out(method.template, is_foreign=True), sort_keys=True)]
    versions = []
    if library := getattr(method, "adopted_from", None):
        with suppress(metadata.PackageNotFoundError):
            versions.append(metadata.version(library))
    return [*versions, *_code_reached(method, _package_of(method), set())]


def _foreign_code(thing: Any) -> Iterator[str]:
    """An installed estimator counts by its library's version and its own file."""
    yield from _code_reached(thing, "", set())
    with suppress(OSError, TypeError):
        if (path := Path(inspect.getfile(thing))).suffix == ".py" and "site-packages" in path.parts:
            yield hashlib.sha256(path.read_bytes()).hexdigest()


def _package_of(thing: Any) -> str:
    name = thing.__name__ if inspect.ismodule(thing) else getattr(thing, "__module__", None)
    return str(name).partition(".")[0]


def _code_reached(thing: Any, home: str, seen: set[int]) -> Iterator[str]:
    """The user's code in full, and the version of each installed library that it uses.

    Bytecode counts beside the files, as a notebook has none, and a file can change after its import.
    """
    if isinstance(thing, _CONSTANTS):
        yield repr(thing)
        return
    if isinstance(thing, _DATA) or id(thing) in seen:
        return
    seen.add(id(thing))
    thing = getattr(thing, "__func__", None) or getattr(thing, "fget", None) or thing
    package, module = _package_of(thing), inspect.getmodule(thing)
    is_made_by_us = isinstance(thing, type) and getattr(module, thing.__name__, None) is not thing
    if package in sys.stdlib_module_names or (package == "gpudm" and not is_made_by_us):
        return
    path = Path(getattr(module, "__file__", None) or "")
    yield str(getattr(sys.modules.get(package), "__version__", None))
    if package != home and not {"site-packages", "dist-packages"}.isdisjoint(path.parts):
        return
    with suppress(OSError):
        yield hashlib.sha256(path.read_bytes()).hexdigest()
    if inspect.isfunction(thing):
        yield from (names := list(_bytecode(thing.__code__)))
        used = [thing.__globals__[name] for name in names if name in thing.__globals__]
        if not path.is_file():  # or the file holds them
            yield from (str(joblib.hash(one)) for one in used if isinstance(one, _DATA))
        used += [*(thing.__defaults__ or ()), getattr(thing, "__wrapped__", None)]
    elif isinstance(thing, type) or inspect.ismodule(thing):
        used = [item for name, item in vars(thing).items() if callable(item) or not name.startswith("__")]
        used += getattr(thing, "__bases__", ())
    else:
        used = [type(thing), getattr(thing, "__wrapped__", None)]
    for other in used:
        yield from _code_reached(other, home, seen)


def _bytecode(code: CodeType) -> Iterator[str]:
    yield from (code.co_code.hex(), *code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _bytecode(constant)
        else:  # a set's order differs between processes
            yield repr(sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant)
