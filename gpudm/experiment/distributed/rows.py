"""Rows whose passes run on all workers, each over its own share of the table."""

import itertools
import warnings
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np
from distributed import Future, KilledWorker, get_client, get_worker

from gpudm.backend import Array, to_host
from gpudm.backend.blas import single_threaded_blas
from gpudm.backend.memory import budget, is_spilling, memory_limit, spilling
from gpudm.core.rows import Memos, Result, Rows
from gpudm.core.streaming import StreamedRows
from gpudm.experiment.distributed.messages import Order
from gpudm.experiment.distributed.session import TableName, session_of
from gpudm.experiment.distributed.shards import Excerpt, Recipe
from gpudm.experiment.distributed.shipping import NamedMemos, Stretch, pack, unpack
from gpudm.kernels.frame import Frame


class Share(NamedTuple):
    number: int
    start: int
    stop: int
    block_rows: int

    def blocks(self, rows: Rows) -> Iterator[tuple[int, Array]]:
        starts = range(self.start, self.stop, self.block_rows)
        ranges = [(start, min(start + self.block_rows, self.stop)) for start in starts]
        return zip(starts, _blocks(rows, ranges), strict=True)


def _blocks(rows: Rows, ranges: list[tuple[int, int]]) -> Iterator[Array]:
    if isinstance(rows, StreamedRows):
        return rows.blocks(ranges)
    return (rows.whole()[start:stop, :] for start, stop in ranges)


class _Pass(NamedTuple):
    order: Order
    table: TableName
    work: bytes
    memos_in_use: list[str]
    budget: int
    is_spilling: bool


def _work_on_share(one: _Pass, share: Share, excerpt: Excerpt | None, *stretches: Stretch) -> tuple[str, Any]:
    session = session_of(one.order)
    with session.at_work():
        rows, kept = session.rows(one.table, excerpt), session.memos
        session.memos = {name: kept[name] for name in one.memos_in_use if name in kept}
        with memory_limit(one.budget), spilling(one.is_spilling), single_threaded_blas():
            return get_worker().address, unpack(one.work, rows, session.memos, list(stretches))(rows, share)


class SpreadRows(StreamedRows):
    """For the worker that leads a fit. It takes the first share itself, and reads single rows from `held`.

    Shares are fixed at the start and merged in order, so a result does not depend on who worked on which.
    With a `recipe`, the other workers read only their shares; without one, they open the whole table.
    """

    def __init__(
        self,
        held: Rows,
        order: Order,
        table: TableName,
        check_wanted: Callable[[], None],
        recipe: Recipe | None,
    ) -> None:
        self.held, self.shape, self.place = held, held.shape, held.place
        self._order, self._table, self._check_wanted = order, table, check_wanted
        self.dtype = to_host(held.take(held.place.put(np.zeros(1, np.int64)))).dtype
        n_rows, n_workers = held.shape[0], len(order.seats)
        self.block_rows = held.block_rows if isinstance(held, StreamedRows) else -(-n_rows // n_workers)
        n_blocks = len(self.ranges)
        edges = {min(n_blocks * at // n_workers * self.block_rows, n_rows) for at in range(n_workers + 1)}
        pairs = itertools.pairwise(sorted(edges))
        self.shares = [Share(number, *pair, self.block_rows) for number, pair in enumerate(pairs)]
        self._client, own = get_client(), get_worker().address
        others = sorted(set(self._client.nthreads()) - {own}) or [own]
        self._homes = dict(zip(self.shares[1:], itertools.cycle(others)))
        self._memos = weakref.WeakValueDictionary[str, NamedMemos]()
        self._sent: dict[int, dict[Share, Future[Stretch]]] = {}  # by the per-row array's id
        self._recipe, self._excerpts = recipe, dict[Share, Future[Excerpt]]()

    def blocks(self, ranges: list[tuple[int, int]]) -> Iterator[Array]:
        return _blocks(self.held, ranges)

    def take(self, indices: Array) -> Array:
        return self.held.take(indices)

    def whole(self) -> Array:
        return self.held.whole()

    @property
    def identity(self) -> object:
        return self.held.identity

    @cached_property
    def frame(self) -> Frame:
        return self.held.frame

    def memos(self, for_kernels: bool = True) -> Memos:
        memos = NamedMemos(self.held.memos(for_kernels), for_kernels)
        self._memos[memos.name] = memos
        return memos

    def map(self, statistics: Callable[[int, Array], Result]) -> list[Result]:
        parts = self.by_share(lambda rows, share: list(itertools.starmap(statistics, share.blocks(rows))))
        return list(itertools.chain.from_iterable(parts))

    def fold(
        self, statistics: Callable[[int, Array], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        def of_share(rows: Rows, share: Share) -> Result:
            return reduce(merge, itertools.starmap(statistics, share.blocks(rows)))

        return reduce(merge, self.by_share(of_share))

    collect, collect_each = Rows.collect, Rows.collect_each  # through `map`

    def by_share(
        self, work: Callable[[Rows, Share], Result], own: Callable[[Share], Result] | None = None
    ) -> list[Result]:
        """`work(a worker's rows, share)` of every share. `own` is a quicker way to the first."""
        self._check_wanted()
        packed, per_row = pack(work, self)
        one = _Pass(self._order, self._table, packed, list(self._memos), budget(self.place), is_spilling())
        futures = {share: self._submit(one, share, per_row) for share in self.shares[1:]}
        results = [own(self.shares[0]) if own else work(self.held, self.shares[0])]
        for share, future in futures.items():
            try:
                self._homes[share], result = future.result()
            except (CancelledError, KilledWorker):  # its stretches went with its worker, or it kills workers
                for stretches in list(self._sent.values()):
                    stretches.pop(share, None)
                self._excerpts.pop(share, None)
                result = work(self.held, share)
            results.append(result)
        return results

    def _submit(self, one: _Pass, share: Share, per_row: list[Array]) -> Future[tuple[str, Any]]:
        """To the worker that has the share's memos, while it lives."""
        if self._recipe and share not in self._excerpts:
            excerpt = self._recipe.excerpt(share.start, share.stop)
            (self._excerpts[share],) = self._client.scatter([excerpt], hash=False)
        sent = [self._excerpts.get(share), *(self._stretch(array, share) for array in per_row)]
        home = [self._homes[share]]
        with warnings.catch_warnings(action="ignore"):  # Dask's, that a large model is large
            return self._client.submit(
                _work_on_share, one, share, *sent, workers=home, allow_other_workers=True, pure=False
            )

    def _stretch(self, array: Array, share: Share) -> Future[Stretch]:
        """Dask brings it to the share's worker on first use, and keeps it there while the array lives."""
        if id(array) not in self._sent:
            self._sent[id(array)] = {}
            weakref.finalize(array, dict.pop, self._sent, id(array), None)
        sent = self._sent[id(array)]
        if share not in sent:
            stretch = Stretch(share.start, array[share.start : share.stop, ...])
            (sent[share],) = self._client.scatter([stretch], hash=False)
        return sent[share]
