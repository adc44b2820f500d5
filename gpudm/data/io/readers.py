"""Formats whose values have types. Parsing is a library's job; each failure becomes one clear message."""

import json
from collections.abc import Iterator
from contextlib import suppress
from numbers import Real
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from gpudm.backend import Array
from gpudm.backend.memory import is_spilling
from gpudm.data.io.cells import ArrowTable
from gpudm.data.io.sparse_files import with_sparse_table
from gpudm.data.io.spilling import spilled_npy
from gpudm.data.io.streams import open_text, reading
from gpudm.errors import InputError

Arrays: TypeAlias = tuple[Array, dict[str, Array]]  # the features, and other arrays by name


def read_numpy(path: Path, rows: slice = slice(None)) -> Arrays:
    """`rows` limits a streamed npy."""
    with reading(path, "Save it with numpy.save or numpy.savez, as plain numbers.", Exception, is_text=False):
        loaded = np.load(path, mmap_mode="r" if is_spilling() else None, allow_pickle=False)
        if isinstance(loaded, np.memmap):
            loaded = spilled_npy(path, loaded, rows)
        if isinstance(loaded, np.ndarray):
            return _split_arrays(path, {"X": np.asarray(loaded)})
        with loaded as archive:
            return _split_arrays(path, with_sparse_table(path, dict(_without_pickles(archive))))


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
    if "X" not in arrays and len(arrays) != 1:
        raise InputError(f"{path.name} holds the arrays {list(arrays)}. Name the features X.")
    table = arrays.pop("X" if "X" in arrays else min(arrays))
    if table.ndim not in (1, 2) or table.dtype.kind not in "fiub":
        raise InputError(
            f"{path.name} holds {table.dtype} of shape {table.shape}. Save numbers as (rows, columns)."
        )
    extras = {name: array for name, array in arrays.items() if isinstance(array, np.ndarray)}
    return table[:, None] if table.ndim == 1 else table, extras


def read_columnar(path: Path, suffix: str) -> ArrowTable:
    """Feather, ORC or Stata."""
    with reading(path, "Check that the file is whole.", Exception, is_text=False):
        if suffix == ".dta":
            import pandas as pd

            return pa.table(pd.read_stata(path, order_categoricals=False))
        from pyarrow import dataset

        table = dataset.dataset(path, format="orc" if suffix == ".orc" else "ipc").to_table()
        table.validate(full=True)
        return table


def read_xml(path: Path) -> ArrowTable:
    """An element for each row, with its cells as attributes or children."""
    from xml.etree import ElementTree

    with reading(path, "Check that the file is whole.", ElementTree.ParseError, is_text=False):
        rows = ElementTree.parse(pa.input_stream(path)).getroot()
        return _of_objects(
            [row.attrib | {cell.tag.rpartition("}")[2]: cell.text for cell in row} for row in rows]
        )


def read_json(path: Path) -> ArrowTable:
    """One object on each line, or one document in any of the layouts that pandas writes."""
    from pyarrow import json as arrow_json

    with reading(path, "Write one JSON object on each line.", RecursionError), open_text(path) as text:
        start = text.readline()
        if not (start.rstrip().endswith("}") and text.read(1024).lstrip().startswith("{")):
            with open_text(path) as whole:
                return _of_document(json.load(whole))
        # Arrow is quick, but refuses text among numbers, such as "n/a".
        with suppress(pa.ArrowInvalid):
            return arrow_json.read_json(path)
        with open_text(path) as lines:
            return _of_objects(json.loads("[" + ",".join(filter(str.strip, lines)) + "]"))


def _of_document(content: Any) -> ArrowTable:
    match content:
        case {"columns": list(names), "data": list(rows)}:
            return _of_objects([dict(zip(map(str, names), row, strict=True)) for row in rows])
        case [dict(), *_]:
            return _of_objects(content)
        case dict() if len(found := list(filter(_is_records, content.values()))) == 1:
            return _of_objects(found[0])  # beside a schema, or a service's details
        case [list(), *_]:
            return _of_objects([dict(enumerate(row)) for row in content])
        case dict() if content and all(isinstance(column, list) for column in content.values()):
            return pa.table({name: as_arrow_column(column) for name, column in content.items()})
        case dict() if content and all(isinstance(part, dict) for part in content.values()):
            inner = dict.fromkeys(key for part in content.values() for key in part)
            if ("".join(content).isdigit(), len(content)) > ("".join(inner).isdigit(), len(inner)):
                return _of_objects(list(content.values()))  # rows are numbered, or outnumber the columns
            return _of_objects([{name: part.get(key) for name, part in content.items()} for key in inner])
    return _of_objects([content])


def _is_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _of_objects(rows: list[Any]) -> ArrowTable:
    if not all(isinstance(row, dict) for row in rows):
        raise ValueError("it holds values that are no objects")
    names = dict.fromkeys(name for row in rows for name in row)
    return pa.table({str(name): as_arrow_column([row.get(name) for row in rows]) for name in names})


def as_arrow_column(values: Any) -> Any:
    """As text if their types differ. In vectors, what is no number is missing, to be refused by its row."""
    with suppress(pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
        return pa.array(values, from_pandas=True)
    lists = [list(one) if isinstance(one, list | np.ndarray) else [] for one in values]
    if 2 * sum(isinstance(one[0], float | np.floating) for one in lists if one) > len(lists):
        return pa.array([[float(cell) if isinstance(cell, Real) else None for cell in one] for one in lists])
    return pa.array([None if value is None else str(value) for value in values])
