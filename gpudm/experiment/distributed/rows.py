"""Rows whose passes run on all workers, each over its own partition of the table."""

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
from gpudm.experiment.distributed.messages import RunSpec
from gpudm.experiment.distributed.session import TableName, session_of
from gpudm.experiment.distributed.shards import Lineage, Shard
from gpudm.experiment.distributed.shipping import ArraySlice, NamedMemos, pack, unpack
from gpudm.kernels.column_bounds import ColumnBounds


class Partition(NamedTuple):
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
    spec: RunSpec
    table: TableName
    work: bytes
    memos_in_use: list[str]
    budget: int
    is_spilling: bool


def _work_on_partition(
    one: _Pass, partition: Partition, shard: Shard | None, *slices: ArraySlice
) -> tuple[str, Any]:
    session = session_of(one.spec)
    with session.activate():
        rows, kept = session.rows(one.table, shard), session.memos
        session.memos = {name: kept[name] for name in one.memos_in_use if name in kept}
        with memory_limit(one.budget), spilling(one.is_spilling), single_threaded_blas():
            return get_worker().address, unpack(one.work, rows, session.memos, list(slices))(rows, partition)


class DistributedRows(StreamedRows):
    """For a fit's leader. It takes the first partition itself, and reads single rows from `held`.

    Partitions are fixed at the start and merged in order, so a result does not depend on who worked on which.
    With a `lineage`, the other workers read only their partitions; without one, they open the whole table.
    """

    def __init__(
        self,
        held: Rows,
        spec: RunSpec,
        table: TableName,
        raise_if_cancelled: Callable[[], None],
        lineage: Lineage | None,
    ) -> None:
        self.held, self.shape, self.place = held, held.shape, held.place
        self._spec, self._table, self._raise_if_cancelled = spec, table, raise_if_cancelled
        self.dtype = to_host(held.take(held.place.put(np.zeros(1, np.int64)))).dtype
        n_rows, n_workers = held.shape[0], len(spec.workers)
        self.block_rows = held.block_rows if isinstance(held, StreamedRows) else -(-n_rows // n_workers)
        n_blocks = len(self.ranges)
        edges = {min(n_blocks * at // n_workers * self.block_rows, n_rows) for at in range(n_workers + 1)}
        pairs = itertools.pairwise(sorted(edges))
        self.partitions = [Partition(number, *pair, self.block_rows) for number, pair in enumerate(pairs)]
        self._client, own = get_client(), get_worker().address
        others = sorted(set(self._client.nthreads()) - {own}) or [own]
        self._worker_of = dict(zip(self.partitions[1:], itertools.cycle(others)))
        self._memos = weakref.WeakValueDictionary[str, NamedMemos]()
        self._sent: dict[int, dict[Partition, Future[ArraySlice]]] = {}  # by the per-row array's id
        self._lineage, self._shards = lineage, dict[Partition, Future[Shard]]()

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
    def bounds(self) -> ColumnBounds:
        return self.held.bounds

    def memos(self, for_kernels: bool = True) -> Memos:
        memos = NamedMemos(self.held.memos(for_kernels), for_kernels)
        self._memos[memos.name] = memos
        return memos

    def map(self, statistics: Callable[[int, Array], Result]) -> list[Result]:
        parts = self.map_partitions(
            lambda rows, partition: list(itertools.starmap(statistics, partition.blocks(rows)))
        )
        return list(itertools.chain.from_iterable(parts))

    def fold(
        self, statistics: Callable[[int, Array], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        def of_partition(rows: Rows, partition: Partition) -> Result:
            return reduce(merge, itertools.starmap(statistics, partition.blocks(rows)))

        return reduce(merge, self.map_partitions(of_partition))

    collect, collect_each = Rows.collect, Rows.collect_each  # through `map`

    def map_partitions(
        self, work: Callable[[Rows, Partition], Result], own: Callable[[Partition], Result] | None = None
    ) -> list[Result]:
        """`work(a worker's rows, partition)` of every partition. `own` is a quicker way to the first."""
        self._raise_if_cancelled()
        packed, per_row = pack(work, self)
        one = _Pass(self._spec, self._table, packed, list(self._memos), budget(self.place), is_spilling())
        futures = {partition: self._submit(one, partition, per_row) for partition in self.partitions[1:]}
        results = [own(self.partitions[0]) if own else work(self.held, self.partitions[0])]
        for partition, future in futures.items():
            try:
                self._worker_of[partition], result = future.result()
            except (CancelledError, KilledWorker):  # its slices went with its worker, or it kills workers
                for slices in list(self._sent.values()):
                    slices.pop(partition, None)
                self._shards.pop(partition, None)
                result = work(self.held, partition)
            results.append(result)
        return results

    def _submit(self, one: _Pass, partition: Partition, per_row: list[Array]) -> Future[tuple[str, Any]]:
        """To the worker that has the partition's memos, while it lives."""
        if self._lineage and partition not in self._shards:
            shard = self._lineage.shard(partition.start, partition.stop)
            (self._shards[partition],) = self._client.scatter([shard], hash=False)
        sent = [self._shards.get(partition), *(self._scatter_slice(array, partition) for array in per_row)]
        home = [self._worker_of[partition]]
        with warnings.catch_warnings(action="ignore"):  # Dask's, that a large model is large
            return self._client.submit(
                _work_on_partition, one, partition, *sent, workers=home, allow_other_workers=True, pure=False
            )

    def _scatter_slice(self, array: Array, partition: Partition) -> Future[ArraySlice]:
        """Dask brings it to the partition's worker on first use, and keeps it there while the array lives."""
        if id(array) not in self._sent:
            self._sent[id(array)] = {}
            weakref.finalize(array, dict.pop, self._sent, id(array), None)
        sent = self._sent[id(array)]
        if partition not in sent:
            array_slice = ArraySlice(partition.start, array[partition.start : partition.stop, ...])
            (sent[partition],) = self._client.scatter([array_slice], hash=False)
        return sent[partition]
