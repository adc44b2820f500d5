"""Where an array lives, and how it moves."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from importlib import import_module
from typing import Any, TypeAlias

import array_api_compat as compat
import numpy as np
from scipy import sparse

from gpudm.backend.namespaces import namespace_named
from gpudm.backend.products import full_precision_products

Array: TypeAlias = Any
"""An array of NumPy, CuPy, PyTorch or array-api-strict."""


@dataclass(frozen=True)
class Placement:
    """An array library and one of its devices."""

    backend: str
    device: str

    @property
    def xp(self) -> Any:
        return namespace_named(self.backend)

    @property
    def is_gpu(self) -> bool:
        return self.device.startswith("cuda")

    @property
    def index(self) -> int:
        return int(self.device.removeprefix("cuda:"))

    def activate(self) -> AbstractContextManager[Any]:
        """Compute here: on this device, with float32 products that are not rounded further.

        CuPy and Triton launch on the current device, wherever their arrays are.
        """
        return self._activated() if self.backend in ("torch", "cupy") else nullcontext()

    @contextmanager
    def _activated(self) -> Iterator[None]:
        cuda = import_module(self.backend).cuda
        select = cuda.Device if self.backend == "cupy" else cuda.device
        with (
            select(self.index) if self.is_gpu else nullcontext(),
            full_precision_products(self.backend, self.device),
        ):
            yield

    def put(self, array: Array) -> Array:
        """`array` on this placement, without a copy where it is already here. Sparse ones stay."""
        source = placement_of(array)
        if source == self or sparse.issparse(array):
            return array
        if source.is_gpu and self.is_gpu:
            if source.backend == "cupy" and min(array.strides, default=0) < 0:
                array = array.copy()  # PyTorch aborts the process on a negative stride
            shared = array if source.backend == self.backend else self.xp.from_dlpack(array)
            return compat.to_device(shared, self._native_device())
        host = to_host(array)
        if self.backend == "numpy":
            return host
        if self.backend == "torch":  # it takes neither read-only memory nor negative strides
            host = np.require(host, requirements=["C", "W"])
        return self.xp.asarray(host, device=self._native_device())

    def synchronize(self) -> None:
        """Wait for queued work, so that a clock reads true."""
        if self.is_gpu and self.backend == "cupy":
            self._native_device().synchronize()
        elif self.is_gpu:
            import_module("torch").cuda.synchronize(self.index)

    def _native_device(self) -> Any:
        if self.backend == "cupy":
            return import_module("cupy").cuda.Device(self.index)
        return self.xp.Device(self.device) if self.backend == "strict" else self.device


HOST = Placement("numpy", "cpu")


def placement_of(array: object) -> Placement:
    """Lists, data frames and anything else that is not a device array count as NumPy."""
    if isinstance(array, np.ndarray):
        return HOST
    device: Any = getattr(array, "device", None)
    if compat.is_torch_array(array):
        return Placement("torch", str(device))
    if compat.is_cupy_array(array):
        return Placement("cupy", f"cuda:{device.id}")
    if type(array).__module__.startswith("array_api_strict"):
        return Placement("strict", device._device)
    return HOST


def namespace(array: Array) -> Any:
    """The Array API namespace of `array`."""
    return placement_of(array).xp


def to_host(array: Array) -> Array:
    """`array` as NumPy. On a GPU this waits for the device."""
    place = placement_of(array)
    if place.backend == "torch":
        return array.detach().cpu().numpy()
    if place.backend == "cupy":
        return array.get()
    if place.backend == "strict":
        array = array.to_device(place.xp.Device("CPU_DEVICE"))
    return array if sparse.issparse(array) else np.asarray(array)


def read_later(array: Array) -> Callable[[], Array]:
    """Start copying a small array to the host. The returned call waits for that copy alone.

    A loop that queues its next step before reading its stopping test keeps the GPU busy.
    """
    place = placement_of(array)
    if not place.is_gpu:
        return lambda: to_host(array)
    if place.backend == "cupy":
        host = import_module("cupyx").empty_pinned(array.shape, array.dtype)
        array.get(out=host, blocking=False)
    else:
        host = array.to("cpu", non_blocking=True).numpy()
    copied = import_module(place.backend).cuda.Event()
    copied.record()

    def wait() -> Array:
        copied.synchronize()
        return host

    return wait
