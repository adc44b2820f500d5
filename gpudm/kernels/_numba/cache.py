"""The disk cache of compiled kernels. Whatever goes wrong with it costs only a compile.

An entry is one file, named by the fingerprint of its code, argument types, processor and compiler, and
sealed with a checksum. There is no index for two processes to fight over, and reading writes nothing.
"""

import hashlib
import logging
import os
import pickle
import sys
import tempfile
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
import platformdirs
from numba.core import config, serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys

from gpudm.kernels._numba.fingerprint import fingerprint

_COMPILER = (sys.implementation.cache_tag, numba.__version__, llvmlite.__version__, np.__version__)
_CODE_SETTINGS = ("BOUNDSCHECK", "DEBUGINFO_DEFAULT", "LOOP_VECTORIZE", "OPT", "SLP_VECTORIZE")
_CHECKSUM_BYTES = 32
_PROBE_BYTES = 1 << 20


def cache_root() -> Path:
    return Path(os.environ.get("GPUDM_CACHE") or platformdirs.user_cache_dir("gpudm"))


def write_obstacle(root: Path) -> str:
    """Why kernels cannot be kept in `root`; empty if they can."""
    try:
        root.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=root) as probe:
            probe.write(bytes(_PROBE_BYTES))
    except OSError as error:
        return _cannot_keep(root, error)
    return ""


class KernelCache(NullCache):
    """Takes the place of Numba's own cache in one dispatcher."""

    def __init__(self, dispatcher: Any) -> None:
        self._dispatcher = dispatcher

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)  # Numba's own cache loads the whole compiler here
        path = self._entry(sig, target_context.codegen())
        with suppress(OSError):
            stored = path.read_bytes()
            checksum, payload = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
            if checksum == _checksum(path, payload):
                return CompileResult._rebuild(target_context, *pickle.loads(payload))
        _announce_compiling(path.parent)
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        if cres.library.has_dynamic_globals:  # it holds addresses in this process
            return
        path = self._entry(sig, cres.codegen)
        payload = serialize.dumps(cres._reduce())
        draft = path.with_name(f"{uuid.uuid4().hex}.tmp")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(_checksum(path, payload) + payload)
            draft.replace(path)
        except OSError as error:
            with suppress(OSError):
                draft.unlink()
            _say_once(_cannot_keep(path.parent, error))

    def _entry(self, sig: Any, codegen: Any) -> Path:
        settings = [getattr(config, name) for name in _CODE_SETTINGS]
        key = fingerprint(self._dispatcher, sig, codegen.magic_tuple(), _COMPILER, settings)
        return cache_root() / f"{self._dispatcher.__name__.strip('_<>')}-{key[:32]}.nbc"


def _checksum(path: Path, payload: bytes) -> bytes:
    """It covers the name, so that one entry cannot pass for another."""
    return hashlib.sha256(path.name.encode() + payload).digest()


def _cannot_keep(root: Path, error: OSError) -> str:
    return f"Kernels cannot be kept in {root} ({error.strerror}). Set GPUDM_CACHE to another folder."


@cache
def _announce_compiling(root: Path) -> None:
    if obstacle := write_obstacle(root):
        _say_once("Compiling kernels for this run.")
        _say_once(obstacle)
    else:
        _say_once("Compiling kernels for this machine; later runs reuse them.")


@cache
def _say_once(message: str) -> None:
    logging.getLogger("gpudm").warning(message)
