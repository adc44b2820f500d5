"""File formats. Parsing is NumPy's and Arrow's job; each failure becomes one clear message."""

import io
import itertools
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
from pyarrow import compute, csv, parquet

from gpudm.backend import Array
from gpudm.errors import InputError

ArrowTable: TypeAlias = Any

ARRAY_FORMATS = (".npy", ".npz")
TEXT_FORMATS = (".csv", ".tsv", ".txt")
_DELIMITERS = "\t;|,"


def format_of(path: Path) -> str:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix not in (known := (*TEXT_FORMATS, ".parquet", *ARRAY_FORMATS)):
        raise InputError(
            f"{path.name} is not of a type that gpudm reads. Save it as one of {', '.join(known)}."
        )
    return suffix


@contextmanager
def _reading(path: Path, remedy: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"{path.name} cannot be decoded ({error}). Set data.encoding, for example to cp1252."
        ) from None
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error, pa.ArrowException) as error:
        raise InputError(f"{path.name} cannot be read ({str(error).strip()[:300]}). {remedy}") from None


def read_arrays(path: Path, wanted: list[str]) -> tuple[Array, dict[str, Array]]:
    """The features, and an npz file's other arrays; those not `wanted` are left unread."""
    with _reading(path, "Save it with numpy.save or numpy.savez, as plain numbers."):
        table, extras = np.load(path, allow_pickle=False), {}
        if not isinstance(table, np.ndarray):
            with table as archive:
                if "X" not in archive:
                    raise InputError(f"{path.name} holds the arrays {archive.files}. Name the features X.")
                extras = {name: archive[name] if name in wanted else None for name in archive if name != "X"}
                table = archive["X"]
    if table.ndim not in (1, 2) or table.dtype.kind not in "fiub":
        raise InputError(
            f"{path.name} holds {table.dtype} of shape {table.shape}. Save numbers as (rows, columns)."
        )
    return table[:, None] if table.ndim == 1 else table, extras


def read_parquet(path: Path) -> ArrowTable:
    with _reading(path, "Check that it is a whole Parquet file."):
        table = parquet.read_table(path)
    for at, column in enumerate(table.schema):
        if pa.types.is_dictionary(column.type):
            table = table.set_column(at, column.name, table[at].cast(column.type.value_type))
    # pandas stores an unnamed row index as a column.
    return table.drop_columns([name for name in table.column_names if name.startswith("__index_level_")])


def index_columns(table: ArrowTable) -> list[str]:
    """The integer columns of a named pandas index."""
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    return [
        column.name for column in table.schema if column.name in index and pa.types.is_integer(column.type)
    ]


class Dialect(NamedTuple):
    delimiter: str | None
    decimal: str
    encoding: str
    header: bool | None
    skip_rows: int


def read_text(path: Path, dialect: Dialect, as_text: list[str]) -> ArrowTable:
    """The columns `as_text` are left as they were typed."""
    remedy = (
        "Every line needs as many values as the header; check that line and data.delimiter. "
        "For lines above the header, set data.skip_rows."
    )
    with _reading(path, remedy):
        lines = _first_lines(path, dialect)
        delimiter = dialect.delimiter or _delimiter(lines, dialect.decimal)
        if dialect.header is False:
            typed = [f"f{number}" for number in as_text]
        else:
            padded = (name.strip('"') for name in lines[0].rstrip("\n").split(delimiter))
            wanted = {name.casefold() for name in as_text}
            typed = [*as_text, *(name for name in padded if name.strip().casefold() in wanted)]
        table = csv.read_csv(
            path,
            csv.ReadOptions(
                encoding=dialect.encoding,
                skip_rows=dialect.skip_rows,
                autogenerate_column_names=dialect.header is False,
                block_size=1 << 24,
            ),
            csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                invalid_row_handler=lambda row: "error" if row.text.strip(f" \t{delimiter}") else "skip",
            ),
            csv.ConvertOptions(column_types=dict.fromkeys(typed, pa.string()), decimal_point=dialect.decimal),
        )
        for column in table.columns:
            if pa.types.is_binary(column.type):  # Arrow's type for text that it could not decode
                b"".join(column.drop_null().to_pylist()).decode("utf-8")
        _refuse_open_quote(path, table)
        if dialect.header is None and _starts_with_data(table):
            raise InputError(
                f"The first line of {path.name} looks like data, not names. Set data.header to false "
                "if it is data (columns are then numbered from 0), or to true if it is names."
            )
    return (
        table.rename_columns(list(map(str, range(table.num_columns)))) if dialect.header is False else table
    )


def _first_lines(path: Path, dialect: Dialect) -> list[str]:
    with io.TextIOWrapper(pa.input_stream(path), dialect.encoding) as text:
        filled = filter(str.strip, itertools.islice(text, dialect.skip_rows, None))
        lines = [line.removeprefix("\ufeff") for line in itertools.islice(filled, 20)]
    if not lines:
        raise InputError(f"{path.name} is empty. Check how it was saved, and data.skip_rows.")
    return lines


def _delimiter(lines: list[str], decimal: str) -> str:
    """From the first line that has one, so that a table under a title is refused, not read as one column."""
    for number, line in enumerate(lines):
        unquoted = re.sub(r'"[^"]*"', "", line)
        # On a tie the comma loses, since names hold commas too.
        best = max(_DELIMITERS.replace(decimal, "") if number else _DELIMITERS, key=unquoted.count)
        if best in unquoted:
            return best
    return ";" if decimal == "," else ","


def _refuse_open_quote(path: Path, table: ArrowTable) -> None:
    """Arrow takes the rest of the file for that one cell."""
    last = table[-1][-1].as_py() if table.num_rows and pa.types.is_string(table[-1].type) else ""
    with pa.input_stream(path) as stream:
        if "\n" in last.strip() and not stream.read().rstrip(b"\0\r\n\t ").endswith(b'"'):
            raise InputError(
                f"{path.name}, data row {table.num_rows}: a quote is never closed. Close or remove it."
            )


def _starts_with_data(table: ArrowTable) -> bool:
    names = [name.strip() for name in table.column_names]
    # pandas writes 0, 1, 2, ... as the header of a frame that has none, and users add columns after them.
    numbers = [name for name in names if re.fullmatch(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?", name)]
    if numbers:
        counts_up = numbers == list(map(str, range(len(numbers))))
        return not (counts_up and len(numbers) >= min(3, sum(map(bool, names))))
    recurring = [
        pa.types.is_string(column.type) and bool(name) and compute.index(column[:1000], name).as_py() >= 0
        for name, column in zip(table.column_names, table.columns, strict=True)
    ]
    return 2 * sum(recurring) > len(names)
