"""Reading a file that is too large for memory. Under `spilling`, whole columns lie in temporary files.

The readers then see the same table as in memory, and so take the same decisions about it.
"""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from gpudm.backend import HOST, Array
from gpudm.backend.memory import (
    block_rows,
    is_spilling,
    is_worth_spilling,
    map_on,
    map_rows,
    spill_if_large,
    tile_rows,
)
from gpudm.backend.spill import mapped, spill_file, spilled
from gpudm.backend.threads import parallel_map, spans
from gpudm.core.inputs import as_table
from gpudm.data.io.cells import Cells
from gpudm.errors import InputError

_COPY_BYTES = 1 << 20


def spilled_npy(path: Path, header: np.memmap, rows: slice) -> Array:
    """A copy of these rows. The system ends a process that reads a mapped file which was cut short."""
    before, is_by_row = path.stat(), header.ndim > 0 and header.flags.c_contiguous
    start, stop, _ = rows.indices(len(header)) if is_by_row else (0, 1, 1)
    size = header[:1].nbytes if is_by_row else header.nbytes
    if not (n_bytes := (stop - start) * size):
        return np.zeros((0, *header.shape[1:]) if is_by_row else header.shape, header.dtype)
    with path.open("rb") as source, spill_file() as file:
        source.seek(header.offset + start * size)
        for low, high in spans(n_bytes, _COPY_BYTES):
            file.write(source.read(high - low))
        if file.tell() < n_bytes or os.fstat(source.fileno()).st_mtime_ns != before.st_mtime_ns:
            raise InputError(f"{path.name} was written to while it was being read. Run again.")
        cells = np.frombuffer(mapped(file), header.dtype)
    if is_by_row:
        return cells.reshape(-1, *header.shape[1:])
    return cells.reshape(header.shape, order="F")[rows if header.ndim else ...]


def spilled_table(schema: Any, parts: Iterable[Any]) -> Any:
    with spill_file() as file:
        with pa.ipc.new_stream(file, schema) as writer:
            for part in parts:
                writer.write(part)
        pa.default_memory_pool().release_unused()
        return pa.ipc.open_stream(pa.py_buffer(mapped(file))).read_all()


def _block_rows(values: Any) -> int:
    return block_rows(HOST, values.nbytes // (8 * max(1, len(values))))


def by_chunk(column: Any, function: Callable[[Any], Any]) -> Any:
    """A cell-wise function of an Arrow column."""
    if not is_spilling():
        return pa.chunked_array(parallel_map(function, column.chunks or [column.combine_chunks()]))
    parts = (column[slice(*span)] for span in spans(len(column), _block_rows(column)))
    schema = pa.schema([("", function(column[:1]).type)])
    return spilled_table(schema, (pa.table([function(part)], schema=schema) for part in parts))[0]


def cast(column: Any, kind: Any, safe: bool = True) -> Any:
    if is_spilling() and column.type != kind:
        return by_chunk(column, lambda part: part.cast(kind, safe=safe))
    return column.cast(kind, safe=safe)


def taken(values: Any, kept: Array) -> Any:
    """The rows at these positions, of an array or an Arrow column or table."""
    if sparse.issparse(values):
        return values[kept]
    if not (len(kept) and is_worth_spilling(2 * values.nbytes)):  # Arrow first joins the chunks
        return values[kept] if isinstance(values, np.ndarray) else values.take(kept)
    parts = (kept[slice(*span)] for span in spans(len(kept), _block_rows(values)))
    if isinstance(values, np.ndarray):
        return spilled(values[part] for part in parts)
    table = values if isinstance(values, pa.Table) else pa.table([values], [""])
    batches = table.to_batches()
    edges = np.cumsum([0, *map(len, batches)])

    def rows_at(positions: Array) -> Any:
        order = np.argsort(positions)
        pieces = np.split(positions[order], np.searchsorted(positions[order], edges[1:-1]))
        found = [batches[at].take(piece - edges[at]) for at, piece in enumerate(pieces) if len(piece)]
        return pa.Table.from_batches(found).take(np.argsort(order))

    table = spilled_table(table.schema, map(rows_at, parts))
    return table if isinstance(values, pa.Table) else table[0]


def spilled_cells(cells: Cells) -> Cells:
    return cells._replace(index=spill_if_large(cells.index))


def mapped_columns(matrix: Array, positions: list[int]) -> Array:
    """A view, if these columns lie side by side as floats; else a copy."""
    first, last = positions[0], positions[-1]
    is_in_place = positions == list(range(first, last + 1)) and matrix.flags.c_contiguous
    if (
        is_in_place
        and (is_spilling() or len(positions) == matrix.shape[1])
        and matrix.dtype in (np.float32, np.float64)
    ):
        return matrix[:, first : last + 1]
    return map_rows(lambda tile: as_table(tile.take(positions, axis=1)), matrix, 8 * matrix.shape[1])


def _tiles(table: Array) -> list[slice]:
    return [slice(*span) for span in spans(len(table), tile_rows(HOST, 8 * table.shape[1]))]


def missing_counts(table: Array) -> Array:
    def of_tile(tile: slice) -> Array:
        is_missing = np.isnan(table[tile])
        return is_missing.sum(axis=0) if is_missing.any() else 0

    return sum(map_on(HOST, of_tile, _tiles(table)), np.zeros(table.shape[1], np.int64))


def are_equal(table: Array, other: Array) -> bool:
    if sparse.issparse(table):
        return bool(table.shape == other.shape and not (table != other).nnz)
    return table.shape == other.shape and all(
        np.array_equal(table[tile], other[tile], equal_nan=True) for tile in _tiles(table)
    )
