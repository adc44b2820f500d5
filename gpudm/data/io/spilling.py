"""Reading a file that is too large for memory. Under `spilling`, whole columns lie in temporary files.

The readers then see the same table as in memory, and so take the same decisions about it.
"""

import itertools
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gpudm.backend import HOST, Array
from gpudm.backend.memory import block_rows, is_spilling, map_on, map_rows, spill_if_large, tile_rows
from gpudm.backend.spill import mapped, spill_file, spilled
from gpudm.backend.threads import parallel_map, spans
from gpudm.core.inputs import as_table
from gpudm.data.io.cells import Cells
from gpudm.errors import InputError

_READ_BUFFER = 1 << 16  # for each column; without it, Arrow reads a row group's whole column at once
_COPY_BYTES = 1 << 20
_SAMPLE_ROWS, _SAMPLE_FILES = 256, 8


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


def parquet_files(path: Path) -> Any:
    """With the columns of all a folder's files. Arrow alone takes the first one's names and types."""
    from pyarrow import dataset

    if not path.is_dir():
        return dataset.dataset(path, format="parquet")
    partitioning = dataset.HivePartitioning.discover(infer_dictionary=True)
    files = dataset.dataset(path, format="parquet", partitioning=partitioning)
    schemas = [files.schema, *(one.physical_schema for one in files.get_fragments())]
    schema = pa.unify_schemas(schemas, promote_options="permissive")
    return dataset.dataset(path, schema, format="parquet", partitioning=files.partitioning)


def row_bytes(files: Any) -> int:
    """Of a Parquet row once decoded: by its types, its first rows or its encoded size, whichever is most."""
    from pyarrow import parquet

    sizes = [sum(4 if one == pa.float32() else 8 for one in files.schema.types)]
    if all(map(pa.types.is_primitive, files.schema.types)):
        return sizes[0]
    for number, fragment in enumerate(files.get_fragments()):
        with parquet.ParquetFile(fragment.path, buffer_size=_READ_BUFFER, pre_buffer=False) as file:
            groups = [file.metadata.row_group(at) for at in range(file.num_row_groups)]
            if count := sum(group.num_rows for group in groups):
                sizes.append(sum(group.total_byte_size for group in groups) // count)
            for batch in itertools.islice(file.iter_batches(_SAMPLE_ROWS), int(number < _SAMPLE_FILES)):
                plain = (
                    one.dictionary_decode() if pa.types.is_dictionary(one.type) else one for one in batch
                )
                sizes.append(sum(one.nbytes for one in plain) // max(1, len(batch)))
    return int(max(sizes))


def spilled_parquet(path: Path, start: int = 0, stop: int = sys.maxsize) -> Any:
    """Decoded once, a few rows at a time. Row groups that lie outside `start:stop` are not read."""
    from pyarrow import dataset, parquet

    files = parquet_files(path)
    schema, size = files.schema, block_rows(HOST, max(len(files.schema), row_bytes(files) // 8))

    def batches() -> Iterator[Any]:
        offset = 0
        for fragment in files.get_fragments():
            keys = dataset.get_partition_keys(fragment.partition_expression)
            with parquet.ParquetFile(fragment.path, buffer_size=_READ_BUFFER, pre_buffer=False) as file:
                lengths = (file.metadata.row_group(at).num_rows for at in range(file.num_row_groups))
                edges = list(itertools.accumulate(lengths, initial=offset))
                for batch in _batches_within(file, [edge - start for edge in edges], stop - start, size):
                    own = dict(zip(batch.schema.names, batch.columns, strict=True))
                    yield pa.record_batch(
                        [
                            own[name] if name in own else _repeated(keys.get(name), kind, len(batch))
                            for name, kind in zip(schema.names, schema.types, strict=True)
                        ],
                        schema=schema,
                    )
            if (offset := edges[-1]) >= stop:
                break

    return spilled_table(schema, batches())


def _batches_within(file: Any, edges: list[int], count: int, size: int) -> Iterator[Any]:
    """The rows from 0 to `count`, where the file's row groups lie between the `edges`."""
    groups = [at for at, (low, high) in enumerate(itertools.pairwise(edges)) if high > 0 and low < count]
    if groups:
        offset = edges[groups[0]]
        for batch in file.iter_batches(size, groups):
            if len(part := batch[max(0, -offset) : min(len(batch), count - offset)]):
                yield part
            if (offset := offset + len(batch)) >= count:
                break


def _repeated(value: Any, kind: Any, count: int) -> Any:
    """For a column that a folder's name gives, or that a file lacks."""
    if pa.types.is_dictionary(kind):
        return _repeated(value, kind.value_type, count).dictionary_encode().cast(kind)
    return pa.repeat(pa.scalar(value, kind), count)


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
    """Of an array, or an Arrow column or table. The positions ascend."""
    if not (is_spilling() and len(kept)):
        return values[kept] if isinstance(values, np.ndarray) else values.take(kept)
    parts = (kept[slice(*span)] for span in spans(len(kept), _block_rows(values)))
    if isinstance(values, np.ndarray):
        return spilled(values[part] for part in parts)
    table = values if isinstance(values, pa.Table) else pa.table([values], [""])
    table = spilled_table(
        table.schema, (table[part[0] : part[-1] + 1].take(part - part[0]) for part in parts)
    )
    return table if isinstance(values, pa.Table) else table[0]


def kept_aside(cells: Cells) -> Cells:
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


def gap_counts(table: Array) -> Array:
    def of_tile(tile: slice) -> Array:
        gaps = np.isnan(table[tile])
        return gaps.sum(axis=0) if gaps.any() else 0

    return sum(map_on(HOST, of_tile, _tiles(table)), np.zeros(table.shape[1], np.int64))


def are_equal(table: Array, other: Array) -> bool:
    return table.shape == other.shape and all(
        np.array_equal(table[tile], other[tile], equal_nan=True) for tile in _tiles(table)
    )
