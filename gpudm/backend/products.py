"""Keep float32 matrix products in float32, whatever the user or a container has switched on."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from importlib import import_module

_CUPY_FLOAT32 = 1  # COMPUTE_TYPE_DEFAULT

_lock = threading.Lock()
_users: Counter[str] = Counter()
_switches = {"torch": ExitStack(), "cupy": ExitStack()}


def _switch_torch(undo: Callable[..., object]) -> None:
    torch = import_module("torch")
    switches = torch.backends.cuda.matmul, torch.backends.mkldnn.matmul
    if all(switch.fp32_precision in ("none", "ieee") for switch in switches):
        return
    for switch in switches:
        undo(setattr, switch, "fp32_precision", switch.fp32_precision)
    with suppress(RuntimeError):  # the older switch cannot be read once the newer ones contradict it
        undo(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
    torch.set_float32_matmul_precision("highest")


def _switch_cupy(undo: Callable[..., object]) -> None:
    core = import_module("cupy._core")
    undo(core.set_compute_type, "float32", core.get_compute_type("float32"))
    core.set_compute_type("float32", _CUPY_FLOAT32)


@contextmanager
def full_precision_products(backend: str, device: str) -> Iterator[None]:
    """Turn off TF32, bfloat16 products and autocast. They keep 11 bits or fewer, which voids every bound.

    The switches are the whole process's, so the last caller to leave restores them.
    """
    kind, torch = device.partition(":")[0], import_module("torch") if backend == "torch" else None
    is_casting = kind in ("cpu", "cuda") and torch and torch.is_autocast_enabled(kind)
    with _lock:
        if not _users[backend]:
            (_switch_torch if torch else _switch_cupy)(_switches[backend].callback)
        _users[backend] += 1
    try:
        with torch.autocast(kind, enabled=False) if torch and is_casting else nullcontext():
            yield
    finally:
        with _lock:
            _users[backend] -= 1
            if not _users[backend]:
                _switches[backend].close()
