"""The values of `task:`, one folder each. The private modules hold what several of them share."""

import pkgutil
from importlib import import_module

from gpudm.experiment.task import TASKS, Task

for folder in pkgutil.iter_modules(__path__, f"{__name__}."):
    if folder.ispkg:
        import_module(f"{folder.name}.task")

__all__ = ["TASKS", "Task"]
