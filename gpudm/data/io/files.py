"""Open a source, whatever its format, as a `Table`."""

import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from gpudm.backend import Array
from gpudm.backend.memory import spill_if_large
from gpudm.data.io import readers, sparse_files, spreadsheets
from gpudm.data.io.cells import ArrowTable, as_strings
from gpudm.data.io.extent import decoded_bytes, require_room_to_read
from gpudm.data.io.frames import columns_of
from gpudm.data.io.parquet import read_parquet
from gpudm.data.io.spilling import cast
from gpudm.data.io.streams import as_utf8, unknown_format, unpacked, without_compression
from gpudm.data.io.tables import Table, positions
from gpudm.data.io.text import ParsedText, Requested, first_lines, read_text
from gpudm.data.io.tidying import tidy
from gpudm.data.source import Source
from gpudm.errors import InputError

_ARRAY_READERS = {".npy": readers.read_numpy, ".npz": readers.read_numpy, ".mat": readers.read_mat}
_PARQUET = (".parquet", ".parq", ".pq")
_SHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_COLUMNAR = (".feather", ".ftr", ".arrow", ".ipc", ".orc", ".dta")
_JSON = (".jsonl", ".ndjson", ".json")
_UNREAD = (".html", ".htm", ".pdf", ".pkl", ".pickle", ".tar", ".xpt")  # others are known by their bytes
_COPIES_IN_READING = {".npz": 1, ".mat": 1} | dict.fromkeys(
    (*_SHEETS, *_COLUMNAR, *_JSON, ".arff", ".xml"), 3
)
_MOST_COLUMNS = 1_000_000  # each costs a name, a type and a line in the audit
_LIBSVM_LINE = re.compile(r"[-+]?[\d.]+(\s+(\d+|qid):[-+\d.eE]+)*\s*(#.*)?")


def _suffix(path: Path) -> str:
    return ".parquet" if path.is_dir() else Path(without_compression(path.name)).suffix.lower()


def is_text_file(path: Path) -> bool:
    return _suffix(path) not in (*_COPIES_IN_READING, *_PARQUET, *_UNREAD, ".npy")


def streamable_bytes(path: Path) -> int:
    """The size of a file's table, or 0 if its format cannot stream."""
    suffix = _suffix(path)
    return decoded_bytes(path, suffix) if is_text_file(path) or suffix in (".npy", *_PARQUET) else 0


def open_table(source: Source, wanted: Requested, is_new: bool = False) -> Table:
    """If the file `is_new` to a model, the wanted names are all the training file's."""
    if source.frame:
        return of_arrow(source.name, columns_of(source.frame, wanted.names), source, wanted)
    if source.builtin:
        import sklearn.datasets  # slow to import

        bundled = getattr(sklearn.datasets, f"load_{source.builtin}")()
        target = {"target": np.asarray(bundled.target_names)[bundled.target]}
        return of_arrays(source.builtin, source, bundled.data, target, list(map(str, bundled.feature_names)))
    with unpacked(source) as path:
        suffix = _suffix(path)
        if suffix in _UNREAD:
            raise unknown_format(path)
        if suffix in _COPIES_IN_READING:
            require_room_to_read(path, _COPIES_IN_READING[suffix])
        if suffix in _ARRAY_READERS:
            matrix, extras = _ARRAY_READERS[suffix](path)
            if sparse_files.is_one_vector(matrix, wanted.names):
                return _of_sparse(path.name, source, matrix, extras)
            return of_arrays(path.name, source, sparse_files.as_dense(path.name, matrix), extras)
        if suffix in _PARQUET:
            return of_arrow(path.name, read_parquet(path, wanted.dropped), source, wanted)
        if suffix in _COLUMNAR:
            return of_arrow(path.name, readers.read_columnar(path, suffix), source, wanted)
        if suffix == ".xml":
            return of_arrow(path.name, readers.read_xml(path), source, wanted)
        if suffix in _SHEETS:
            return _tidied(path.name, spreadsheets.read_sheet(path, source, wanted), source, wanted)
        with as_utf8(path, source) as text:
            if suffix in _JSON:
                return of_arrow(path.name, readers.read_json(text), source, wanted)
            if suffix == ".arff":
                parsed, nominal = spreadsheets.read_arff(text, source, wanted)
                return _tidied(path.name, parsed, source, wanted, hints=dict.fromkeys(nominal, "nominal"))
            if _is_libsvm(text, source):
                require_room_to_read(text, 3)
                return _of_libsvm(text, source, wanted, is_new)
            return _tidied(path.name, read_text(text, source, wanted), source, wanted)


def read_table(source: Source, wanted: Collection[str] = (), as_text: bool = False) -> ArrowTable:
    """A file's tidied columns, before any is given a role. It must have the `wanted` ones.

    Those, or with `as_text` all, come as trimmed text, in which a null is empty.
    """
    table = open_table(source, Requested(set(wanted), set(wanted), as_text))
    table.require([("data", column) for column in wanted])
    return pa.table(
        {
            name: as_strings(table.place(name), table[name]) if as_text or name in wanted else table[name]
            for name in table.columns
        }
    )


