"""Turn a user's `device` and `backend` into a placement."""

import ctypes
import re
import sys
from functools import cache
from importlib import import_module
from pathlib import Path

import numpy as np

from gpudm.backend.arrays import HOST, Placement, to_host
from gpudm.backend.failures import first_line
from gpudm.errors import InputError, suggest

BACKENDS = ("auto", "numpy", "cupy", "torch")
# PyTorch comes first because Triton launches through it.
GPU_BACKENDS = ("torch", "cupy")
_NAMES = {"torch": "PyTorch", "cupy": "CuPy"}


@cache
def driver_version() -> str:
    """The NVIDIA driver's version, found without starting CUDA; empty if there is no driver."""
    version, release = ctypes.c_int(), Path("/sys/module/nvidia/version")
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return ""
    driver.cuDriverGetVersion(ctypes.byref(version))
    cuda = f"CUDA {version.value // 1000}.{version.value % 1000 // 10}"
    return f"{release.read_text(encoding='utf-8').strip()} ({cuda})" if release.is_file() else cuda


@cache
def count_gpus(backend: str) -> tuple[int, str]:
    """How many CUDA devices `backend` sees and, if none, why."""
    if not driver_version():  # importing a GPU library takes seconds, and would be pointless
        return 0, "no NVIDIA driver is installed"
    try:
        library = import_module(backend)
        cuda = library.cuda
        count = cuda.device_count() if backend == "torch" else cuda.runtime.getDeviceCount()
    except ModuleNotFoundError:
        return 0, f"{_NAMES[backend]} is not installed"
    except (ImportError, OSError, RuntimeError) as error:
        return 0, f"{_NAMES[backend]} cannot start CUDA ({first_line(error)})"
    return count, "" if count else f"{_NAMES[backend]} sees no CUDA device"


@cache
def fault_of(place: Placement) -> str:
    """Why a card that is counted cannot compute; empty if it can.

    PyTorch counts cards without starting CUDA, so also those too old, or with a driver too old, for it.
    """
    try:
        with place.activate():
            to_host(place.put(np.ones(1)) + 1)
    except Exception as error:
        return f"{_NAMES[place.backend]} cannot compute on {place.device} ({first_line(error)})"
    return ""


def choose_placement(device: str = "auto", backend: str = "auto") -> tuple[Placement, str]:
    """The placement to compute on, and the reason if `auto` found no GPU."""
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device):
        raise InputError(f"device '{device}' is unknown. Use auto, cpu, cuda or cuda:N.")
    if backend not in BACKENDS:
        raise InputError(f"backend '{backend}' is unknown. {suggest(backend, BACKENDS)}")
    if backend == "numpy" and device.startswith("cuda"):
        raise InputError(f"backend 'numpy' cannot use device '{device}'. Set backend to auto, torch or cupy.")
    if device == "cpu" or backend == "numpy":
        return _on_cpu(backend), ""

    index = int(device.partition(":")[2] or 0)
    reasons = []
    for candidate in GPU_BACKENDS if backend == "auto" else (backend,):
        count, reason = count_gpus(candidate)
        place = Placement(candidate, f"cuda:{index}")
        if index < count and not (reason := fault_of(place)):
            return place, ""
        reasons.append(reason or f"{_NAMES[candidate]} sees {count} CUDA device(s), numbered from 0")
    why = "; ".join(dict.fromkeys(reasons))
    if device == "auto" and backend != "cupy":
        return _on_cpu(backend), why
    asked = f"backend '{backend}'" if device == "auto" else f"device '{device}'"
    raise InputError(
        f"{asked} needs a GPU, but {why}. Use device 'auto' or 'cpu' with backend 'auto', "
        "or run `gpudm doctor` for help with the set-up."
    )


def _on_cpu(backend: str) -> Placement:
    if backend == "cupy":
        raise InputError("backend 'cupy' cannot use device 'cpu'. Set backend to auto, numpy or torch.")
    if backend != "torch":
        return HOST
    try:
        import_module("torch")
    except ImportError:
        raise InputError("backend 'torch' needs PyTorch. Install it, or set backend to auto.") from None
    return Placement("torch", "cpu")
