"""The one thread pool. Tasks are fixed by the data, never by the thread count, so results are too."""

import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any, TypeVar

import joblib

from gpudm.backend.memory_guard import stop_if_over
from gpudm.backend.progress import Progress
from gpudm.backend.settings import set_within
from gpudm.errors import InputError

Task = TypeVar("Task")
Result = TypeVar("Result")

_limit: ContextVar[int | None] = ContextVar("thread_limit", default=None)


@cache
def _usable_cores() -> int:
    return int(joblib.cpu_count())


@cache
def _pool() -> ThreadPoolExecutor:
    # Threads start on demand, so the ceiling costs nothing.
    return ThreadPoolExecutor(max_workers=1024, thread_name_prefix="gpudm")


if hasattr(os, "register_at_fork"):  # a forked child inherits the pool but not its threads
    os.register_at_fork(after_in_child=_pool.cache_clear)


def thread_count() -> int:
    """`use_threads`, else GPUDM_THREADS, else OMP_NUM_THREADS (which joblib sets), else every core."""
    if limit := _limit.get():
        return limit
    if setting := os.environ.get("GPUDM_THREADS"):
        if not setting.isdecimal() or int(setting) < 1:
            raise InputError(f"GPUDM_THREADS is '{setting}'. Set it to a whole number from 1, or unset it.")
        return int(setting)
    inherited = os.environ.get("OMP_NUM_THREADS", "")
    return (int(inherited) if inherited.isdecimal() else 0) or _usable_cores()


def use_threads(count: int) -> AbstractContextManager[None]:
    return set_within(_limit, count)


class _Spans(list[tuple[int, int]]):
    def __iter__(self) -> Iterator[tuple[int, int]]:
        return self._counted() if len(self) > 1 else super().__iter__()

    def _counted(self) -> Iterator[tuple[int, int]]:
        with Progress(len(self)) as progress:
            for span in super().__iter__():
                yield span
                progress.advance()


def spans(total: int, size: int) -> list[tuple[int, int]]:
    """Consecutive (start, stop) pairs that cover range(total). A loop over them reports its progress."""
    return _Spans([(start, min(start + size, total)) for start in range(0, total, size)])


def parallel_map(function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    """`function` of every task, in order.

    The caller works too and never waits for a helper that has not started, so calls may nest or
    come from many threads. An error or Ctrl-C stops the rest after the tasks in hand.
    """
    stop_if_over()
    if len(tasks) < 2:
        return [function(task) for task in tasks]
    helpers, progress = min(thread_count(), len(tasks)) - 1, Progress(len(tasks))
    results: list[Any] = [None] * len(tasks)
    tickets = itertools.count()
    stopped = False

    def work() -> None:
        nonlocal stopped
        try:
            while not stopped and (index := next(tickets)) < len(tasks):
                results[index] = function(tasks[index])
                progress.advance()
        finally:
            stopped = True

    futures = [_pool().submit(copy_context().run, work) for _ in range(helpers)]
    with progress:
        try:
            work()
        finally:
            for future in futures:
                if not future.cancel():
                    future.result()
    return results
