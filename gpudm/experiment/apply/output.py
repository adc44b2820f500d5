"""Write a table of answers."""

from pathlib import Path

from pyarrow import parquet

from gpudm.core.files import replacing
from gpudm.data.io.cells import ArrowTable
from gpudm.errors import InputError
from gpudm.report.spreadsheet import write_csv

_SEPARATORS = {".csv": ",", ".tsv": "\t"}


def check_destination(out: Path, data: Path) -> None:
    """Refuse before any work is done."""
    if out.suffix.lower() not in (*_SEPARATORS, ".parquet") or out.is_dir():
        raise InputError(f"--out is {out}. Name a file that ends in .csv, .tsv or .parquet.")
    if out.exists() and data.exists() and out.samefile(data):
        raise InputError(f"--out is {out}, the data itself, which would be lost. Name another file.")


def write_table(out: Path, table: ArrowTable) -> list[str]:
    """The file appears whole or not at all. Returns notes."""
    separator, is_guarded = _SEPARATORS.get(out.suffix.lower()), False
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with replacing(out) as file:
            if separator:
                is_guarded = write_csv(table, file, separator)
            else:
                parquet.write_table(table, file)
    except OSError as error:
        raise InputError(f"{out} cannot be written: {error.strerror}. Free space, or change --out.") from None
    if not is_guarded:
        return []
    return [
        "Text that a spreadsheet would take for a formula starts with an added '. Parquet keeps it as is."
    ]
