"""Rows that do not fit the memory budget: they lie in a mapped file, and pass through block by block."""

import itertools
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from gpudm.backend import HOST, Array, Placement, to_host
from gpudm.backend.memory import block_rows, is_worth_spilling, map_rows, require
from gpudm.backend.spill import spilled
from gpudm.backend.threads import spans
from gpudm.backend.upload import uploaded
from gpudm.core.rows import Memos, Rows, frame_of, join, sample_positions
from gpudm.kernels.dispatch import Memo
from gpudm.kernels.frame import Frame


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

    def collect(self, per_row: Callable[[int, Array], Array]) -> Array:
        parts = itertools.starmap(per_row, self)
        first = next(parts)
        if self.place == HOST and is_worth_spilling(first[:1].nbytes * self.shape[0]):
            return spilled(itertools.chain([first], parts))
        return join([first, *parts])

    def whole(self) -> Array:
        remedy = "Choose a method that streams, use fewer rows, or raise memory_limit."
        require(self.place, self.nbytes, "The whole table, which this needs at once,", remedy)
        return self.place.put(np.concatenate([to_host(block) for _, block in self]))

    def stored(self) -> "MappedRows":
        """The same rows, worked out once and read from a temporary file from then on."""
        frames = []

        def written() -> Iterator[Array]:
            for _, block in self:
                frames.append(frame_of(block))
                yield to_host(block)

        rows = MappedRows(spilled(written()), self.place, origin=self)
        rows.frame = rows._frame_over(frames)
        return rows

    @cached_property
    def frame(self) -> Frame:
        return self._frame_over(self.map(lambda _, block: frame_of(block)))

    def _frame_over(self, frames: list[Frame]) -> Frame:
        """The frame that the table has in memory."""
        ends, sample = reduce(Frame.covering, frames), self.take(self.place.put(sample_positions(self)))
        return replace(Frame.of(sample), low=ends.low, high=ends.high)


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
        self.block_rows = block_rows(place, table.shape[1])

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


class _Forgetful(dict[int, Memo]):
    def __missing__(self, offset: int) -> Memo:
        return {}
