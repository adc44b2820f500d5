"""Numba decorators, with a disk cache that cannot go stale."""

import hashlib
import logging
import os
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core import event

from gpudm.backend.memory_guard import pause_counting, resume_counting

_SOURCE_ROOT = Path(__file__).parents[3]
_IMPORT = re.compile(r"^from (gpudm[\w.]*) import (\w+(?:, \w+)*)?", re.MULTILINE)
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def cache_root() -> Path:
    return Path(os.environ.get("GPUDM_CACHE") or platformdirs.user_cache_dir("gpudm"))


def _sources(module: str, found: dict[str, bytes]) -> dict[str, bytes]:
    """The text of `module` and of every gpudm module that it imports, however indirectly."""
    base = _SOURCE_ROOT.joinpath(*module.split("."))
    for path in (base.with_suffix(".py"), base / "__init__.py"):
        if module not in found and path.is_file():
            found[module] = path.read_bytes()
            for package, names in _IMPORT.findall(found[module].decode()):
                for imported in (package, *(f"{package}.{name}" for name in names.split(", ") if name)):
                    _sources(imported, found)
    return found


@cache
def cache_folder(module: str) -> Path | None:
    """Numba watches only a function's own file, so the folder's name covers its helpers' files too."""
    digest = hashlib.sha256(repr(sorted(_sources(module, {}).items())).encode()).hexdigest()
    folder = cache_root() / digest[:16]
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    return folder if os.access(folder, os.W_OK) else None


def kernel(function: Callable[..., Any]) -> Any:
    """Compile an entry point that Python calls. It releases the GIL and is cached on disk."""
    folder = cache_folder(function.__module__)
    theirs = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(folder)  # read once, when the function is decorated
    try:
        compiled = numba.njit(cache=folder is not None, **_OPTIONS)(function)
    finally:
        numba.config.CACHE_DIR = theirs
    _entry_points.add(compiled)
    return compiled


def inline(function: Callable[..., Any]) -> Any:
    """Compile a helper into its callers. It counts no references, so it may not allocate arrays."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, _nrt=False, **_OPTIONS)(function)


def inline_sum(function: Callable[..., Any]) -> Any:
    """As `inline`, and lets the compiler regroup a sum so that it can use vectors."""
    options = {"fastmath": {"reassoc", "contract"}, **_OPTIONS}
    return numba.njit(forceinline=True, no_cpython_wrapper=True, _nrt=False, **options)(function)


class _CompileNotice(event.Listener):
    given = False

    def on_start(self, started: Any) -> None:
        pause_counting()
        if not self.given and started.data["dispatcher"] in _entry_points:
            self.given = True
            logging.getLogger("gpudm").warning("Compiling kernels for this machine; later runs reuse them.")

    def on_end(self, ended: Any) -> None:
        resume_counting()


_entry_points: set[Any] = set()
event.register("numba:compile", _CompileNotice())
