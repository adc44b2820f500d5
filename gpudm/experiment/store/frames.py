"""A run folder's tables as pandas frames."""

import codecs
import re
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import csv, parquet

from gpudm.errors import InputError
from gpudm.report.spreadsheet import without_guard

_CELL = re.compile(rb'("[^"]*(?:""[^"]*)*"|[^,\n"]*)([,\n])')
_JUDGED_BYTES = 1 << 16


def table_paths(run: Path) -> dict[str, Path]:
    """By their names in tables/, such as `clusters` or `data-2/clusters`. Parquet stands for its CSV."""
    paths = [
        *run.glob("leaderboard.csv"),
        *sorted(run.glob("tables/**/*.csv")),
        *run.glob("tables/**/*.parquet"),
    ]
    return {path.relative_to(run).with_suffix("").as_posix().removeprefix("tables/"): path for path in paths}


def read_frame(path: Path) -> Any:
    try:
        return (parquet.read_table(path) if path.suffix == ".parquet" else _read_csv(path)).to_pandas()
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{path} cannot be read ({error!s:.200}). Repeat the run.") from None


def _read_csv(path: Path) -> Any:
    """A column is text where it was written in quotes, so that an id such as 007 stays what it is."""
    parsing = csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False)
    with path.open("rb") as file:
        start = file.read(_JUDGED_BYTES) + file.readline()
    with csv.open_csv(path, parse_options=parsing) as reader:
        names = reader.schema.names
    cells = [cell for cell, _ in _CELL.findall(start.removeprefix(codecs.BOM_UTF8))][len(names) :]
    as_text = [
        name for at, name in enumerate(names) if any(one[:1] == b'"' for one in cells[at :: len(names)])
    ]
    converting = csv.ConvertOptions(
        column_types=dict.fromkeys(as_text, pa.string()),
        null_values=[""],
        strings_can_be_null=True,
        quoted_strings_can_be_null=False,
    )
    table = csv.read_csv(path, parse_options=parsing, convert_options=converting)
    return pa.table(list(map(without_guard, table.columns)), without_guard(pa.array(names)).to_pylist())
