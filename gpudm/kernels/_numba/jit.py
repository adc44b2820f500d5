"""Numba decorators, with a disk cache that cannot go stale."""

from collections.abc import Callable
from typing import Any

import numba
from numba.core import event

from gpudm.backend.memory_guard import pause_counting, resume_counting
from gpudm.kernels._numba.cache import KernelCache

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile an entry point that Python calls. It releases the GIL and is cached on disk."""
    compiled = numba.njit(**_OPTIONS, **options)(function)
    compiled._cache = KernelCache(compiled)
    return compiled


def bare_kernel(function: Callable[..., Any]) -> Any:
    """As `kernel`, and quicker to compile. It counts no references, so it may not allocate arrays."""
    return kernel(function, _nrt=False)


def inline(function: Callable[..., Any]) -> Any:
    """Compile a helper into its callers. It counts no references, so it may not allocate arrays."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, _nrt=False, **_OPTIONS)(function)


def inline_sum(function: Callable[..., Any]) -> Any:
    """As `inline`, and lets the compiler regroup a sum so that it can use vectors."""
    options = {"fastmath": {"reassoc", "contract"}, **_OPTIONS}
    return numba.njit(forceinline=True, no_cpython_wrapper=True, _nrt=False, **options)(function)


class _UncountedCompiling(event.Listener):
    """The compiler's memory is not counted against a run's limit."""

    def on_start(self, started: Any) -> None:
        pause_counting()

    def on_end(self, ended: Any) -> None:
        resume_counting()


event.register("numba:compile", _UncountedCompiling())
