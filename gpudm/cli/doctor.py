"""`gpudm doctor`: the libraries and devices that work on this machine."""

import platform
from collections.abc import Iterator
from importlib import import_module, metadata
from pathlib import Path

import gpudm
from gpudm.backend import Placement
from gpudm.backend.devices import GPU_BACKENDS, choose_placement, count_gpus, driver_version, fault_of
from gpudm.backend.failures import first_line
from gpudm.backend.memory import budget
from gpudm.backend.threads import thread_count
from gpudm.kernels import dispatch
from gpudm.kernels._numba import cache, simd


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
    if driver_version():
        yield "driver", driver_version()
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
        f"{place.backend} on {place.device}, with a memory budget of {budget(place) / 1e9:.1f} GB"
        + ("; small jobs stay on the CPU" if place.is_gpu else ""),
    )
    if why_no_gpu:
        yield (
            "for a GPU",
            "you need an NVIDIA card and driver, a C compiler, Python's headers, and gpudm[torch]",
        )


def _try_out(place: Placement) -> str:
    """Runs each Triton kernel's first-use check, so that no later run waits for it."""
    if reason := fault_of(place):
        return reason
    if obstacle := dispatch.triton_obstacle(place.device):
        return f"{obstacle}; the slower portable kernels will run on this card"
    kernels = sorted(path.parent.name for path in Path(dispatch.__file__).parent.glob("*/gpu.py"))
    try:
        faults = [fault for kernel in kernels if (fault := dispatch.tuned_fault(kernel, place.device))]
    except dispatch.CompileError as error:
        return f"Triton cannot compile ({error}). It needs a C compiler and Python's headers"
    except Exception as error:
        return f"a test kernel failed ({first_line(error)}); use device: cpu"
    return "; ".join(faults) or f"all {len(kernels)} Triton kernels pass their checks"
