"""A Parquet file, or a folder of them, whole or a few rows at a time."""

import itertools
import sys
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from gpudm.backend import HOST
from gpudm.backend.memory import block_rows, is_spilling
from gpudm.backend.progress import Progress
from gpudm.data.io.cells import ArrowTable, name_key
from gpudm.data.io.spilling import spilled_table
from gpudm.data.io.streams import reading

_READ_BUFFER = 1 << 16  # for each column; without it, Arrow reads a row group's whole column at once
_SAMPLE_ROWS, _SAMPLE_FILES = 256, 8


def read_parquet(path: Path, dropped: Collection[str], rows: range = range(sys.maxsize)) -> ArrowTable:
    """The `dropped` columns are not read, and come as nulls. `rows` limits a streamed table."""
    with reading(path, "Give a whole Parquet file, or a folder that holds only such files.", is_text=False):
        files, keys = parquet_files(path), set(map(name_key, dropped))
        names = files.schema.names
        kept = pa.schema(
            [one for one in files.schema if name_key(one.name) not in keys], files.schema.metadata
        )
        files = files.replace_schema(kept)
        table = _spilled(files, rows.start, rows.stop) if is_spilling() else files.to_table()
        table.validate(full=not is_spilling())  # Arrow trusts the file's text to be UTF-8
        dict(table.schema.pandas_metadata or {})  # damage there shows only once it is asked for
        for at, name in enumerate(names):
            if name_key(name) in keys:
                table = table.add_column(at, name, pa.nulls(len(table)))
        return table


def parquet_files(path: Path) -> Any:
    """With the columns of all a folder's files. Arrow alone takes the first one's names and types."""
    from pyarrow import dataset

    if not path.is_dir():
        return dataset.dataset(path, format="parquet")
    files = dataset.dataset(path := path.resolve(), format="parquet")
    held = pa.unify_schemas(
        [one.physical_schema for one in files.get_fragments()] or [files.schema], promote_options="permissive"
    )
    # A folder's name is text, to be typed as a text file's cells are.
    folders = (
        part for file in files.files for part in Path(file).parent.parts[len(path.parts) :] if "=" in part
    )
    keys = dict.fromkeys(unquote(part.partition("=")[0]) for part in folders)
    given = pa.schema([(key, pa.string()) for key in keys if key not in held.names])
    partitioning = dataset.partitioning(given, flavor="hive")
    return dataset.dataset(path, pa.unify_schemas([held, given]), format="parquet", partitioning=partitioning)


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
            for batch in itertools.islice(
                file.iter_batches(_SAMPLE_ROWS, columns=files.schema.names), int(number < _SAMPLE_FILES)
            ):
                plain = (
                    one.dictionary_decode() if pa.types.is_dictionary(one.type) else one for one in batch
                )
                sizes.append(sum(one.nbytes for one in plain) // max(1, len(batch)))
    return int(max(sizes))


def _spilled(files: Any, start: int, stop: int) -> Any:
    """Decoded once, a few rows at a time. Row groups that lie outside `start:stop` are not read."""
    from pyarrow import dataset, parquet

    schema, size = files.schema, block_rows(HOST, max(len(files.schema), row_bytes(files) // 8))

    def batches() -> Iterator[Any]:
        offset = 0
        for fragment in files.get_fragments():
            keys = dataset.get_partition_keys(fragment.partition_expression)
            with parquet.ParquetFile(fragment.path, buffer_size=_READ_BUFFER, pre_buffer=False) as file:
                lengths = (file.metadata.row_group(at).num_rows for at in range(file.num_row_groups))
                edges = list(itertools.accumulate(lengths, initial=offset))
                for batch in _batches_within(
                    file, [edge - start for edge in edges], stop - start, size, schema.names
                ):
                    own = dict(zip(batch.schema.names, batch.columns, strict=True))
                    yield pa.record_batch(
                        [
                            own[name] if name in own else _repeated(keys.get(name), kind, len(batch))
                            for name, kind in zip(schema.names, schema.types, strict=True)
                        ],
                        schema=schema,
                    )
                    progress.advance(len(batch))
            if (offset := edges[-1]) >= stop:
                break

    with Progress(min(stop, files.count_rows()) - start) as progress:
        return spilled_table(schema, batches())


def _batches_within(file: Any, edges: list[int], count: int, size: int, names: list[str]) -> Iterator[Any]:
    """The rows from 0 to `count`, where the file's row groups lie between the `edges`."""
    groups = [at for at, (low, high) in enumerate(itertools.pairwise(edges)) if high > 0 and low < count]
    if groups:
        offset = edges[groups[0]]
        for batch in file.iter_batches(size, groups, names):
            if len(part := batch[max(0, -offset) : min(len(batch), count - offset)]):
                yield part
            if (offset := offset + len(batch)) >= count:
                break


def _repeated(value: Any, kind: Any, count: int) -> Any:
    """For a column that a folder's name gives, or that a file lacks."""
    if pa.types.is_dictionary(kind):
        return _repeated(value, kind.value_type, count).dictionary_encode().cast(kind)
    return pa.repeat(pa.scalar(value, kind), count)
