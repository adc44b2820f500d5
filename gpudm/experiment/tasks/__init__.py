"""The values of `task:`, one module each."""

import pkgutil
from importlib import import_module

from gpudm.experiment.tasks.base import TASKS, Task

for module in pkgutil.iter_modules(__path__, f"{__name__}."):
    import_module(module.name)

__all__ = ["TASKS", "Task"]
