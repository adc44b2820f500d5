"""Settings that hold for the length of a `with` block."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ContextDecorator, ExitStack, contextmanager
from contextvars import ContextVar
from typing import TypeVar

Value = TypeVar("Value")


@contextmanager
def set_within(variable: ContextVar[Value], value: Value) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


class ProcessSetting(ContextDecorator):
    """A switch of the whole process. The first thread to enter sets it, and the last to leave restores it.

    `switch` puts what undoes it on the stack that it is given.
    """

    def __init__(self, switch: Callable[[ExitStack], object]) -> None:
        self._switch, self._undo, self._lock, self._users = switch, ExitStack(), threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._switch(self._undo)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._undo.close()
