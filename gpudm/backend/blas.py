"""Keep BLAS on one thread while our own pool works."""

from functools import cache
from importlib import import_module
from typing import Any

from threadpoolctl import ThreadpoolController

from gpudm.backend.settings import ProcessSetting


@cache
def _libraries() -> Any:
    import_module("scipy.linalg")  # it loads a BLAS of its own
    return ThreadpoolController()


_ONE_THREAD = ProcessSetting(lambda undo: undo.enter_context(_libraries().limit(limits=1, user_api="blas")))


def single_threaded_blas() -> ProcessSetting:
    """Idle BLAS threads spin on the cores that the pool needs, and their number changes a sum's bits."""
    return _ONE_THREAD
