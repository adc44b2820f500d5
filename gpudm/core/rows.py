"""`Rows`: a table as blocks, whether it lies in memory, in a large file or on a cluster."""

import operator
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, reduce
from typing import TypeAlias, TypeVar

import numpy as np

from gpudm.backend import Array, Placement, namespace, placement_of
from gpudm.backend.ops import as_float64, gather
from gpudm.backend.threads import spans
from gpudm.kernels.column_bounds import ColumnBounds, sample_step
from gpudm.kernels.column_range import column_range, stored_range
from gpudm.kernels.dispatch import SMALL_CELLS, Memo

Result = TypeVar("Result")
Memos: TypeAlias = dict[int, Memo]  # by block offset


class Rows(ABC):
    """A re-iterable source of (offset, block): the same float32 or float64 blocks on every pass."""

    shape: tuple[int, int]
    place: Placement

    @abstractmethod
    def __iter__(self) -> Iterator[tuple[int, Array]]: ...

    @abstractmethod
    def take(self, indices: Array) -> Array:
        """A few rows by their global indices."""

    @abstractmethod
    def transformed(self, function: Callable[[Array], Array]) -> "Rows":
        """The same rows after a row-wise function."""

    def map(self, statistics: Callable[[int, Array], Result]) -> list[Result]:
        """One pass: `statistics(offset, block)` of every block, in block order.

        It may run in another process. So it closes over small values, `memos` and per-row arrays that it
        reads by `part_of`, and changes nothing but its own block's memo.
        """
        return [statistics(offset, block) for offset, block in self]

    def memos(self, for_kernels: bool = True) -> Memos:
        """Where passes keep what they know of each block. Any entry may be lost, which costs only time."""
        return defaultdict(dict)

    def fold(
        self, statistics: Callable[[int, Array], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        """One pass whose results are merged in block order."""
        return reduce(merge, self.map(statistics))

    def add_up(self, statistics: Callable[[int, Array], Array]) -> Array:
        return self.fold(statistics, operator.add)

    def collect(self, per_row: Callable[[int, Array], Array]) -> Array:
        """One pass whose results have an entry for each row."""
        return join(self.map(per_row))

    def collect_each(self, per_row: Callable[[int, Array], tuple[Array, ...]]) -> list[Array]:
        """As `collect`, for several results."""
        return [join(list(parts)) for parts in zip(*self.map(per_row), strict=True)]

    def whole(self) -> Array:
        """All rows as one array, for methods that cannot work in blocks."""
        return self.collect(lambda _, block: block)

    @property
    def identity(self) -> object:
        """The same object for every source over the same table."""
        return self

    @cached_property
    def bounds(self) -> ColumnBounds:
        return reduce(ColumnBounds.covering, self.map(lambda _, block: bounds_of(block)))


class ArrayRows(Rows):
    """A table in memory: one block, unless `block_rows` says otherwise."""

    def __init__(self, table: Array, block_rows: int | None = None) -> None:
        self._table = table
        self._block_rows = block_rows or table.shape[0]
        self.shape = (table.shape[0], table.shape[1])
        self.place = placement_of(table)

    def __iter__(self) -> Iterator[tuple[int, Array]]:
        if self._block_rows >= self.shape[0]:
            yield 0, self._table
            return
        for start, stop in spans(self.shape[0], self._block_rows):
            yield start, self._table[start:stop, :]

    def take(self, indices: Array) -> Array:
        return gather(self._table, indices)

    def transformed(self, function: Callable[[Array], Array]) -> Rows:
        return ArrayRows(function(self._table), self._block_rows)

    def whole(self) -> Array:
        return self._table

    @property
    def identity(self) -> object:
        return self._table


class SparseRows(ArrayRows):
    """A float64 CSR array on the host, for methods that declare `keeps_sparse`. Its blocks are CSR too."""

    def transformed(self, function: Callable[[Array], Array]) -> Rows:
        table = function(self._table)
        return ArrayRows(table) if isinstance(table, np.ndarray) else SparseRows(table)

    @cached_property
    def bounds(self) -> ColumnBounds:
        """The origin is 0 in every column that leaves a row out, so that shifting fills nothing in."""
        low, high, counts = stored_range(self._table)
        full, origin = counts == self.shape[0], np.zeros(self.shape[1])
        if full.any():
            origin[full] = ColumnBounds.of(_sample(self._table)[:, full].toarray()).origin
        low, high = np.minimum(low, origin), np.maximum(high, origin)
        return ColumnBounds(origin, low, high, float(np.max(high - low)))


def _sample(table: Array) -> Array:
    return table[:: sample_step(table.shape[0]), :]


def bounds_of(block: Array) -> ColumnBounds:
    """`ColumnBounds.of(block)`, with a large NumPy block's range found on all threads."""
    if not isinstance(block, np.ndarray) or block.size <= SMALL_CELLS:
        return ColumnBounds.of(block)
    low, high = column_range(block)
    return replace(ColumnBounds.of(_sample(block)), low=as_float64(low), high=as_float64(high))


def join(parts: list[Array], axis: int = 0) -> Array:
    return parts[0] if len(parts) == 1 else namespace(parts[0]).concat(parts, axis=axis)


def part_of(values: Array | None, offset: int, block: Array) -> Array | None:
    """The entries of a per-row array that belong to a block."""
    return None if values is None else values[offset : offset + block.shape[0], ...]


def sample_of(rows: Array | int, most: int) -> Array:
    """Up to `most` of these row numbers, or of so many rows. Ascending, and the same every time."""
    if (rows if isinstance(rows, int) else len(rows)) > most:
        return np.sort(np.random.default_rng(0).choice(rows, most, replace=False))
    return np.arange(rows) if isinstance(rows, int) else np.sort(rows)


def in_safe_units(rows: Rows, centres: Array | None) -> tuple[Rows, Array, ColumnBounds, float]:
    """The rows, the float64 centres and bounds over both, all divided by the unit that is returned."""
    bounds = rows.bounds
    if centres is not None:
        centres = as_float64(rows.place.put(centres))
        bounds = bounds.covering(ColumnBounds.of(centres))
    if (unit := bounds.unit) == 1:
        return rows, centres, bounds, unit
    scaled = rows.transformed(lambda block: as_float64(block) / unit)
    return *in_safe_units(scaled, None if centres is None else centres / unit)[:3], unit
