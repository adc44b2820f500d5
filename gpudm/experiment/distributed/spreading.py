"""Which trials spread by rows, and how they are fitted."""

from collections.abc import Callable
from functools import partial
from typing import Any

from gpudm.backend import Placement
from gpudm.core.rows import Rows, join
from gpudm.core.streaming import StreamedRows
from gpudm.experiment.distributed.messages import Order, Seat
from gpudm.experiment.distributed.rows import Share, SpreadRows
from gpudm.experiment.distributed.session import TableName, rows_of
from gpudm.experiment.distributed.shards import Recipe
from gpudm.experiment.plan.stages import PreparedStage, Stage
from gpudm.experiment.plan.tables import LoadedTable
from gpudm.experiment.trial import Trial
from gpudm.neighbors.graph import graph_need, searching_with
from gpudm.neighbors.index import NeighborIndex
from gpudm.neighbors.search import Neighbors
from gpudm.preprocessing.preparation import Prepared
from gpudm.proximity import DistanceName

# The methods whose passes keep to what `Rows.map` asks, with the cells for each of a worker's threads from
# which a pass takes several times as long as Dask needs to hand it out.
LEAST_CELLS = {"kmeans": 400_000_000, "gmm": 40_000_000, "logistic_regression": 400_000_000}
LEAST_SEARCHED = 100_000  # rows
_THREADS_IN_A_GPU = 40  # by memory bandwidth


def gains_by_rows(stage: Stage, batch: list[Trial], seats: list[Seat]) -> bool:
    """By size alone, never by the clock, so that a second run gives the first one's bits."""
    if len({seat.place for seat in seats}) > 1 or any(folds.inner for folds in stage.folds.values()):
        return False
    (n_rows, n_features), name = stage.shape, batch[0].choice.method.name
    if name in LEAST_CELLS and isinstance(stage, PreparedStage):
        is_on_gpu = seats[0].place.is_gpu and not stage.table.dataset.is_mapped
        threads = _THREADS_IN_A_GPU if is_on_gpu else min(seat.threads_among(seats) for seat in seats)
        return n_rows * n_features >= LEAST_CELLS[name] * threads
    search = graph_need(1, "euclidean", 2).name
    return n_rows >= LEAST_SEARCHED and any(need.name == search for need in batch[0].needs())


def is_read_in_shares(stage: Stage, batch: list[Trial]) -> bool:
    return batch[0].choice.method.name in LEAST_CELLS and isinstance(stage.training.features, StreamedRows)


def fit_by_rows(
    trial: Trial,
    order: Order,
    table: LoadedTable,
    name_table: Callable[[], TableName],
    check_wanted: Callable[[], None],
    place: Placement,
    rows: Prepared,
) -> Any:
    """In the place of `Trial.fit`."""
    is_by_passes = trial.choice.method.name in LEAST_CELLS
    recipe = Recipe.of(rows.features, table) if is_by_passes else None
    spread = SpreadRows(rows_of(rows.features), order, name_table(), check_wanted, recipe)
    if is_by_passes:
        return Trial.fit(trial, place, rows._replace(features=spread))
    with searching_with(partial(_search, spread)):
        return Trial.fit(trial, place, rows)


def _search(
    spread: SpreadRows, index: NeighborIndex, rows: Rows, metric: DistanceName, p: float, k: int
) -> Neighbors:
    """Each worker indexes the whole table, and searches for a share of its distinct rows."""
    count = len(spread.shares)
    if rows.identity is not spread.identity or index.n_nodes < count:
        return index.nearest_others(k)

    def of_share(own: Rows, share: Share) -> Neighbors:
        return NeighborIndex(own, metric, p).nearest_others(k, share.number, count)

    parts = spread.by_share(of_share, own=lambda share: index.nearest_others(k, share.number, count))
    return Neighbors(*(join(list(lists)) for lists in zip(*parts, strict=True)))
