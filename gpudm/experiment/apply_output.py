"""Write a table of answers."""

from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import compute, csv, parquet

from gpudm.backend import Array
from gpudm.core.files import replacing
from gpudm.errors import InputError

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_FORMULA = r"^(\s*[-=+@＝＋－＠]|[\t\r\n])"
_SIGNED_NUMBER = r"^[-+]\d+(\.\d+)?$"


def check_destination(out: Path, data: Path) -> None:
    """Refuse before any work is done."""
    if out.suffix.lower() not in (*_SEPARATORS, ".parquet") or out.is_dir():
        raise InputError(f"--out is {out}. Name a file that ends in .csv, .tsv or .parquet.")
    if out.exists() and data.exists() and out.samefile(data):
        raise InputError(f"--out is {out}, the data itself, which would be lost. Name another file.")


def _as_inert_text(cells: Any) -> Any:
    """A spreadsheet would run a cell that starts like a formula, unless an apostrophe comes first."""
    if not pa.types.is_string(cells.type):
        return cells
    risky = compute.and_not(
        *(compute.match_substring_regex(cells, form) for form in (_FORMULA, _SIGNED_NUMBER))
    )
    return compute.if_else(risky, compute.binary_join_element_wise("'", cells, ""), cells)


def write_table(out: Path, columns: dict[str, Array]) -> list[str]:
    """The file appears whole or not at all. Returns notes."""
    table = written = pa.table(columns)
    separator = _SEPARATORS.get(out.suffix.lower())
    if separator:
        names = _as_inert_text(pa.array(table.column_names)).to_pylist()
        written = pa.table([_as_inert_text(column) for column in table.columns], names)
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with replacing(out) as file:
            if separator:
                csv.write_csv(written, file, csv.WriteOptions(delimiter=separator))
            else:
                parquet.write_table(written, file)
    except OSError as error:
        raise InputError(f"{out} cannot be written: {error.strerror}. Free space, or change --out.") from None
    if written.equals(table):
        return []
    return [
        "Text that a spreadsheet would take for a formula starts with an added '. Parquet keeps it as is."
    ]
