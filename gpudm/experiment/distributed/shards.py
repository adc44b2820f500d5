"""How a worker gets its partition of a streamed table without reading the rest.

The leader says which rows of the file they are, what they hash to, and what its fitted steps do to a block.
"""

import pickle
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from gpudm.backend import Array
from gpudm.core.streaming import MappedRows, StreamedRows, TransformedRows
from gpudm.data.layout import Layout
from gpudm.data.parts import read_part
from gpudm.errors import InputError
from gpudm.experiment.config.resolve import Config
from gpudm.experiment.config.yaml_text import KeyPath
from gpudm.experiment.plan.tables import LoadedTable, piece_digests, piece_rows, streaming_within
from gpudm.kernels.column_bounds import ColumnBounds


class ShardRows(StreamedRows):
    """Stands for the whole table in a pass over one partition, whose rows are all that it holds."""

    def __init__(self, own: MappedRows, shard: "Shard") -> None:
        self._own, self._start = own, shard.start
        self.shape, self.bounds = shard.shape, shard.bounds
        self.place, self.dtype, self.block_rows = own.place, own.dtype, own.block_rows

    def blocks(self, ranges: list[tuple[int, int]]) -> Iterator[Array]:
        own = [(start - self._start, stop - self._start) for start, stop in ranges]
        assert all(start >= 0 and stop <= self._own.shape[0] for start, stop in own), (
            "another partition's rows"
        )
        return self._own.blocks(own)

    def take(self, indices: Array) -> Array:
        raise AssertionError("A pass reads only its own blocks.")


@dataclass(frozen=True, eq=False)
class Shard:
    source: KeyPath
    layout: Layout
    span: range  # of the file's rows; wider than the partition, since only whole pieces have hashes
    kept: Array | None  # those that the table has, unless it has all
    pieces: list[bytes]
    chosen: slice | Array  # the partition, among those
    steps: bytes
    start: int  # of the partition, in the prepared table
    shape: tuple[int, int]  # of that table
    bounds: ColumnBounds

    def read(self, config: Config) -> ShardRows | None:
        """None unless the rows are the leader's, bit for bit."""
        try:
            with streaming_within(config.host_budget):
                table = read_part(config.sources[self.source], self.layout, self.span, self.kept)
        except InputError:
            return None
        if piece_digests(table) != self.pieces:
            return None
        rows: StreamedRows = (
            MappedRows(table[self.chosen], config.place)
            if isinstance(self.chosen, slice)
            else MappedRows(table, config.place, self.chosen)
        )
        for step in pickle.loads(self.steps):
            rows = rows.transformed(step)
        return ShardRows(rows.stored(), self)


class Lineage(NamedTuple):
    """How the leader's prepared rows came from its file."""

    prepared: StreamedRows
    table: LoadedTable
    chosen: Array | None  # a fold's rows
    steps: bytes

    @classmethod
    def of(cls, prepared: Any, table: LoadedTable) -> "Lineage | None":
        """None where the table, or a step's result, is held in memory."""
        rows, steps = prepared, list[Callable[[Array], Array]]()
        while True:
            if isinstance(rows, TransformedRows):
                steps.insert(0, rows.function)
                rows = rows.source
            elif isinstance(rows, MappedRows) and rows.origin:
                rows = rows.origin
            elif isinstance(rows, MappedRows) and rows.table is table.dataset.features:
                return cls(prepared, table, rows.chosen, cloudpickle.dumps(steps))
            else:
                return None

    def shard(self, start: int, stop: int) -> Shard:
        dataset, chosen = self.table.dataset, None if self.chosen is None else self.chosen[start:stop]
        low, high = (start, stop) if chosen is None else (int(chosen.min()), int(chosen.max()) + 1)
        size = piece_rows(dataset.features)
        pieces = slice(low // size, -(-high // size))
        offset = pieces.start * size
        numbers = dataset.row_numbers[offset : pieces.stop * size]
        span, kept = range(int(numbers[0]) - 1, int(numbers[-1])), None
        if len(span) > len(numbers):
            kept = np.zeros(len(span), bool)
            kept[numbers - numbers[0]] = True
        within = (
            slice(low - offset, high - offset)
            if chosen is None
            else (chosen - offset).astype(np.min_scalar_type(len(numbers)))
        )
        where = self.table.path, dataset.layout, span, kept, self.table.pieces[pieces], within
        return Shard(*where, self.steps, start, self.prepared.shape, self.prepared.bounds)
