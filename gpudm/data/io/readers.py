"""Formats whose values have types. Parsing is a library's job; each failure becomes one clear message."""

import csv
import io
import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from scipy import sparse

from gpudm.backend import HOST, Array
from gpudm.backend.memory import is_spilling, require, zeros
from gpudm.data.io.spilling import parquet_files, spilled_npy, spilled_parquet
from gpudm.errors import InputError

ArrowTable: TypeAlias = Any
Arrays: TypeAlias = tuple[Array, dict[str, Array]]  # the features, and other arrays by name

LIBSVM_LABELS = ("y", "label", "target")
_DAMAGE = (OSError, ValueError, EOFError, csv.Error, zipfile.BadZipFile, zlib.error, pa.ArrowException)


@contextmanager
def reading(path: Path, remedy: str, *other_errors: type[Exception], is_text: bool = True) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except (*_DAMAGE, LookupError, *other_errors) as error:
        is_undecoded = isinstance(error, UnicodeError) or any(
            words in str(error) for words in ("invalid UTF8", "unknown encoding", "not a text encoding")
        )
        if is_undecoded and is_text:
            raise InputError(
                f"{path.name} cannot be decoded ({error}). Set data.encoding, for example to cp1252, gbk or "
                "utf-16."
            ) from None
        raise InputError(f"{path.name} cannot be read ({str(error).strip()[:300]}). {remedy}") from None


def read_numpy(path: Path, rows: slice = slice(None)) -> Arrays:
    """`rows` limits a streamed npy."""
    with reading(path, "Save it with numpy.save or numpy.savez, as plain numbers.", Exception, is_text=False):
        loaded = np.load(path, mmap_mode="r" if is_spilling() else None, allow_pickle=False)
        if isinstance(loaded, np.memmap):
            loaded = spilled_npy(path, loaded, rows)
        if isinstance(loaded, np.ndarray):
            return _split_arrays(path, {"X": np.asarray(loaded)})
        with loaded as archive:
            return _split_arrays(path, dict(_without_pickles(archive)))


def _without_pickles(archive: Any) -> Iterator[tuple[str, Array]]:
    for name in archive:
        try:
            yield name, np.asarray(archive[name])
        except ValueError as error:
            if name == "X" or "pickle" not in str(error):
                raise


def read_mat(path: Path) -> Arrays:
    from scipy.io import matlab

    remedy = "Save it from MATLAB with the option -v7."
    with reading(path, remedy, Exception, is_text=False):
        arrays = matlab.loadmat(path)
    return _split_arrays(path, {name: array for name, array in arrays.items() if not name.startswith("__")})


def _split_arrays(path: Path, arrays: dict[str, Array]) -> Arrays:
    if "X" not in arrays:
        raise InputError(f"{path.name} holds the arrays {list(arrays)}. Name the features X.")
    table = _dense(path, arrays.pop("X"))
    if table.ndim not in (1, 2) or table.dtype.kind not in "fiub":
        raise InputError(
            f"{path.name} holds {table.dtype} of shape {table.shape}. Save numbers as (rows, columns)."
        )
    extras = {name: array for name, array in arrays.items() if isinstance(array, np.ndarray)}
    return table[:, None] if table.ndim == 1 else table, extras


def _dense(path: Path, table: Any) -> Array:
    if not sparse.issparse(table):
        return table
    rows, width = table.shape
    what = f"{path.name} as a dense table of {rows:,} rows and {width:,} columns"
    remedy = "Use fewer columns, or hand the sparse matrix to a linear model in Python."
    n_bytes = table.dtype.itemsize * rows * width
    require(HOST, n_bytes, what, remedy, held=n_bytes)  # it lies in a file if room is short
    return table.toarray(out=zeros(table.shape, table.dtype))


def read_libsvm(path: Path, width: int | None) -> tuple[Array, Array, list[str]]:
    """Features, labels and notes. A file does not state its width, so a later one takes the first's.

    Index i is column i, even in a file that counts from 1: a guess could differ between two files.
    """
    from sklearn.datasets import load_svmlight_file

    remedy = "Write each line as `label index:value ...`, with ascending indices."
    with reading(path, remedy, OverflowError), pa.input_stream(path) as stream:
        table, labels = load_svmlight_file(io.BytesIO(stream.read()), zero_based=True)
    notes = []
    if width is not None:
        if beyond := table[:, width:].nnz:
            notes.append(f"{beyond} value(s) at indices that the training data lacks were left out.")
        table.resize(table.shape[0], width)
    if np.array_equal(table.data, table.data.astype(np.float32)):
        table = table.astype(np.float32)
    is_whole = np.array_equal(labels, np.round(labels))
    return _dense(path, table), labels.astype(np.int64) if is_whole else labels, notes


def read_parquet(path: Path) -> ArrowTable:
    """A file, or a folder of them."""
    with reading(path, "Give a whole Parquet file, or a folder that holds only such files.", is_text=False):
        table = spilled_parquet(path) if is_spilling() else parquet_files(path).to_table()
        table.validate(full=not is_spilling())  # Arrow trusts the file's text to be UTF-8
        dict(table.schema.pandas_metadata or {})  # damage there shows only once it is asked for
        # pandas stores an unnamed row index as a column.
        return table.drop_columns([name for name in table.column_names if name.startswith("__index_level_")])


def read_json_lines(path: Path, encoding: str) -> ArrowTable:
    from pyarrow import json as arrow_json

    with (
        reading(path, "Write one JSON object on each line.", RecursionError),
        pa.input_stream(path) as stream,
    ):
        text = stream.read().decode(encoding).removeprefix("\ufeff")
        # Arrow is quick, but refuses NaN, a list of objects, and text among numbers such as "n/a".
        with suppress(pa.ArrowInvalid):
            return arrow_json.read_json(pa.BufferReader(text.encode()))
        is_list = text.lstrip().startswith("[")
        rows = json.loads(text) if is_list else [_json_row(*line) for line in enumerate(text.split("\n"), 1)]
        rows = [row for row in rows if row is not None]
        if not all(isinstance(row, dict) for row in rows):
            raise ValueError("it holds values that are no objects")
        names = dict.fromkeys(name for row in rows for name in row)
        return pa.table({name: as_arrow_column([row.get(name) for row in rows]) for name in names})


def _json_row(number: int, line: str) -> Any:
    try:
        return json.loads(line) if line.strip() else None
    except json.JSONDecodeError as error:
        raise ValueError(f"line {number}: {error.msg}") from None


def as_arrow_column(values: Any) -> Any:
    """As text if their types differ."""
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
        return pa.array([None if value is None else str(value) for value in values])
