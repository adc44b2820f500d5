"""Rows that do not fit the memory budget: they lie in a mapped file, and pass through block by block."""

import itertools
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from gpudm.backend import HOST, Array, Placement, placement_of, to_host
from gpudm.backend.memory import block_rows, budget, concatenate, map_rows, require, zeros
from gpudm.backend.spill import spilled
from gpudm.backend.threads import spans
from gpudm.backend.upload import uploaded
from gpudm.core.rows import Memos, Result, Rows, bounds_of, join
from gpudm.errors import InputError
from gpudm.kernels.column_bounds import ColumnBounds, sample_step
from gpudm.kernels.dispatch import Memo

_SCORES_IN_BUDGET = 16  # a model holds its scores several times over


class WholeTableError(InputError):
    """Something needs at once a table that only fits in blocks."""


class StreamedRows(Rows):
    """No block is kept after its turn."""

    dtype: Any  # NumPy's
    block_rows: int

    @abstractmethod
    def blocks(self, ranges: list[tuple[int, int]]) -> Iterator[Array]:
        """The rows of each (start, stop), none longer than the first."""

    @property
    def ranges(self) -> list[tuple[int, int]]:
        return spans(self.shape[0], self.block_rows)

    @property
    def nbytes(self) -> int:
        return int(self.shape[0] * self.shape[1] * self.dtype.itemsize)

    def __iter__(self) -> Iterator[tuple[int, Array]]:
        ranges = self.ranges
        return zip((start for start, _ in ranges), self.blocks(ranges), strict=True)

    def transformed(self, function: Callable[[Array], Array]) -> "StreamedRows":
        return TransformedRows(self, function)

    def memos(self, for_kernels: bool = True) -> Memos:
        """On a GPU, kernels would keep a rounded copy of every block."""
        return _Forgetful() if for_kernels and self.place.is_gpu else super().memos()

    def fold(
        self, statistics: Callable[[int, Array], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        return reduce(merge, itertools.starmap(statistics, self))

    def collect_each(self, per_row: Callable[[int, Array], tuple[Array, ...]]) -> list[Array]:
        if self.place != HOST:
            return super().collect_each(per_row)
        wholes: list[Array] = []
        for offset, block in self:
            parts = per_row(offset, block)
            wholes = wholes or [zeros((self.shape[0], *part.shape[1:]), part.dtype) for part in parts]
            for whole, part in zip(wholes, parts, strict=True):
                whole[offset : offset + len(part)] = part
        return wholes

    def collect(self, per_row: Callable[[int, Array], Array]) -> Array:
        parts = itertools.starmap(per_row, self)
        return concatenate(parts, self.shape[0]) if self.place == HOST else join(list(parts))

    def whole(self) -> Array:
        self.require_whole()
        table = np.empty(self.shape, self.dtype)
        for offset, block in self:
            table[offset : offset + block.shape[0]] = to_host(block)
        return self.place.put(table)

    def require_whole(self) -> None:
        try:
            require(self.place, self.nbytes, "The whole table", "Raise memory_limit, or leave it out.")
        except InputError as error:
            raise WholeTableError(str(error)) from None

    def stored(self) -> "MappedRows":
        """The same rows, worked out once and read from a temporary file from then on."""
        so_far: list[ColumnBounds] = []

        def written() -> Iterator[Array]:
            for _, block in self:
                so_far[:] = [reduce(ColumnBounds.covering, so_far, bounds_of(block))]
                yield to_host(block)

        rows = MappedRows(spilled(written()), self.place, origin=self)
        rows.bounds = rows._bounds_within(so_far[0])
        return rows

    @cached_property
    def bounds(self) -> ColumnBounds:
        return self._bounds_within(self.fold(lambda _, block: bounds_of(block), ColumnBounds.covering))

    def _bounds_within(self, ends: ColumnBounds) -> ColumnBounds:
        """The bounds that the table has in memory."""
        sample = self.take(self.place.put(np.arange(0, self.shape[0], sample_step(self.shape[0]))))
        return replace(ColumnBounds.of(sample), low=ends.low, high=ends.high)


class MappedRows(StreamedRows):
    """A float table on the host, usually a mapped file, for work on `place`.

    `chosen` limits it to those rows. `origin` is the source that a stored table was worked out from.
    """

    def __init__(
        self,
        table: Array,
        place: Placement = HOST,
        chosen: Array | None = None,
        origin: StreamedRows | None = None,
    ) -> None:
        self.table, self.place, self.chosen, self.origin = table, place, chosen, origin
        self.shape, self.dtype = (len(table if chosen is None else chosen), table.shape[1]), table.dtype
        # Blocks that are views cost nothing, and longer ones keep the threads busier.
        is_view = place == HOST and chosen is None and table.flags.c_contiguous
        width = table.shape[1] * table.itemsize // 16 if is_view else table.shape[1]
        self.block_rows = block_rows(place, width)

    def read(self, start: int, stop: int) -> Array:
        """On the host."""
        if self.chosen is not None:
            return map_rows(lambda at: self.table[at[:, 0]], self.chosen[start:stop, None], 8 * self.shape[1])
        block = self.table[start:stop]
        return block if block.flags.c_contiguous else map_rows(np.ascontiguousarray, block, 8 * self.shape[1])

    def blocks(self, ranges: list[tuple[int, int]]) -> Iterator[Array]:
        return uploaded(self.read, ranges, self.place)

    def take(self, indices: Array) -> Array:
        indices = to_host(indices)
        return self.place.put(self.table[indices if self.chosen is None else self.chosen[indices]])

    def subset(self, indices: Array) -> "MappedRows":
        return MappedRows(self.table, self.place, indices if self.chosen is None else self.chosen[indices])

    def stored(self) -> "MappedRows":
        return self if self.chosen is None and self.table.flags.c_contiguous else super().stored()


class TransformedRows(StreamedRows):
    """A row-wise function of other rows, applied again on every pass."""

    def __init__(self, source: StreamedRows, function: Callable[[Array], Array]) -> None:
        self.source, self.function, self.place = source, function, source.place
        first = to_host(self.take(self.place.put(np.zeros(1, np.int64))))
        self.shape, self.dtype = (source.shape[0], first.shape[1]), first.dtype
        self.block_rows = min(source.block_rows, block_rows(self.place, first.shape[1]))

    def blocks(self, ranges: list[tuple[int, int]]) -> Iterator[Array]:
        return map(self.function, self.source.blocks(ranges))

    def take(self, indices: Array) -> Array:
        return self.function(self.source.take(indices))


def placed(features: Any, place: Placement) -> Any:
    """Streamed rows go there block by block, as they are read."""
    return features if isinstance(features, StreamedRows) else place.put(features)


def in_memory(features: Any) -> Any:
    return features.whole() if isinstance(features, StreamedRows) else features


def answers_by_block(answer: Callable[[Array], Array], features: Any, n_scores: int = 1) -> Array:
    """A fitted model's row-wise `answer`, on the host, whether or not the model streams.

    It works out `n_scores` for each row, such as one for each class, which may take more than the row.
    """
    is_streamed = isinstance(features, StreamedRows)
    place = features.place if is_streamed else placement_of(features)
    ranges = spans(features.shape[0], block_rows(place, max(features.shape[1], n_scores)))
    if is_streamed:
        blocks = features.blocks(max(features.ranges, ranges, key=len) if n_scores > 1 else features.ranges)
    elif 8 * features.shape[0] * n_scores > budget(place) // _SCORES_IN_BUDGET:
        blocks = (features[start:stop, :] for start, stop in ranges)
    else:
        return to_host(answer(features))
    return concatenate((to_host(answer(block)) for block in blocks), features.shape[0])


class _Forgetful(dict[int, Memo]):
    def __missing__(self, offset: int) -> Memo:
        return {}
