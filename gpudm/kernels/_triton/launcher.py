"""Launching Triton kernels. The GPU bodies see PyTorch tensors only; CuPy's arrive through DLPack."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from subprocess import CalledProcessError
from typing import Any, NamedTuple

import numpy as np
import torch
import triton
from triton.errors import TritonError

from gpudm.backend import Array, Placement
from gpudm.kernels.column_bounds import ColumnBounds
from gpudm.kernels.dispatch import CompileError

# The last three are how Triton reports no C compiler, no libcuda.so, and a cache that it cannot write.
_BUILD_ERRORS = (TritonError, CalledProcessError, RuntimeError, AssertionError, OSError)


def jit(*sizes: str) -> Callable[[Callable[..., Any]], Any]:
    """triton.jit, with the named integer arguments barred from causing another compilation."""
    decorator: Callable[[Callable[..., Any]], Any] = triton.jit(do_not_specialize=sizes)
    return decorator


class Card(NamedTuple):
    processors: int
    shared_memory: int  # bytes that one program may use


@cache
def card(device: Any) -> Card:
    properties = torch.cuda.get_device_properties(device)
    return Card(properties.multi_processor_count, properties.shared_memory_per_block_optin)


def launch(kernel: Any, grid: tuple[int, ...], *arguments: Any, **options: Any) -> None:
    try:
        kernel[grid](*map(_plain, arguments), **{name: _plain(value) for name, value in options.items()})
    except _BUILD_ERRORS as error:
        if isinstance(error, RuntimeError) and "CUDA" in str(error):  # a broken device
            raise
        raise CompileError(str(error).strip().rpartition("\n")[2] or type(error).__name__) from error


def _plain(value: Any) -> Any:
    """Parameters may be NumPy's numbers, as in a grid search, and Triton refuses those."""
    return value.item() if isinstance(value, np.generic) else value


@contextmanager
def on_stream_of(place: Placement) -> Iterator[None]:
    """Queue PyTorch and Triton work on the device and stream that the caller's library is using."""
    if place.backend != "cupy":
        with place.activate():
            yield
        return
    with place.activate():
        pointer = import_module("cupy").cuda.get_current_stream().ptr
        cuda = torch.cuda
        stream = cuda.ExternalStream(pointer, place.index) if pointer else cuda.default_stream(place.index)
        with cuda.device(place.index), cuda.stream(stream):
            yield


def frame_tensor(bounds: ColumnBounds, scale: float, like: Array) -> Array:
    """The origin, then the scale. Triton would round a Python float argument to float32."""
    return torch.from_numpy(np.append(bounds.origin, scale)).to(like.device, non_blocking=True)


def empty(shape: int | tuple[int, ...], dtype: Any, like: Array) -> Array:
    return torch.empty(shape, dtype=dtype, device=like.device)


def power_of_two(at_least: int, low: int = 1, high: int = 1 << 62) -> int:
    return min(max(1 << max(int(at_least) - 1, 0).bit_length(), low), high)


def ceil_div(total: int, size: int) -> int:
    return -(-total // size)
