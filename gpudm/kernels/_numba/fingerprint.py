"""A digest of everything that Numba compiles into a function.

It follows the names that the bytecode uses: helpers, constants, named tuples and intrinsics. Paths, file
times, line numbers, comments and the Python code around a kernel play no part.
"""

import hashlib
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba import types
from numba.core.dispatcher import Dispatcher
from numba.core.extending import _Intrinsic

# Known by name and version, not by their code.
_LIBRARIES = sys.stdlib_module_names | {"llvmlite", "numba", "numpy", "scipy"}


def fingerprint(*values: Any) -> str:
    return hashlib.sha256("\0".join(_describe(values, {})).encode()).hexdigest()


def _describe(value: Any, seen: dict[int, int]) -> Iterator[str]:
    """Strings that tell `value` from any that would compile differently."""
    if isinstance(value, tuple | list):
        yield f"{len(value)} items {getattr(value, '_fields', '')}"
        for item in value:
            yield from _describe(item, seen)
    elif isinstance(value, set | frozenset):
        yield repr(sorted(map(repr, value)))
    elif isinstance(value, dict):
        yield from _describe(list(value.items()), seen)
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype} {value.shape} {value.strides} {value.tobytes().hex()}"
    elif isinstance(value, ModuleType):
        yield value.__name__
    elif isinstance(value, CodeType):
        yield (value.co_code + value.co_exceptiontable).hex()
        yield from _describe((value.co_names, value.co_varnames, value.co_consts), seen)
    elif isinstance(value, types.Type):
        yield from _describe(_type_parts(value), seen)
    elif not isinstance(value, Dispatcher | _Intrinsic | FunctionType | type):
        yield from _describe(value.__wrapped__, seen) if hasattr(value, "__wrapped__") else [repr(value)]
    elif id(value) in seen:
        yield f"definition {seen[id(value)]}"
    else:
        seen[id(value)] = len(seen)
        yield f"{value.__module__}.{value.__qualname__}"
        if value.__module__.partition(".")[0] not in _LIBRARIES:
            yield from _describe(_definition_parts(value), seen)


def _type_parts(kind: Any) -> list[Any]:
    """An argument's Numba type. Its name alone leaves out a named tuple's fields and a function's code."""
    if isinstance(kind, types.BaseTuple):
        return [getattr(kind, "instance_class", tuple), *kind]
    if isinstance(kind, types.Dispatcher):
        return [kind.dispatcher]
    return [str(kind), getattr(kind, "dtype", None)]


def _definition_parts(value: Any) -> list[Any]:
    if isinstance(value, Dispatcher):
        return [value.targetoptions, value.locals, *_function_parts(value.py_func)]
    if hasattr(value, "_fields"):
        return [value._fields, value._field_defaults]
    # The rest extend the compiler. Their modules register types and overloads that no bytecode names.
    module = sys.modules[value.__module__]
    members = vars(value).values() if isinstance(value, type) else [getattr(value, "_defn", value)]
    return [
        _source_digest(module.__file__),
        [helper for helper in vars(module).values() if isinstance(helper, Dispatcher)],
        [_function_parts(member) for member in members if isinstance(member, FunctionType)],
    ]


def _function_parts(function: FunctionType) -> list[Any]:
    names = _names(function.__code__)
    used = {name: function.__globals__[name] for name in names if name in function.__globals__}
    captured = [cell.cell_contents for cell in function.__closure__ or ()]
    attributes = [
        [vars(module)[name] for name in names if name in vars(module)]
        for module in (*used.values(), *captured)
        if isinstance(module, ModuleType) and module.__name__.partition(".")[0] not in _LIBRARIES
    ]
    return [function.__code__, function.__defaults__, function.__kwdefaults__, used, captured, attributes]


def _names(code: CodeType) -> list[str]:
    inner = (
        name for constant in code.co_consts if isinstance(constant, CodeType) for name in _names(constant)
    )
    return [*code.co_names, *inner]


@cache
def _source_digest(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()
