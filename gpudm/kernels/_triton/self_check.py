"""Check a Triton body against the portable one before a card first uses it, and remember the verdict."""

import hashlib
import json
import logging
import os
from contextlib import suppress
from contextvars import Context
from importlib import import_module
from pathlib import Path

import numpy as np

from gpudm.backend import HOST, Array, Placement, devices, to_host
from gpudm.backend.failures import first_line, is_out_of_memory
from gpudm.kernels import dispatch
from gpudm.kernels._numba.cache import cache_root
from gpudm.kernels._triton import probes


def verdict_file(kernel: str, device: str) -> Path:
    """Its name covers all that could change the verdict. Bodies share helpers, so every kernel's source."""
    torch, triton = import_module("torch"), import_module("triton")
    setting = [torch.cuda.get_device_name(device), devices.driver_version(), triton.__version__]
    # Such as TRITON_INTERPRET, under which a kernel passes without running on the card.
    switches = sorted(
        item for item in os.environ.items() if item[0].startswith("TRITON_") and "_DIR" not in item[0]
    )
    digest = hashlib.sha256(json.dumps([*setting, torch.__version__, switches]).encode())
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(source.read_bytes())
    return cache_root() / "checked" / digest.hexdigest()[:16] / f"{kernel}.json"


def find_fault(kernel: str, device: str) -> str:
    """How the kernel's Triton body goes wrong on this card; empty if it does not.

    Raises `CompileError`, or the library's error where memory runs out. Neither is the kernel's fault, so
    the next run tries again.
    """
    path, place = verdict_file(kernel, device), Placement("torch", device)
    with suppress(OSError, ValueError):
        return str(json.loads(path.read_text(encoding="utf-8")))
    logging.getLogger("gpudm").info("Checking the %s kernel on this card; later runs skip this.", kernel)
    place.synchronize()  # an earlier kernel's fault is not this one's
    try:
        fault = Context().run(compare_bodies, kernel, place)  # free of the caller's budget and precision
    except Exception as error:
        if isinstance(error, dispatch.CompileError) or is_out_of_memory(error):
            raise
        fault = f"it raised {type(error).__name__}: {first_line(error)}"
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(fault), encoding="utf-8")
    return fault


def compare_bodies(kernel: str, place: Placement) -> str:
    """The first of the probe's results in which the Triton body on `place` differs from NumPy's."""
    for found, wanted in zip(_results(kernel, place, "gpu"), _results(kernel, HOST, "portable"), strict=True):
        if not _agree(found.values, wanted.values, wanted.tolerance):
            return f"its {found.name} were wrong"
    return ""


def _results(kernel: str, place: Placement, body: str) -> list[probes.Result]:
    with place.activate(), dispatch.use_body(body):
        results = getattr(probes, kernel)(place.put)
        return [result._replace(values=to_host(result.values)) for result in results]


def _agree(found: Array, wanted: Array, tolerance: float) -> bool:
    typical = np.median(np.abs(wanted))
    return found.shape == wanted.shape and np.allclose(found, wanted, tolerance, tolerance * typical)
