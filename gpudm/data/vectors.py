"""A column of equal-length lists of numbers, such as embeddings."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute
from scipy import sparse

from gpudm.backend import Array
from gpudm.backend.memory import zeros
from gpudm.core.inputs import as_sparse_rows
from gpudm.data.features import as_matrix
from gpudm.data.io.sparse_files import as_wide_as
from gpudm.data.io.tables import Table
from gpudm.data.layout import Layout
from gpudm.errors import CellError, InputError

_UNIT_TOLERANCE = 0.01  # half precision and three decimals stay within it
_TILE_CELLS = 1 << 20


def holds_number_lists(values: Any) -> bool:
    kind = values.type
    is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    return is_list and bool(pa.types.is_floating(kind.value_type) or pa.types.is_integer(kind.value_type))


def _lengths(values: Any) -> Array:
    return compute.list_value_length(values).fill_null(0).to_numpy()


def vector_width(table: Table, column: str) -> int:
    """The length that the lists are meant to have. If there is none, 0, and the column is left out."""
    lengths = _lengths(table[column])
    counts = np.bincount(lengths, minlength=2)[1:]
    width = int(counts.argmax()) + 1
    # Lists of whole numbers are more often sets of ids, whose lengths agree by chance.
    is_whole = pa.types.is_integer(table[column].type.value_type)
    if counts.max() > (0.9 * len(lengths) if is_whole else 0.5 * counts.sum()):
        return width
    row = int(np.argmax(lengths != width))
    found = f"data row {table.row_numbers[row]} has {lengths[row]} value(s), others {width}"
    table.record(column, f"left out, since its lists differ in length: {found}")
    return 0


def _checked(table: Table, column: str, width: int) -> Any:
    """The Arrow column, once each row is known to hold `width` finite numbers."""
    values = table[column]
    if not holds_number_lists(values):
        raise InputError(f"{table.place(column)} holds {values.type!s:.40}. Give lists of {width} numbers.")
    remedy = "Correct or remove the row, or put the column in data.drop."
    if (is_odd := (lengths := _lengths(values)) != width).any():
        row = int(is_odd.argmax())
        usual = "the training rows" if table.is_new else "the others"
        found = f"has {lengths[row]} value(s), and {usual} {width}" if lengths[row] else "is missing"
        raise InputError(f"{table.place(column, row)}: the vector {found}. {remedy}")
    for start, tile in _tiles(values, width):
        if not np.isfinite(tile).all():
            row, at = np.argwhere(~np.isfinite(tile))[0]
            place = table.place(column, start + row)
            raise InputError(f"{place}: the vector holds {tile[row, at]} at position {at}. {remedy}")
    return values


def _tiles(values: Any, width: int) -> Iterator[tuple[int, Array]]:
    """Each run of rows with its first row's position. They are views of Arrow's own memory."""
    start = 0
    for batch in pa.table({"": values}).to_batches(max(1, _TILE_CELLS // width)):
        yield start, batch[0].flatten().to_numpy(zero_copy_only=False).reshape(len(batch), width)
        start += len(batch)


def with_vectors(table: Table, layout: Layout, read: dict[str, Any]) -> Array:
    """As `as_matrix`, where `read` lacks the vectors. The table gives them up, so that they are held once."""
    if not layout.vectors:
        return as_matrix(table, layout, read)
    if sparse.issparse(table.columns[first := layout.feature_names[0]]):
        return _sparse_vector(table, first, layout.vectors[first])
    others, spans = layout.without_vectors, layout.spans
    lists = {name: _checked(table, name, width) for name, width in layout.vectors.items()}
    plain = as_matrix(table, others, read) if others.feature_names else np.empty((len(table), 0), np.float32)
    is_single = all(one.type.value_type in (pa.float16(), pa.float32()) for one in lists.values()) and (
        plain.dtype == np.float32 or all(name in others.categories for name in others.feature_names)
    )
    width = plain.shape[1] + sum(layout.vectors.values())
    matrix = zeros((len(table), width), np.float32 if is_single else np.float64)
    matrix[:, [spans[name].start for name in others.feature_names]] = plain
    for name, width in layout.vectors.items():
        for start, rows in _tiles(lists[name], width):
            matrix[start : start + len(rows), spans[name]] = rows
        table.columns[name] = pa.chunked_array([pa.nulls(len(table))])
    return matrix


def _sparse_vector(table: Table, column: str, width: int) -> Array:
    matrix, table.columns[column] = table[column], pa.chunked_array([pa.nulls(len(table))])
    if table.hints.get(column) == "libsvm":
        matrix = as_wide_as(matrix, width, table.notes)
    if matrix.shape[1] != width:
        raise InputError(
            f"{table.name} has {matrix.shape[1]:,} columns, and the training data {width:,}. "
            "Make both with the same vocabulary."
        )
    if not table.is_new:
        table.record(column, "kept sparse, and not standardised")
    try:
        return as_sparse_rows(matrix).whole()
    except CellError as error:
        place = table.place(column, error.row)
        raise InputError(
            f"{place}: the vector holds {error.value} at position {error.column}. Correct it."
        ) from None


def are_unit(sample: Array) -> bool:
    """Whether the rows, dense or sparse, have length 1. Rows of zeros, as empty texts give, do not count."""
    with np.errstate(over="ignore"):
        squares = (sample * sample).sum(axis=1)
    return bool(squares.any() and (abs(squares[squares > 0] - 1) < 2 * _UNIT_TOLERANCE).all())
