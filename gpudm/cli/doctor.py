"""What this machine offers, found by trying it."""

import platform
import warnings
from collections.abc import Iterator
from importlib import import_module, metadata

import numpy as np

import gpudm
from gpudm.backend import Placement, to_host
from gpudm.backend.devices import GPU_BACKENDS, choose_placement, count_gpus
from gpudm.backend.memory import budget
from gpudm.backend.threads import thread_count
from gpudm.kernels._numba import cache, simd
from gpudm.kernels.dispatch import SMALL_ROWS
from gpudm.kernels.frame import Frame
from gpudm.kernels.nearest_centre import nearest_centre


def findings() -> Iterator[tuple[str, str]]:
    yield (
        "gpudm",
        f"{gpudm.__version__}, Python {platform.python_version()}, {platform.system()} {platform.machine()}",
    )
    yield (
        "libraries",
        ", ".join(f"{name} {metadata.version(name)}" for name in ("numpy", "numba", "scikit-learn")),
    )
    yield "cpu", f"{thread_count()} thread(s), {8 * simd.REGISTER_BYTES}-bit vectors"
    yield "kernel cache", cache.write_obstacle(cache.cache_root()) or str(cache.cache_root())
    for backend in GPU_BACKENDS:
        count, reason = count_gpus(backend)
        if not count:
            yield backend, f"no GPU: {reason}"
        for index in range(count):
            place = Placement(backend, f"cuda:{index}")
            yield backend, f"{import_module(backend).__version__}, {place.device}: {_try_out(place)}"
    place, why_no_gpu = choose_placement()
    yield (
        "device: auto",
        f"{place.backend} on {place.device}, with a memory budget of {budget(place) / 1e9:.1f} GB",
    )
    if why_no_gpu:
        yield "for a GPU", "you need an NVIDIA card with its driver, a C compiler, and gpudm's `torch` extra"


def _try_out(place: Placement) -> str:
    """Every centre must be its own nearest."""
    table = np.random.default_rng(0).normal(size=(2 * SMALL_ROWS, 8))
    try:
        with place.activate(), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            labels = to_host(nearest_centre(place.put(table), place.put(table[:9]), Frame.of(table)))
    except Exception as error:
        return f"a test kernel failed ({type(error).__name__}: {error})"
    if not np.array_equal(labels[:9], np.arange(9)):
        return "a test kernel gave a wrong answer; use device: cpu"
    return str(caught[0].message) if caught else "the Triton kernels work"
