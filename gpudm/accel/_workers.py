"""Carry acceleration into the worker processes of `n_jobs`, and their summaries back."""

import os
import platform
from collections.abc import Callable
from typing import Any

from sklearn.utils import parallel

from gpudm.accel._calls import Call, Settings
from gpudm.accel._patching import Session, adapts, current_session, patch_scikit_learn, task_session
from gpudm.accel._summary import Summary
from gpudm.backend.settings import set_within


def _this_process() -> tuple[str, int]:
    return platform.node(), os.getpid()


class _Task:
    """In this process it is just its function. Pickled, it becomes a `_RemoteTask`."""

    def __init__(self, function: Callable[..., Any], session: Session) -> None:
        self._function, self._session = function, session

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with set_within(task_session, self._session):
            return self._function(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return _RemoteTask, (self._function, self._session.settings, _this_process())


class _RemoteTask:
    def __init__(self, function: Callable[..., Any], settings: Settings, sender: tuple[str, int]) -> None:
        self._function, self._settings, self._sender = function, settings, sender

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._sender == _this_process():  # the result may go back unpickled
            return self._function(*args, **kwargs)
        patch_scikit_learn()
        session = Session(self._settings, Summary())
        return _Reply(_Task(self._function, session)(*args, **kwargs), session.summary)


class _Reply:
    """Unpickled, it is the bare result, and the worker's summary has joined the caller's."""

    def __init__(self, result: Any, summary: Summary) -> None:
        self._parts = result, summary

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, self._parts


def _received(result: Any, summary: Summary) -> Any:
    if session := current_session():
        for route, totals in summary.routes.items():
            session.summary.add(route, *totals)
    return result


@adapts(parallel.__name__, "_with_config_and_warning_filters", "worker processes")
def prepare_task(call: Call, delayed_func: Any, config: Any, warning_filters: Any) -> Any:
    session = current_session()
    assert session is not None
    return _Task(call.original(delayed_func, config, warning_filters), session)
