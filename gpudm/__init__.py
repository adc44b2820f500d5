"""Exact, GPU-accelerated batch data mining. Subpackages load on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gpudm.experiment.runner import run
    from gpudm.kernels.precision import use_precision

__version__ = "0.1.0.dev0"
__all__ = ["__version__", "run", "use_precision"]


def __getattr__(name: str) -> Any:
    if name == "run":
        return import_module("gpudm.experiment.runner").run
    if name == "use_precision":
        return import_module("gpudm.kernels.precision").use_precision
    try:
        return import_module(f"gpudm.{name}")
    except ModuleNotFoundError as error:
        if error.name != f"gpudm.{name}":
            raise
        raise AttributeError(f"module 'gpudm' has no attribute {name!r}") from None
