"""Pick a kernel's body and hand it arrays that it can read."""

import os
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from gpudm.backend import HOST, Array, Placement, placement_of
from gpudm.backend.devices import count_gpus, fault_of
from gpudm.backend.settings import set_within
from gpudm.errors import GpudmWarning, InputError

Memo: TypeAlias = dict[str, Any]
"""Where a body keeps what it prepared from one table between calls. Losing it costs only time."""

# Up to here any body finishes long before the tuned ones are compiled. The choice looks at size alone,
# never at what happens to be compiled, so that a second run gives the first one's bits.
SMALL_ROWS = 2500
SMALL_CELLS = 2_000_000

_SPARSE_BODIES = {
    "power_sums",
    "first_equal_rows",
    "grouped_sums",
    "nearest_centre",
    "seed_distances",
    "squares_to_own_centre",
}

_forced: ContextVar[str | None] = ContextVar("forced_body", default=None)
_of_whole: ContextVar[str | None] = ContextVar("whole_tables_body", default=None)
# By kernel and device: why the Triton body must not run, or nothing once it has passed its check.
_faults: dict[tuple[str, str], str] = {}


class CompileError(RuntimeError):
    """Triton cannot build a kernel for this card."""


def use_body(body: str) -> AbstractContextManager[None]:
    """Run kernels on one body whatever the input, with no check and no fallback."""
    return set_within(_forced, body)


@cache
def triton_obstacle(device: str) -> str:
    """Why the Triton bodies cannot run on a CUDA device; empty if they can."""
    count, reason = count_gpus("torch")
    if not count or (reason := fault_of(Placement("torch", device))):
        return f"Triton launches through PyTorch, and {reason}"
    if find_spec("triton") is None:
        return "Triton is not installed"
    if import_module("torch").cuda.get_device_capability(device) < (8, 0):
        return "the card is older than compute capability 8.0"
    return ""


def choose_body(*tables: Array, has_small: bool = False, small_rows: int = SMALL_ROWS) -> str:
    """The body for work on `tables`, which share a placement.

    A caller that `has_small` body, for dense NumPy arrays, gets it in place of the portable one.
    """
    has_small = has_small and isinstance(tables[0], np.ndarray)
    if settled := _forced.get() or _of_whole.get():
        return "portable" if settled == "small" and not has_small else settled
    setting = os.environ.get("GPUDM_KERNELS") or "auto"
    if setting not in ("auto", "compiled", "portable"):
        raise InputError(f"GPUDM_KERNELS is '{setting}'. Set it to auto, compiled or portable.")
    place = placement_of(tables[0])
    small = all(t.shape[0] <= small_rows and t.shape[0] * t.shape[1] <= SMALL_CELLS for t in tables)
    if setting == "portable" or (small and setting == "auto"):
        return "small" if has_small and setting == "auto" else "portable"
    if not place.is_gpu:
        return "cpu" if place.device == "cpu" else "portable"
    if obstacle := triton_obstacle(place.device):
        _warn_untuned(obstacle)
        return "portable"
    return "gpu"


def runs_small(table: Array, small_rows: int = SMALL_ROWS) -> bool:
    """Whether work on `table` gets the small bodies. A method's own short loop follows suit."""
    return choose_body(table, has_small=True, small_rows=small_rows) == "small"


def runs_in_triton(table: Array) -> bool:
    return choose_body(table) == "gpu"


def runs_compiled(table: Array) -> bool:
    """Whether work on `table` gets compiled kernels. A method's own compiled loop follows suit."""
    return choose_body(table) != "portable"


def may_compile() -> bool:
    return os.environ.get("GPUDM_KERNELS") != "portable"


def in_tiles_of(*tables: Array) -> AbstractContextManager[None]:
    """Run kernels on parts of `tables` as they would run on the whole, however small the parts."""
    return set_within(_of_whole, choose_body(*tables))


def run(kernel: str, body: str, function: str, *arguments: Any) -> Any:
    """Call `function` of a kernel package's body. Results come back placed as the first argument."""
    place = placement_of(arguments[0])
    if function in _SPARSE_BODIES and sparse.issparse(arguments[0]):
        return _load("gpudm.kernels", "sparse_rows", function)(*arguments)
    if body in ("cpu", "small"):
        return _call(_load(kernel, body, function), arguments, place, HOST)
    if body == "gpu":
        name = kernel.rpartition(".")[2]
        try:
            if not tuned_fault(name, place.device):
                with import_module("gpudm.kernels._triton.launcher").on_stream_of(place):
                    tensors = Placement("torch", place.device)
                    return _call(_load(kernel, body, function), arguments, place, tensors)
        except CompileError as error:
            if _forced.get():
                raise
            _faults[name, place.device] = f"Triton could not compile {name} ({error})"
        _warn_untuned(_faults[name, place.device])
    return _load(kernel, "portable", function)(*arguments)


def tuned_fault(name: str, device: str) -> str:
    """Why a kernel's Triton body must not run on a card; empty if it may. The first call checks the body."""
    if (name, device) not in _faults and not _forced.get():
        fault = import_module("gpudm.kernels._triton.self_check").find_fault(name, device)
        _faults[name, device] = fault and f"The Triton kernel {name} failed its check on this card ({fault})"
    return _faults.get((name, device), "")


@cache
def _load(kernel: str, body: str, function: str) -> Any:
    return getattr(import_module(f"{kernel}.{body}"), function)


def _call(
    function: Callable[..., Any], arguments: tuple[Any, ...], outer: Placement, inner: Placement
) -> Any:
    if outer == inner:
        return function(*arguments)
    return _move(function(*_move(arguments, inner)), outer)


def _move(value: Any, place: Placement) -> Any:
    if type(value) is tuple:
        return tuple(_move(item, place) for item in value)
    return place.put(value) if hasattr(value, "__dlpack__") else value


def _warn_untuned(reason: str) -> None:
    warnings.warn(f"{reason}; the slower portable kernels ran on the same card.", GpudmWarning, stacklevel=2)
