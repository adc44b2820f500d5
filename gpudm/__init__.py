"""Exact, GPU-accelerated batch data mining. Subpackages load on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gpudm.experiment.plugins.adapters import register_estimator
    from gpudm.experiment.result import load
    from gpudm.experiment.runner import run
    from gpudm.kernels.precision import use_precision

__version__ = "0.2.0"
__all__ = ["__version__", "load", "register_estimator", "run", "use_precision"]
_HOMES = {
    "load": "experiment.result",
    "register_estimator": "experiment.plugins.adapters",
    "run": "experiment.runner",
    "use_precision": "kernels.precision",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"gpudm.{_HOMES[name]}"), name)
    try:
        return import_module(f"gpudm.{name}")
    except ModuleNotFoundError as error:
        if error.name != f"gpudm.{name}":
            raise
        raise AttributeError(f"module 'gpudm' has no attribute {name!r}") from None
