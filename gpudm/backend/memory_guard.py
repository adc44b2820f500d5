"""A watchdog on the process's real memory use, for when an estimate was too low.

Only anonymous memory counts, since the system takes back the pages of mapped files when it needs them.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from time import monotonic
from typing import NoReturn

import psutil

from gpudm.backend.progress import Progress, current_work, report_if_due
from gpudm.errors import InputError

PROGRAM_BYTES = 300_000_000  # beyond the limit, for Python and its libraries
_OVERSHOOT_BYTES = 40_000_000  # what can be written between two looks
_LATE_IMPORT_BYTES = 110_000_000  # for libraries that are loaded as a run goes
_FASTEST_BYTES_PER_SECOND = 20e9
_RELEASE_SECONDS = 0.02
_TIGHT_BYTES = 1_000_000_000

_guard: ContextVar["_Guard | None"] = ContextVar("memory_guard", default=None)
_end_process: Callable[[str], NoReturn] | None = None


class _OverLimitError(MemoryError):
    """A trial is tried again with smaller tiles. Anywhere else it becomes the run's refusal."""


def host_capacity() -> int:
    """Physical memory, or less under a cgroup's limit or `ulimit`."""
    return min(_resident_capacity(), min(_resource_limits(), default=sys.maxsize))


def _resident_capacity() -> int:
    return min(int(psutil.virtual_memory().total), min(_cgroup_limits(), default=sys.maxsize))


def _cgroup_limits(root: Path = Path("/")) -> Iterator[int]:
    """Of the process's group and all above it, in versions 1 and 2. A container sees its own as the top."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            is_old = "memory" in controllers.split(",")
            names = (
                ("memory.limit_in_bytes",) if is_old else () if controllers else ("memory.max", "memory.high")
            )
            top, group = root / "sys/fs/cgroup" / ("memory" if is_old else ""), Path(path.lstrip("/"))
            for file in (top / folder / name for folder in (group, *group.parents) for name in names):
                with suppress(OSError, ValueError):  # absent, or "max"
                    yield int(file.read_text())


def _resource_limits() -> Iterator[int]:
    if sys.platform != "win32":
        import resource

        for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA, resource.RLIMIT_RSS):
            if (soft := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                yield soft


def _held() -> int:
    """0 where the system does not tell anonymous memory from mapped files."""
    try:
        resident, of_files = Path("/proc/self/statm").read_bytes().split()[1:3]
    except OSError:
        return 0
    return (int(resident) - int(of_files)) * os.sysconf("SC_PAGE_SIZE")


class _Guard:
    def __init__(self, ceiling: int, remedy: str) -> None:
        self.ceiling, self.is_over, self._remedy = ceiling, False, remedy
        self.held_at_pauses: list[int] = []
        self._next_release = 0.0

    def room(self) -> int:
        return self.ceiling - min([_held(), *self.held_at_pauses[:1]])

    def refusal(self) -> str:
        return f"Memory ran out ({current_work() or 'working'}). {self._remedy}"

    def _release_freed_memory(self) -> None:
        """Arrow's allocator and the C library's keep some for reuse."""
        import pyarrow as pa

        pa.default_memory_pool().release_unused()
        pa.system_memory_pool().release_unused()
        self._next_release = monotonic() + _RELEASE_SECONDS

    def watch(self, ended: threading.Event) -> None:
        room = self.room()
        while not ended.wait(min(max(0.001, room / _FASTEST_BYTES_PER_SECOND), 1.0)):
            room = self.room()
            if room < 0 or (room < _OVERSHOOT_BYTES and monotonic() > self._next_release):
                self._release_freed_memory()
            self.is_over = room < 0 and self.room() < 0
            if self.is_over and _end_process:
                _end_process(self.refusal())
            report_if_due()  # for work that is inside one long call


def end_process_when_over(end: Callable[[str], NoReturn]) -> None:
    """For a process that is all ours. Nothing else can stop a library in the middle of a call."""
    global _end_process
    _end_process = end


@contextmanager
def guarding(limit: int | None) -> Iterator[None]:
    """Keep the process within `limit` and `PROGRAM_BYTES`, and within the machine. Report progress too.

    In somebody else's process, what it holds already comes on top.
    """
    ceiling, remedy = (
        _resident_capacity() - _OVERSHOOT_BYTES,
        "Use fewer rows or columns, or a smaller model.",
    )
    if limit is not None:
        program = max(PROGRAM_BYTES - _OVERSHOOT_BYTES, _held() + _LATE_IMPORT_BYTES)
        if (asked := limit + (program if _end_process else _held() + PROGRAM_BYTES)) < ceiling:
            ceiling, remedy = asked, "Raise `memory_limit`, or use fewer rows or columns or a smaller model."
    guard, ended = _Guard(ceiling, remedy), threading.Event()
    watcher, token = threading.Thread(target=guard.watch, args=(ended,), daemon=True), _guard.set(guard)
    watcher.start()
    try:
        with Progress(), _thrifty_arrow(guard.room() < _TIGHT_BYTES):
            yield
    except _OverLimitError as error:
        raise InputError(str(error)) from None
    finally:
        ended.set()
        watcher.join()
        _guard.reset(token)


@contextmanager
def _thrifty_arrow(is_on: bool) -> Iterator[None]:
    """Arrow's own allocator is quicker, but keeps tens of megabytes for each thread."""
    import pyarrow as pa

    usual = pa.default_memory_pool()
    pa.set_memory_pool(pa.system_memory_pool() if is_on else usual)
    try:
        yield
    finally:
        pa.set_memory_pool(usual)


def room() -> int:
    """Bytes that the process may still take. It varies between runs, so no result may depend on it."""
    guard = _guard.get()
    return sys.maxsize if guard is None else guard.room()


def stop_if_over() -> None:
    if (guard := _guard.get()) and guard.is_over and guard.room() < 0:
        raise _OverLimitError(guard.refusal())


def pause_counting() -> None:
    """Until `resume_counting`, for what a compiler takes: it does not grow with the data. Pauses may nest."""
    if guard := _guard.get():
        guard.held_at_pauses.append(_held())


def resume_counting() -> None:
    if guard := _guard.get():
        if len(guard.held_at_pauses) == 1:
            guard.ceiling += max(0, _held() - guard.held_at_pauses[0])
        guard.held_at_pauses.pop()
