"""Each library's Array API namespace, with the functions that are slow on a GPU replaced."""

from functools import cache, partial
from importlib import import_module
from types import SimpleNamespace
from typing import Any


class _Namespace(SimpleNamespace):
    def __reduce__(self) -> tuple[Any, ...]:  # a pass that is sent to a worker may close over it
        return namespace_named, (self.backend,)


@cache
def namespace_named(backend: str) -> Any:
    if backend in ("numpy", "strict"):
        return import_module("numpy" if backend == "numpy" else "array_api_strict")
    xp = _Namespace(**vars(import_module(f"array_api_compat.{backend}")), backend=backend)
    xp.vecdot = _vecdot
    if backend == "cupy":
        xp.clip = partial(_clip, xp)
    return xp


def _vecdot(x1: Any, x2: Any, /, *, axis: int = -1) -> Any:
    """array-api-compat makes a matrix product of each pair of vectors."""
    return (x1 * x2).sum(axis)


def _clip(xp: Any, x: Any, /, min: float | None = None, max: float | None = None) -> Any:
    """array-api-compat assigns through a mask, for which CuPy waits for the card."""
    x = x if min is None else xp.maximum(x, min)
    return x if max is None else xp.minimum(x, max)
