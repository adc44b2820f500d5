"""Work that several models need is done once, at the largest size that any of them asks for."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

from gpudm.core.rows import Rows

Result = TypeVar("Result")


class Need(NamedTuple):
    """One result serves every need with the same name and settings, up to its size."""

    name: str  # in words, such as "neighbour search"
    settings: tuple[Hashable, ...] = ()
    size: int = 0

    @property
    def key(self) -> Hashable:
        return self.name, self.settings


class Store:
    """Results for the needs announced. Each is dropped when its last user has taken it."""

    def __init__(self, needs: Iterable[Need]) -> None:
        self._sizes: dict[Hashable, int] = {}
        self._users: Counter[Hashable] = Counter()
        self._results: dict[Hashable, tuple[Any, int, Any]] = {}
        for need in needs:
            self._sizes[need.key] = max(need.size, self._sizes.get(need.key, 0))
            self._users[need.key] += 1

    def get(self, need: Need, rows: Rows, compute: Callable[[int], Result]) -> Result:
        table, size, result = self._results.pop(need.key, (None, 0, None))
        if table is not rows.identity or size < need.size:
            size = max(need.size, self._sizes.get(need.key, 0))
            result = compute(size)
        self._users[need.key] -= 1
        if self._users[need.key] > 0:
            self._results[need.key] = rows.identity, size, result
        found: Result = result
        return found


_store: ContextVar[Store | None] = ContextVar("shared_work", default=None)


@contextmanager
def share_work(models: Iterable[Any]) -> Iterator[None]:
    """Inside, these models share what they can when each is fitted once on the same, unchanged table."""
    token = _store.set(Store(need for model in models for need in model.needs()))
    try:
        yield
    finally:
        _store.reset(token)


def shared(need: Need, rows: Rows, compute: Callable[[int], Result]) -> Result:
    """`compute(size)` for a size of at least `need.size`, or the result that another model left."""
    store = _store.get()
    return compute(need.size) if store is None else store.get(need, rows, compute)
