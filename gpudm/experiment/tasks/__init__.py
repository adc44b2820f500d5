"""The values of `task:`, one folder each."""

import pkgutil
from importlib import import_module

from gpudm.experiment.task import TASKS, Task

for folder in pkgutil.iter_modules(__path__, f"{__name__}."):
    import_module(f"{folder.name}.task")

__all__ = ["TASKS", "Task"]
