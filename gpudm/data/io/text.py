"""Delimited text. Arrow parses it, and gives a type only to columns of plainly written numbers."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute
from pyarrow import csv as arrow_csv

from gpudm.data.io.cells import NUMERIC_NA, ArrowTable, is_text, looks_grouped, name_key
from gpudm.data.io.dialect import SPACE, Dialect, Record, detect_dialect, filled, holds_values, is_value
from gpudm.data.io.header import MOST_EXTRA_LINES, Header, find_header, fitted
from gpudm.data.io.spilling import by_chunk
from gpudm.data.io.streamed_csv import read_csv
from gpudm.data.io.streams import open_text, reading, temporary
from gpudm.data.io.tables import positions
from gpudm.data.source import Source
from gpudm.errors import InputError

_SAMPLE_LINES = 400
_SAMPLE_CHARACTERS = 1 << 19
_PLAIN = re.compile(r"[-+]?((0|[1-9]\d{0,14})(\.\d*)?|\.\d+)([eE][-+]?\d+)?")
_SHOWS_POINT = re.compile(r"[^.]*(\d\.(\d\d?|\d{4,})|(\b0|\d{4})\.\d{3})\D*")  # as 1.200 does not
_WITH_COMMA = re.compile(r"[-+]?[\d.]+,\d+")
_SWAPPED = str.maketrans(",.", ".,")
_NULLS = sorted({form(mark) for mark in NUMERIC_NA for form in (str.lower, str.upper, str.title)} | {"NaN"})
_REMEDY = (
    "Every line needs as many values as the header; check that line and data.delimiter. "
    "For lines above the header, set data.skip_rows."
)


class Requested(NamedTuple):
    """The columns that a config or a saved model names."""

    names: set[str]
    as_text: set[str]  # to be left as they were typed
    is_all_text: bool = False
    dropped: frozenset[str] = frozenset()  # not to be read

    def text_positions(self, names: list[str]) -> set[int]:
        keys = set(map(name_key, self.as_text))
        return {at for at, name in enumerate(names) if self.is_all_text or name_key(name) in keys}


class ParsedText(NamedTuple):
    arrow: ArrowTable
    notes: list[str]
    delimiter: str = ""
    decimal: str = "."


def first_lines(path: Path, source: Source) -> list[str]:
    """The lines to skip, and a sample after them."""
    with reading(path), open_text(path) as text:
        lines, size = list(itertools.islice(text, source.skip_rows or 0)), 0
        for count, line in enumerate(itertools.islice(text, _SAMPLE_LINES)):
            lines.append(line)
            if (size := size + len(line)) > _SAMPLE_CHARACTERS and count > 10:
                break
    return lines


def write_rows(path: Path, rows: Iterable[Iterable[Any]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)


def read_text(path: Path, source: Source, wanted: Requested) -> ParsedText:
    """A UTF-8 file. One that is too irregular for Arrow is first written out again."""
    lines, skipped = first_lines(path, source), source.skip_rows or 0
    with reading(path, _REMEDY):
        dialect = detect_dialect(lines[skipped:], source.delimiter, source.decimal)
        records = [(skipped + end, row) for end, row in dialect.records(lines[skipped:]) if filled(row)]
        if not records:
            raise InputError(f"{path.name} is empty. Check how it was saved, and data.skip_rows.")
        # R and pandas can start each row with its name, and leave that column out of the header.
        has_row_names = dialect.delimiter in " \t" or all(line.startswith('"') for line in lines[:3])
        header = find_header(path.name, records, source, wanted.names, has_row_names)
        header = header._replace(n_lines=max(header.n_lines, skipped))
        data, as_text = "".join(lines[header.n_lines :]), wanted.text_positions(header.names)
        decimal, plain = _plain_columns(header.sample, dialect.delimiter, source.decimal)
        is_from_r = header.n_lines > skipped and _quotes_all_text(lines[0], data)

        keys = positions(len(header.names))
        convert = arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(set(keys) - set(map(str, plain - as_text)), pa.string()),
            null_values=_NULLS,
            decimal_point=decimal,
            strings_can_be_null=is_from_r,
            quoted_strings_can_be_null=not is_from_r,
        )
        read = arrow_csv.ReadOptions(
            skip_rows=header.n_lines, column_names=keys, block_size=max(1 << 21, len(keys) << 13)
        )
        table = None
        if not _is_padded(data, dialect):
            with suppress(pa.ArrowInvalid):
                # Looking out for line breaks in cells is slow.
                parse = arrow_csv.ParseOptions(delimiter=dialect.delimiter, newlines_in_values='"' in data)
                table = read_csv(path, read, parse, convert)
        if table is None or any(map(pa.types.is_binary, table.schema.types)):  # or not UTF-8 after all
            with temporary(path.name) as copy:
                write_rows(copy, itertools.chain([[0]], _regular_rows(path, dialect, header)))
                read.skip_rows, convert.strings_can_be_null, convert.quoted_strings_can_be_null = (
                    1,
                    False,
                    True,
                )
                table = read_csv(copy, read, arrow_csv.ParseOptions(newlines_in_values=True), convert)
        elif any(_may_hold_rows(column, dialect.delimiter, table.num_columns) for column in table.columns):
            sum(1 for _ in _regular_rows(path, dialect, header))
    columns = [column if at in as_text else _as_integers(column) for at, column in enumerate(table.columns)]
    return ParsedText(pa.Table.from_arrays(columns, header.names), header.notes, dialect.delimiter, decimal)


def _quotes_all_text(header: str, data: str) -> bool:
    bare = re.sub(r'"[^"]*("|$)|NA|NaN|Inf|TRUE|FALSE|e[-+]', "", data)
    return header[0] == '"' and '"' in data and bool(re.fullmatch(r"\W*\d[\W\d]*", bare))


def _is_padded(data: str, dialect: Dialect) -> bool:
    """Arrow cannot skip spaces before a quote, runs of delimiters or comments."""
    pattern = r"(?m)^[ #]|  |\t| \r?$" if dialect.delimiter == SPACE else re.escape(dialect.delimiter) + ' +"'
    return dialect.is_aligned or bool(re.search(pattern, data))


def _plain_columns(sample: list[Record], delimiter: str, given: str | None) -> tuple[str, set[int]]:
    """The decimal sign, and the columns that Arrow may take for numbers, since no other reading shows."""
    columns = [
        {cell for cell in cells if cell.lower() not in NUMERIC_NA} for cells in zip(*sample, strict=True)
    ]
    cells = set().union(*columns)
    with_comma = [cell.translate(_SWAPPED) for cell in cells if _WITH_COMMA.fullmatch(cell)]
    has_points, has_commas = (any(map(_SHOWS_POINT.fullmatch, some)) for some in (cells, with_comma))
    decimal = "," if has_commas and not has_points and given != "." else "."
    may_group = (
        given == ","
        or with_comma
        or (not has_points and (delimiter == ";" or any(map(looks_grouped, columns))))
    )

    def is_plain(cells: set[str]) -> bool:
        if len(set(map(len, cells))) < 2 and all(len(cell) > 2 and cell.isdigit() for cell in cells):
            return False  # whole numbers of one width may have leading zeros further down
        if decimal == ",":
            return all(_PLAIN.fullmatch(cell.translate(_SWAPPED)) for cell in cells)
        return all(map(_PLAIN.fullmatch, cells)) and (
            not may_group or any(map(_SHOWS_POINT.fullmatch, cells))
        )

    return decimal, {at for at, cells in enumerate(columns) if is_plain(cells)}


def _regular_rows(path: Path, dialect: Dialect, header: Header) -> Iterator[Record]:
    """The rows of data, each as wide as the header. Remarks may follow them."""
    width, count, start, remarks = len(header.names), 0, 0, list[Record]()
    with open_text(path) as text:
        lines, again = itertools.tee(itertools.islice(text, header.n_lines, None))
        for end, record in dialect.records(lines):
            own_lines, start = list(itertools.islice(again, end - start)), end
            if len(own_lines) > 1 and _has_open_quote(own_lines, dialect, header):
                raise InputError(
                    f"{path.name}, data row {count + 1}: a quote is never closed. Close or remove it."
                )
            row = record if len(record) == width else fitted(record, width, header.used)
            if row and not remarks:
                count += 1
                yield row
            elif filled(record):
                remarks.append(record)
                is_words = not is_value(record[0]) and (
                    dialect.delimiter == SPACE or 2 * len(record) <= width
                )
                if row or not is_words or len(remarks) > MOST_EXTRA_LINES:
                    # The line is not quoted, as it may hold a dropped column.
                    raise ValueError(f"data row {count + 1}: Expected {width} columns, got {len(remarks[0])}")
    if remarks:
        header.notes.append(f"{len(remarks)} line(s) of remarks below the table were skipped.")


def _may_hold_rows(column: Any, delimiter: str, width: int) -> bool:
    """Whether some cell has a line break, and some cell a whole row's delimiters."""
    for chunk in column.chunks if is_text(column) else ():
        content = np.frombuffer(chunk.buffers()[2] or b"", np.uint8)
        has_break = content.min(initial=32) < 32 and ((content == 10) | (content == 13)).any()
        if has_break and compute.max(compute.count_substring(chunk, delimiter)).as_py() >= width - 1:
            return True
    return False


def _has_open_quote(lines: list[str], dialect: Dialect, header: Header) -> bool:
    """Whether a record of several lines is malformed, or each of them would be a row by itself."""
    try:
        list(dialect.records(lines, strict=True))
    except csv.Error:
        return True
    rows, width = [line.split(dialect.delimiter) for line in filled(lines)], len(header.names)
    if width == 1 or len(rows) == 1 or any(len(row) != width for row in rows):
        return False
    numeric = [at for at, cells in enumerate(zip(*header.sample, strict=True)) if holds_values(cells)]
    is_typed = any(all(is_value(row[at]) for row in rows) for at in numeric)
    return is_typed or len(rows) * width > 12


def _as_integers(column: Any) -> Any:
    """Text that turned out to be whole numbers, with no leading zero to lose."""
    if is_text(column) and len(column) and str(column[0]).isdigit():
        with suppress(pa.ArrowInvalid):
            return by_chunk(column, _without_padding)
    return column


def _without_padding(text: Any) -> Any:
    if compute.any(compute.not_equal(text.filter(compute.starts_with(text, "0")), "0")).as_py():
        raise pa.ArrowInvalid
    return text.cast(pa.int64())
