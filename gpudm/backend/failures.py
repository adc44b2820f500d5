"""Classify a GPU's errors, and recover from running out of memory."""

import gc
import sys
from importlib import import_module

from gpudm.backend.arrays import Placement
from gpudm.errors import DeviceLostError


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0][:300] or type(error).__name__


def is_out_of_memory(error: BaseException) -> bool:
    """NumPy and CuPy raise a MemoryError; PyTorch has its own class, and its libraries only words."""
    words = ("out of memory", "can't allocate memory", "_STATUS_ALLOC_FAILED")
    return isinstance(error, MemoryError) or (
        isinstance(error, RuntimeError) and any(phrase in str(error) for phrase in words)
    )


def release_memory(place: Placement) -> None:
    """Free what is no longer used. Each library keeps freed blocks in a pool that the other cannot reach."""
    gc.collect()
    if place.is_gpu and "torch" in sys.modules:
        import_module("torch").cuda.empty_cache()
    if place.is_gpu and place.backend == "cupy":
        import_module("cupy").get_default_memory_pool().free_all_blocks()


def require_live_device(place: Placement, doing: str) -> None:
    """After a fault such as an illegal access, CUDA fails every call until the process ends."""
    try:
        place.synchronize()
    except Exception as error:
        raise DeviceLostError(
            f"{place.device} failed during {doing}, and this process cannot use it again "
            f"({first_line(error)}). Finished trials are kept. Run the same command to go on, and add "
            "--device cpu if it fails again."
        ) from error
