"""Work that several models need is done once, at the largest size that any of them asks for."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

from gpudm.backend import namespace, placement_of
from gpudm.backend.failures import is_out_of_memory
from gpudm.backend.settings import set_within
from gpudm.core.rows import Rows
from gpudm.errors import InputError

Result = TypeVar("Result")


class Need(NamedTuple):
    """One result serves every need with the same name and settings, up to its size."""

    name: str  # in words, such as "neighbour search"
    settings: tuple[Hashable, ...] = ()
    size: int = 0
    value: Hashable = None  # what this model wants of the result, for a `compute` that serves all at once

    @property
    def key(self) -> Hashable:
        return self.name, self.settings


class _Kept(NamedTuple):
    table: object
    size: int
    result: Any


def _is_same(table: Any, other: Any) -> bool:
    """A data frame, a tensor or an array from another device is a new array in each fit."""
    if table is other or not (hasattr(table, "__dlpack__") and hasattr(other, "__dlpack__")):
        return table is other
    if placement_of(table) != placement_of(other) or (table.shape, table.dtype) != (other.shape, other.dtype):
        return False
    return bool(namespace(table).all(table == other))


class SharedWork:
    """The results that some models have in common, one for each need, on the table last asked about."""

    def __init__(self, models: Iterable[Any]) -> None:
        self._needs = {id(model): model.needs() for model in models}
        self._sizes: dict[Hashable, list[int]] = defaultdict(list)
        self._too_large: dict[Hashable, int] = {}
        self._kept: dict[Hashable, _Kept] = {}
        for needs in self._needs.values():
            for need in needs:
                self._sizes[need.key].append(need.size)

    def done(self, model: Any) -> None:
        """`model` will ask for nothing more. What no other model needs is freed."""
        for need in self._needs.pop(id(model), ()):
            self._sizes[need.key].remove(need.size)
            if not self.users(need):
                self._kept.pop(need.key, None)

    def users(self, need: Need) -> int:
        return len(self._sizes[need.key])

    def values(self, need: Need) -> set[Hashable]:
        return {one.value for needs in self._needs.values() for one in needs if one.key == need.key}

    def give_up_memory(self) -> None:
        """Free every result. Those still needed are computed again."""
        self._kept.clear()

    def get(self, need: Need, rows: Rows, compute: Callable[[int], Result]) -> Result:
        if not self.users(need):  # nobody announced it
            return compute(need.size)
        kept = self._kept.pop(need.key, None)
        if kept is None or kept.size < need.size or not _is_same(kept.table, rows.identity):
            del kept  # before its successor takes as much again
            kept = _Kept(rows.identity, *self._compute_largest(need, compute))
        self._kept[need.key] = kept
        result: Result = kept.result
        return result

    def _compute_largest(self, need: Need, compute: Callable[[int], Result]) -> tuple[int, Result]:
        """A model must not fail because another asks for too much."""
        for size in sorted(set(self._sizes[need.key]), reverse=True):
            if need.size < size < self._too_large.get(need.key, size + 1):
                try:
                    return size, compute(size)
                except Exception as error:
                    if not (isinstance(error, InputError) or is_out_of_memory(error)):
                        raise
                    self._too_large[need.key] = size
        return need.size, compute(need.size)


_current: ContextVar[SharedWork | None] = ContextVar("shared_work", default=None)


@contextmanager
def share_work(models: Iterable[Any]) -> Iterator[SharedWork]:
    """Inside, these models share what they can when they are fitted on the same, unchanged table.

    Results are freed at the end, or sooner through `done` on the object that this yields.
    """
    work = SharedWork(models)
    try:
        with set_within(_current, work):
            yield work
    finally:
        work.give_up_memory()


def shared(need: Need, rows: Rows, compute: Callable[[int], Result]) -> Result:
    """`compute(size)` for a size of at least `need.size`, or the result that another model left."""
    work = _current.get()
    return compute(need.size) if work is None else work.get(need, rows, compute)


def announced(need: Need) -> set[Hashable]:
    """The `value` of this need, and of those like it that other models have yet to ask for."""
    work = _current.get()
    return {need.value} | (set() if work is None else work.values(need))


def is_awaited(need: Need) -> bool:
    """Whether a model other than the one now asking has yet to use this result."""
    work = _current.get()
    return work is not None and work.users(need) > 1
