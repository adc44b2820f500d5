"""A table's columns as one matrix of numbers, by the decisions in a `Layout`."""

from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute

from gpudm.backend import Array
from gpudm.backend.memory import is_spilling, spill_if_large, zeros
from gpudm.backend.threads import parallel_map, spans
from gpudm.core.columns import UNSEEN
from gpudm.data.infer.categories import category_codes
from gpudm.data.infer.dates import read_days
from gpudm.data.infer.numbers import read_numbers
from gpudm.data.io.cells import is_numeric
from gpudm.data.io.spilling import by_chunk, cast, mapped_columns
from gpudm.data.io.tables import Table
from gpudm.data.layout import Layout

_TILE_CELLS = 1 << 17  # a tile is turned from columns into rows within the cache


def is_untouched(table: Table, layout: Layout, column: str) -> bool:
    """Whether an array file's column is used as it lies."""
    is_converted = column in layout.categories or layout.is_temporal(column) or table.source.missing
    return table.matrix is not None and not is_converted


def read_feature(table: Table, column: str, layout: Layout) -> Any:
    """An Arrow column of numbers. The training file's spelling is kept in the `layout`."""
    values = table[column]
    if column in layout.categories:
        return _as_column(_codes(table, column, layout))
    spelling = ({"unit": "", "clock": "h:m"} if table.is_new else {}) | layout.spellings.get(column, {})
    if layout.is_temporal(column):
        values = _as_column(read_days(table, column, spelling))
    elif not is_numeric(values):
        values = _as_column(read_numbers(table, column, spelling))
    elif not (pa.types.is_float32(values.type) or pa.types.is_integer(values.type)):
        values = cast(values, pa.float64(), safe=False)
    if table.decimal == "," and pa.types.is_floating(table[column].type):
        spelling["decimal"] = ","
        table.record(column, "read with decimal commas")
    if not table.is_new and any(spelling.values()):
        layout.spellings[column] = spelling
    if table.missing_numbers and not layout.is_temporal(column):
        values = without_marks(table, column, values)
    return values


def _as_column(vector: Array) -> Any:
    return pa.chunked_array([pa.array(spill_if_large(vector))])


def without_marks(table: Table, column: str, values: Any) -> Any:
    """A mark counts also as float32 rounds it, which is how many files hold it."""
    with np.errstate(over="ignore"):
        marks = pa.array(np.r_[table.missing_numbers, np.array(table.missing_numbers, np.float32)])

    def unmarked(part: Any) -> Any:
        return compute.if_else(compute.is_in(part.cast(pa.float64(), safe=False), marks), None, part)

    found = by_chunk(values, unmarked)
    if found.null_count > values.null_count:
        table.record(column, "the numbers under data.missing are missing")
    return found


def _codes(table: Table, column: str, layout: Layout) -> Array:
    cells, levels = table.cells(column), layout.categories[column]
    codes = category_codes(table, column, levels)
    if (others := codes == UNSEEN).any():
        why = "unseen in training or too rare there"
        why = f"outside the {len(levels)} commonest (one_hot.max_categories)" if not table.is_new else why
        is_ranked = layout.kinds.get(column) == "ordinal"
        codes[others] = np.nan if is_ranked else UNSEEN
        table.record(
            column,
            f"{cells.counts[others].sum()} row(s) hold a category {why}, such as {cells.examples(others)}; "
            f"all count as {'missing' if is_ranked else 'other'}",
        )
    return codes.astype(np.float32)[cells.index]


def as_matrix(table: Table, layout: Layout, read: dict[str, Any]) -> Array:
    """Row-major: float32 if every column of numbers is, else float64. `read` lacks the untouched columns."""
    names = layout.feature_names
    if table.matrix is not None and not read:
        position = {column: at for at, column in enumerate(table.names)}
        return mapped_columns(table.matrix, [position[name] for name in names])
    columns = [read[column] if column in read else table[column] for column in names]
    amounts = [values for name, values in zip(names, columns, strict=True) if name not in layout.categories]
    is_single = amounts and all(pa.types.is_float32(values.type) for values in amounts)
    dtype = np.dtype(np.float32 if is_single else np.float64)
    matrix, arrow = zeros((len(table), len(names)), dtype), pa.Table.from_arrays(columns, names)
    tile = max(1024, _TILE_CELLS // len(names))

    def fill(span: tuple[int, int]) -> None:
        start = span[0]
        for batch in arrow.slice(start, span[1] - start).to_batches(tile):
            vectors = [values.to_numpy(zero_copy_only=False) for values in batch.columns]
            matrix[start : start + len(batch)] = np.array(vectors, dtype).T
            start += len(batch)

    parallel_map(fill, spans(len(table), 8 * tile))
    return matrix


def hold_once(table: Table, layout: Layout, read: dict[str, Any], matrix: Array) -> None:
    """The table's columns that the matrix holds exactly become views of it, and `read` gives them up."""
    if is_spilling() or table.matrix is not None:
        return
    kind = pa.from_numpy_dtype(matrix.dtype)
    views = {
        name: matrix[:, span.start]
        for name, span in layout.spans.items()
        if name in read and read[name].type == kind and _is_same(read[name], table[name])
    }
    read.clear()
    table.columns |= views
    # The others' small chunks lie among the freed ones, and would keep those pages from the system.
    for name, values in table.columns.items() if views and not table.source.frame else ():
        if isinstance(values, pa.ChunkedArray):
            table.columns[name] = pa.table([values], [""]).combine_chunks()[0]


def _is_same(values: Any, original: Any) -> bool:
    """In a view NaN stands for an empty cell, so it cannot also stand for itself."""
    return bool(values.equals(original)) and not compute.any(compute.is_nan(values)).as_py()
