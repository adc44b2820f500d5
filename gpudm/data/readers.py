"""File formats. Parsing is NumPy's and Arrow's job; each failure becomes one clear message."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

from gpudm.backend import Array
from gpudm.errors import InputError

ArrowTable: TypeAlias = Any

ARRAY_FORMATS = (".npy", ".npz")
TEXT_FORMATS = (".csv", ".tsv", ".txt")
_DELIMITERS = ",;\t|"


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
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, pa.ArrowException) as error:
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
    # pandas stores an unnamed row index as a column.
    return table.drop_columns([name for name in table.column_names if name.startswith("__index_level_")])


def read_text(
    path: Path, delimiter: str | None, encoding: str, header: bool | None, as_text: list[str]
) -> ArrowTable:
    remedy = "Every line needs as many values as the header; check that line, and data.delimiter."
    with _reading(path, remedy):
        with pa.input_stream(path) as stream:
            first_line = stream.read(1 << 16).decode(encoding, "ignore").lstrip().partition("\n")[0]
        table = csv.read_csv(
            path,
            csv.ReadOptions(encoding=encoding, autogenerate_column_names=header is False, block_size=1 << 24),
            csv.ParseOptions(
                delimiter=delimiter or max(_DELIMITERS, key=first_line.count), newlines_in_values=True
            ),
            csv.ConvertOptions(
                column_types={f"f{n}" if header is False else n: pa.string() for n in as_text}
            ),
        )
        names = table.column_names
        for column in table.columns:
            if pa.types.is_binary(column.type):  # Arrow's type for text that it could not decode
                b"".join(column.drop_null().to_pylist()).decode("utf-8")
    if header is False:
        return table.rename_columns([str(number) for number in range(len(names))])
    # pandas writes 0, 1, 2, ... as the header of a frame that has none.
    numbered = [name for name in names if name] == [str(number) for number in range(sum(map(bool, names)))]
    if header is None and not numbered and 2 * sum(map(_is_number, names)) >= len(names):
        raise InputError(
            f"The first line of {path.name} looks like data, not names. Set data.header to false "
            "if it is data (columns are then numbered from 0), or to true if it is names."
        )
    return table


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True
