"""Spreadsheets and ARFF files, whose cells are then read as a text file's are."""

import csv
import itertools
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from gpudm.data.io.streams import open_text, reading, temporary
from gpudm.data.io.text import ParsedText, Requested, read_text, write_rows
from gpudm.data.source import Source
from gpudm.errors import InputError, suggest

_WORD = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|[^\s,{}]+"""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_WORD})\s*(?:\{{\s*({_WORD}))?", re.IGNORECASE)


def _read_grid(path: Path, rows: Iterable[Iterable[Any]], source: Source, wanted: Requested) -> ParsedText:
    with temporary(path.name) as copy:
        write_rows(copy, rows)
        return read_text(copy, replace(source, delimiter=","), wanted)._replace(delimiter="")


def read_sheet(path: Path, source: Source, wanted: Requested) -> ParsedText:
    import python_calamine as calamine

    has_merges = path.suffix.lower() != ".ods"  # whose merged cells calamine cannot list
    with reading(path, "Save it again as .xlsx, without a password.", calamine.CalamineError):
        book = calamine.CalamineWorkbook.from_path(path)
        names = book.sheet_names
        if source.sheet is not None and str(source.sheet) not in names:
            raise InputError(f"{path.name} has no sheet '{source.sheet}'. {suggest(source.sheet, names)}")
        visible = [
            one.name for one in book.sheets_metadata if one.visible == calamine.SheetVisibleEnum.Visible
        ]
        asked = visible if source.sheet is None else [str(source.sheet)]
        sheets = [book.get_sheet_by_name(name, load_merged_cells=has_merges) for name in asked]
        most = max(one.height * one.width for one in sheets)
        sheet = next(one for one in sheets if 10 * one.height * one.width >= most)  # not a cover page
        rows = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in (has_merges and sheet.merged_cell_ranges) or ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    start = sheet.start[1] if sheet.start and source.skip_rows is None else 0
    parsed = _read_grid(path, (map(_as_typed, row[start:]) for row in rows), source, wanted)
    if len(names) > 1 and source.sheet is None:
        parsed.notes.append(f"Of {len(names)} sheets, '{sheet.name}' was read; data.sheet names another.")
    return parsed


def _as_typed(cell: Any) -> Any:
    if not isinstance(cell, float):
        return cell
    if cell.is_integer() and abs(cell) < 1e15:
        return int(cell)
    return re.sub(r"(\.\d{3})$", r"\g<1>0", repr(cell))  # 1.2340 cannot be taken for 1234


def read_arff(path: Path, source: Source, wanted: Requested) -> tuple[ParsedText, set[str]]:
    """The table and its nominal columns. SciPy's reader lacks strings, sparse rows and non-ASCII text."""
    with reading(path, "Check that it is a whole ARFF file."), open_text(path) as text:
        lines = (line for line in map(str.strip, text) if line and not line.startswith("%"))
        header = itertools.takewhile(lambda line: not line.lower().startswith("@data"), lines)
        attributes = [
            list(map(_unquoted, found.groups(""))) for line in header if (found := _ATTRIBUTE.match(line))
        ]
        if not attributes:
            raise ValueError("it declares no attributes")
        names, omitted = [name for name, _ in attributes], [first or "0" for _, first in attributes]
        rows = [_arff_row(line, omitted) for line in lines]
    nominal = {name for name, first in attributes if first}
    source = replace(source, header=True, skip_rows=0)
    return _read_grid(
        path, [names, *rows], source, wanted._replace(as_text=wanted.as_text | nominal)
    ), nominal


def _arff_row(line: str, omitted: list[str]) -> list[str]:
    """A sparse row omits zeros, and the first of each attribute's categories."""
    if not line.startswith("{"):
        quote = '"' if '"' in line and re.search(r'(^|,) *"', line) else "'"
        return next(csv.reader([line], quotechar=quote, escapechar="\\", skipinitialspace=True))
    row = omitted.copy()
    for index, value in re.findall(rf"(\d+)\s+({_WORD})", line):
        row[int(index)] = _unquoted(value)
    return row


def _unquoted(word: str) -> str:
    return re.sub(r"\\(.)", r"\1", word[1:-1]) if word.startswith(("'", '"')) else word
