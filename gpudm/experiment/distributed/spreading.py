"""Choose the trials whose rows are partitioned over the workers, and fit them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

from gpudm.backend import Placement
from gpudm.core.rows import Rows, join
from gpudm.core.streaming import StreamedRows
from gpudm.experiment.distributed.messages import RunSpec, WorkerInfo
from gpudm.experiment.distributed.rows import DistributedRows, Partition
from gpudm.experiment.distributed.session import TableName, rows_of
from gpudm.experiment.distributed.shards import Lineage
from gpudm.experiment.plan.stages import Stage
from gpudm.experiment.plan.tables import LoadedTable
from gpudm.experiment.trial import Trial
from gpudm.neighbors.graph import graph_need, searching_with
from gpudm.neighbors.index import NeighborIndex
from gpudm.neighbors.search import Neighbors
from gpudm.preprocessing.preparation import Prepared
from gpudm.proximity import DistanceName

LEAST_SEARCHED = 100_000  # rows
_THREADS_IN_A_GPU = 40  # by memory bandwidth


def _least_cells(trial: Trial) -> int | None:
    return getattr(trial.choice.method.estimator, "least_cells_to_distribute", None)


def is_worth_distributing(stage: Stage, batch: list[Trial], workers: list[WorkerInfo]) -> bool:
    """By size alone, never by the clock, so that a second run gives the first one's bits."""
    if len({worker.place for worker in workers}) > 1 or any(folds.inner for folds in stage.folds.values()):
        return False
    (n_rows, n_features), least_cells = stage.shape, _least_cells(batch[0])
    if least_cells is not None:
        is_on_gpu = workers[0].place.is_gpu and not cast(LoadedTable, stage.table).dataset.is_mapped
        threads = _THREADS_IN_A_GPU if is_on_gpu else min(worker.threads_among(workers) for worker in workers)
        return n_rows * n_features >= least_cells * threads
    search = graph_need(1, "euclidean", 2).name
    return n_rows >= LEAST_SEARCHED and any(need.name == search for need in batch[0].needs())


def is_read_in_shards(stage: Stage, batch: list[Trial]) -> bool:
    return _least_cells(batch[0]) is not None and isinstance(stage.training.features, StreamedRows)


@dataclass(eq=False, kw_only=True)
class DistributedTrial(Trial):
    """A trial whose passes, or else whose neighbour search, run on all workers."""

    spec: RunSpec
    table: LoadedTable
    name_table: Callable[[], TableName]
    raise_if_cancelled: Callable[[], None]

    def fit(self, place: Placement, rows: Prepared) -> Any:
        is_by_passes = _least_cells(self) is not None
        lineage = Lineage.of(rows.features, self.table) if is_by_passes else None
        spread = DistributedRows(
            rows_of(rows.features), self.spec, self.name_table(), self.raise_if_cancelled, lineage
        )
        if is_by_passes:
            return super().fit(place, rows._replace(features=spread))
        with searching_with(partial(_search, spread)):
            return super().fit(place, rows)


def _search(
    spread: DistributedRows, index: NeighborIndex, rows: Rows, metric: DistanceName, p: float, k: int
) -> Neighbors:
    """Each worker indexes the whole table, and searches for a partition of its distinct rows."""
    count = len(spread.partitions)
    if rows.identity is not spread.identity or index.n_nodes < count:
        return index.nearest_others(k)

    def of_partition(own: Rows, partition: Partition) -> Neighbors:
        return NeighborIndex(own, metric, p).nearest_others(k, partition.number, count)

    parts = spread.map_partitions(
        of_partition, own=lambda partition: index.nearest_others(k, partition.number, count)
    )
    return Neighbors(*(join(list(lists)) for lists in zip(*parts, strict=True)))
