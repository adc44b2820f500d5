"""Keep float32 matrix products in float32, whatever the user or a container has switched on."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from importlib import import_module

from gpudm.backend.settings import ProcessSetting

_CUPY_FLOAT32 = 1  # COMPUTE_TYPE_DEFAULT


def _switch_torch(undo: ExitStack) -> None:
    torch = import_module("torch")
    switches = torch.backends.cuda.matmul, torch.backends.mkldnn.matmul
    if all(switch.fp32_precision in ("none", "ieee") for switch in switches):
        return
    for switch in switches:
        undo.callback(setattr, switch, "fp32_precision", switch.fp32_precision)
    with suppress(RuntimeError):  # the older switch cannot be read once the newer ones contradict it
        undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
    torch.set_float32_matmul_precision("highest")


def _switch_cupy(undo: ExitStack) -> None:
    core = import_module("cupy._core")
    undo.callback(core.set_compute_type, "float32", core.get_compute_type("float32"))
    core.set_compute_type("float32", _CUPY_FLOAT32)


_FULL_PRECISION = {"torch": ProcessSetting(_switch_torch), "cupy": ProcessSetting(_switch_cupy)}


@contextmanager
def full_precision_products(backend: str, device: str) -> Iterator[None]:
    """Turn off TF32, bfloat16 products and autocast. They keep 11 bits or fewer, which voids every bound."""
    kind, torch = device.partition(":")[0], import_module("torch") if backend == "torch" else None
    is_casting = kind in ("cpu", "cuda") and torch and torch.is_autocast_enabled(kind)
    no_casting = torch.autocast(kind, enabled=False) if torch and is_casting else nullcontext()
    with _FULL_PRECISION[backend], no_casting:
        yield
