"""Each library's Array API namespace, with the functions that are slow on a GPU replaced."""

import math
from functools import cache, partial
from importlib import import_module
from types import SimpleNamespace
from typing import Any

# CuPy gives a reduction one block of threads for every few results. This many results fill any card.
_RESULTS_TO_FILL = 1 << 16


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
        for name in ("sum", "min", "max", "any", "all"):
            setattr(xp, name, partial(in_two_stages, xp, getattr(xp, name)))
        xp.mean = partial(_mean, xp, xp.mean)
    return xp


def _vecdot(x1: Any, x2: Any, /, *, axis: int = -1) -> Any:
    """array-api-compat makes a matrix product of each pair of vectors."""
    return (x1 * x2).sum(axis)


def in_two_stages(xp: Any, reduce: Any, x: Any, /, axis: Any = None, **options: Any) -> Any:
    """A reduction that lays a tall table's rows side by side first, so that all processors share it."""
    fold = _RESULTS_TO_FILL // max(math.prod(x.shape[1:]), 1) if axis == 0 and x.ndim > 1 else 0
    if fold > 1 and x.shape[0] >= 2 * fold:
        whole = x.shape[0] - x.shape[0] % fold
        stacked = xp.reshape(x[:whole], (whole // fold, fold, *x.shape[1:]))
        partial_results = reduce(stacked, axis=0, **options | {"keepdims": False})
        x = xp.concat([partial_results, xp.astype(x[whole:], partial_results.dtype)])
    return reduce(x, axis=axis, **options)


def _mean(xp: Any, mean: Any, x: Any, /, axis: Any = None, **options: Any) -> Any:
    return xp.sum(x, axis=0, **options) / x.shape[0] if axis == 0 else mean(x, axis=axis, **options)


def _clip(xp: Any, x: Any, /, min: float | None = None, max: float | None = None) -> Any:
    """array-api-compat assigns through a mask, for which CuPy waits for the card."""
    x = x if min is None else xp.maximum(x, min)
    return x if max is None else xp.minimum(x, max)