def of_arrow(name: str, arrow: ArrowTable, source: Source, wanted: Requested) -> Table:
    """A table whose columns came with types."""
    index = (arrow.schema.pandas_metadata or {}).get("index_columns", [])
    arrow = arrow.drop_columns([one for one in arrow.column_names if one.startswith("__index_level_")])
    while any(pa.types.is_struct(column.type) for column in arrow.schema):
        arrow = arrow.flatten()
    hints, orders = {}, {}
    for at, column in enumerate(arrow.schema):
        if column.name in index and pa.types.is_integer(column.type):
            hints[column.name] = "id"
        if pa.types.is_dictionary(column.type):
            if column.type.ordered and (order := _common_order(arrow[at])):
                orders[column.name] = order
            hints[column.name] = "ordinal" if column.name in orders else "nominal"
            arrow = arrow.set_column(at, column.name, cast(arrow[at], column.type.value_type))
        elif isinstance(column.type, pa.FixedShapeTensorType):
            arrow = arrow.set_column(at, column.name, cast(arrow[at], column.type.storage_type))
        elif column.type == pa.string_view():
            arrow = arrow.set_column(at, column.name, cast(arrow[at], pa.large_string()))
    is_whole = not (wanted.dropped and pa.null() in arrow.schema.types)
    return _tidied(name, ParsedText(arrow, []), source, wanted, is_whole, hints=hints, orders=orders)


def _common_order(column: Any) -> tuple[str, ...]:
    """The levels of the part that has most, if every other part keeps to their order."""
    parts = {tuple(chunk.dictionary.cast(pa.string()).to_pylist()) for chunk in column.chunks}
    order = max(parts, key=len, default=())
    return order if all(part == tuple(filter(set(part).__contains__, order)) for part in parts) else ()


def _tidied(
    name: str, parsed: ParsedText, source: Source, wanted: Requested, is_whole: bool = True, **stated: Any
) -> Table:
    arrow, row_numbers, notes = tidy(name, parsed.arrow, wanted.names, is_whole)
    blank = pa.chunked_array([pa.nulls(len(arrow))])
    columns = {one: blank if one in wanted.dropped else arrow[one] for one in arrow.column_names}
    stated |= {"delimiter": parsed.delimiter, "decimal": parsed.decimal}
    return Table(
        name, source, columns, list(columns), spill_if_large(row_numbers), parsed.notes + notes, **stated
    )


def of_arrays(
    name: str, source: Source, matrix: Array, extras: dict[str, Array], names: Iterable[str] | None = None
) -> Table:
    if not matrix.size or matrix.shape[1] > _MOST_COLUMNS:
        raise InputError(
            f"{name} has {len(matrix) or 'no'} rows and {matrix.shape[1]:,} columns. It needs rows, and 1 to "
            f"{_MOST_COLUMNS:,} columns."
        )
    names = list(names or positions(matrix.shape[1]))
    columns: dict[str, Any] = dict(zip(names, matrix.T, strict=True))
    for key, array in extras.items():
        if array.size == len(matrix) and array.dtype.kind in "fiubSUM":
            columns[key] = array.ravel()
        elif key in (str(source.target), str(source.id)):
            raise InputError(
                f"'{key}' in {name} holds {array.dtype} of shape {array.shape}. Give a number or a word for "
                f"each of the {len(matrix)} rows."
            )
    return Table(
        name, source, columns, names, spill_if_large(np.arange(1, len(matrix) + 1)), [], matrix=matrix
    )


def _is_libsvm(path: Path, source: Source) -> bool:
    lines = [line.strip() for line in first_lines(path, source)[:50] if line.strip() and line[0] != "#"]
    return source.delimiter is None and ":" in "".join(lines) and all(map(_LIBSVM_LINE.fullmatch, lines))


def _of_libsvm(path: Path, source: Source, wanted: Requested, is_new: bool) -> Table:
    matrix, labels = sparse_files.read_libsvm(path)
    extras = {next((name for name in sparse_files.LIBSVM_LABELS if name in wanted.names), "y"): labels}
    if sparse_files.is_one_vector(matrix, wanted.names):
        return replace(_of_sparse(path.name, source, matrix, extras), hints={sparse_files.VECTOR: "libsvm"})
    trained, notes = [int(name) for name in wanted.names if name.isdecimal() and is_new], list[str]()
    matrix = sparse_files.as_dense(
        path.name, sparse_files.as_wide_as(matrix, max(trained) + 1, notes) if trained else matrix
    )
    first = 0 if (0 in trained if trained else matrix[:, 0].any()) else 1
    names = map(str, range(first, matrix.shape[1]))
    return replace(of_arrays(path.name, source, matrix[:, first:], extras, names), notes=notes)


def _of_sparse(name: str, source: Source, matrix: Array, extras: dict[str, Array]) -> Table:
    table = of_arrays(name, source, np.empty((matrix.shape[0], 1)), extras, [sparse_files.VECTOR])
    table.columns[sparse_files.VECTOR], table.matrix = sparse.csr_array(matrix), None
    return table
