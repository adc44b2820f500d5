"""libsvm and SciPy's npz. A wide table of mostly zeros stays sparse, as one vector."""

import io
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from gpudm.backend import HOST, Array
from gpudm.backend.memory import require, zeros
from gpudm.core.sparse_tables import MOST_SPARSE_COLUMNS, is_wide_and_sparse
from gpudm.data.io.streams import reading

VECTOR = "X"
LIBSVM_LABELS = ("y", "label", "target")
_NPZ_PARTS = {"data", "indices", "indptr", "row", "col", "coords", "offsets", "format", "shape", "_is_array"}


def with_sparse_table(path: Path, arrays: dict[str, Array]) -> dict[str, Array]:
    """An npz file's arrays, where those of `scipy.sparse.save_npz` become one."""
    if VECTOR in arrays or not {"data", "format", "shape"} <= arrays.keys():
        return arrays
    table = sparse.load_npz(path)
    if hasattr(table, "check_format"):  # nothing else checks the indices
        table.check_format()
    return {VECTOR: table} | {name: array for name, array in arrays.items() if name not in _NPZ_PARTS}


def read_libsvm(path: Path) -> tuple[Array, Array]:
    """Features and labels. Index i is column i, even in a file that counts from 1: a guess could differ."""
    from sklearn.datasets import load_svmlight_file

    remedy = "Write each line as `label index:value ...`, with ascending indices."
    with reading(path, remedy, OverflowError), pa.input_stream(path) as stream:
        table, labels = load_svmlight_file(io.BytesIO(stream.read()), zero_based=True)
    if np.array_equal(table.data, table.data.astype(np.float32)):
        table = table.astype(np.float32)
    return table, labels.astype(np.int64) if np.array_equal(labels, np.round(labels)) else labels


def as_wide_as(table: Array, width: int, notes: list[str]) -> Array:
    """A libsvm file does not state its width, so a later one takes the training file's."""
    if beyond := table[:, width:].nnz:
        notes.append(f"{beyond} value(s) at indices that the training data lacks were left out.")
    table.resize(table.shape[0], width)
    return table


def is_one_vector(table: Any, named: Collection[str]) -> bool:
    """Not if the config or a saved model names any of its columns by number."""
    is_suited = is_wide_and_sparse(table) and table.shape[1] <= MOST_SPARSE_COLUMNS
    return VECTOR in named or (is_suited and not any(map(str.isdecimal, named)))


def as_dense(name: str, table: Any) -> Array:
    if not sparse.issparse(table):
        return table
    rows, width = table.shape
    what = f"{name} as a dense table of {rows:,} rows and {width:,} columns"
    remedy = f"It stays sparse with up to {MOST_SPARSE_COLUMNS:,} columns, if `data` names none by number."
    n_bytes = table.dtype.itemsize * rows * width
    require(HOST, n_bytes, what, remedy, held=n_bytes)  # it lies in a file if room is short
    return table.toarray(out=zeros(table.shape, table.dtype))
