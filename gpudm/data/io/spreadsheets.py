"""Spreadsheets and ARFF files, whose cells are then read as a text file's are."""

import csv
import itertools
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from gpudm.data.io.readers import reading
from gpudm.data.io.text import Parsed, Wanted, open_text, read_grid
from gpudm.data.source import Source
from gpudm.errors import InputError, suggest

_ATTRIBUTE = re.compile(r"""@attribute\s+(?:'((?:\\.|[^'\\])*)'|"([^"]*)"|([^\s{]+))\s*(.)""", re.IGNORECASE)


def read_sheet(path: Path, source: Source, wanted: Wanted) -> Parsed:
    import python_calamine as calamine

    with reading(path, "Save it again as .xlsx, without a password.", calamine.CalamineError):
        book = calamine.CalamineWorkbook.from_path(path)
        names = book.sheet_names
        if source.sheet is not None and str(source.sheet) not in names:
            raise InputError(f"{path.name} has no sheet '{source.sheet}'. {suggest(source.sheet, names)}")
        asked = names if source.sheet is None else [str(source.sheet)]
        sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in asked]
        most = max(one.height * one.width for one in sheets)
        sheet = next(one for one in sheets if 10 * one.height * one.width >= most)  # not a cover page
        rows = sheet.to_python(skip_empty_area=source.skip_rows is None)
    parsed = read_grid(path, (map(_as_typed, row) for row in rows), source, wanted)
    if len(asked) > 1:
        parsed.notes.append(f"Of {len(names)} sheets, '{sheet.name}' was read; data.sheet names another.")
    return parsed


def _as_typed(cell: Any) -> Any:
    if not isinstance(cell, float):
        return cell
    if cell.is_integer() and abs(cell) < 1e15:
        return int(cell)
    return re.sub(r"(\.\d{3})$", r"\g<1>0", repr(cell))  # 1.2340 cannot be taken for 1234


def read_arff(path: Path, source: Source, wanted: Wanted) -> tuple[Parsed, set[str]]:
    """The table and its nominal columns. SciPy's reader lacks string attributes and non-ASCII text."""
    with reading(path, "Check that it is a whole ARFF file."), open_text(path, source.encoding) as text:
        stripped = (line.removeprefix("\ufeff").strip() for line in text)
        lines = (line for line in stripped if line and not line.startswith("%"))
        header = itertools.takewhile(lambda line: not line.lower().startswith("@data"), lines)
        attributes = [found.groups("") for line in header if (found := _ATTRIBUTE.match(line))]
        data = list(lines)
        if not attributes or any(line.startswith("{") for line in data):
            raise InputError(f"{path.name} is not a dense ARFF table. Save it as one, or as libsvm or CSV.")
        quote = '"' if any(re.search(r'(^|,) *"', line) for line in data if '"' in line) else "'"
        rows = list(csv.reader(data, quotechar=quote, escapechar="\\", skipinitialspace=True))
    names = ["".join(parts[:3]) for parts in attributes]
    nominal = {name for name, parts in zip(names, attributes, strict=True) if parts[3] == "{"}
    source = replace(source, header=True, skip_rows=0)
    return read_grid(path, [names, *rows], source, wanted._replace(as_text=wanted.as_text | nominal)), nominal
