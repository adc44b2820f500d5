"""Keep BLAS on one thread while our own pool works."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib import import_module
from typing import Any

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_limits = ExitStack()
_users = 0


@cache
def _libraries() -> Any:
    import_module("scipy.linalg")  # it loads a BLAS of its own
    return ThreadpoolController()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Idle BLAS threads spin on the cores that the pool needs, and their number changes a sum's bits.

    The setting is the whole process's, so the last caller to leave restores it.
    """
    global _users
    with _lock:
        if not _users:
            _limits.enter_context(_libraries().limit(limits=1, user_api="blas"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limits.close()
