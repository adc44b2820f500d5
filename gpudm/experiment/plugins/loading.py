"""Import users' modules. Only the user and installed packages name them, never a config or a saved model."""

import sys
import traceback
import warnings
from collections.abc import Iterable
from functools import cache
from importlib import import_module, metadata
from pathlib import Path

from gpudm.errors import GpudmWarning, InputError

ENTRY_POINTS = "gpudm.methods"
HOW_TO_LOAD = "For a method of your own, add --import MODULE, or in Python import its module first."


def import_modules(modules: Iterable[str]) -> None:
    """Each is a module's name, also of one in the working folder, or the path of a .py file."""
    for module in modules:
        path = Path(module).absolute() if module.endswith(".py") else None
        # Last on the path, so that no file there stands in for a library.
        if (folder := str(path.parent if path else Path.cwd())) not in sys.path:
            sys.path.append(folder)
        try:
            found = getattr(import_module(path.stem if path else module), "__file__", None)
            if path and not (found and path.exists() and path.samefile(found)):
                raise InputError(f"The module '{path.stem}' is {found}. Check the path, or rename your file.")
        except Exception as error:
            raise InputError(f"--import {module}: {_fault(error)}") from None


@cache
def load_entry_points() -> None:
    """One broken package must not stop the runs that do without it."""
    for entry in metadata.entry_points(group=ENTRY_POINTS):
        try:
            entry.load()
        except Exception as error:
            message = f"The methods of '{entry.value}' were not loaded: {_fault(error)}"
            warnings.warn(message, GpudmWarning, stacklevel=1)


def _fault(error: Exception) -> str:
    """With the line of the user's module that led to it."""
    places = [one for one in traceback.extract_tb(error.__traceback__) if one.name == "<module>"]
    where = f" ({Path(places[0].filename).name}, line {places[0].lineno})" if places else ""
    return f"{error}{where}" if isinstance(error, InputError) else f"{type(error).__name__}: {error}{where}"
