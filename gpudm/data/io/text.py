"""Delimited text. Arrow parses it, and gives a type only to columns of plainly written numbers."""

import csv
import io
import itertools
import re
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import pyarrow as pa
from pyarrow import compute
from pyarrow import csv as arrow_csv

from gpudm.data.io.cells import NUMBER_GAPS, is_text, looks_grouped
from gpudm.data.io.dialect import SPACE, Dialect, detect, name_key, records
from gpudm.data.io.readers import ArrowTable, reading
from gpudm.data.io.spilling import by_chunk
from gpudm.data.io.streamed_csv import read_csv
from gpudm.data.io.summaries import MOST_CLOSING_ROWS
from gpudm.data.source import Source
from gpudm.errors import InputError

_SAMPLE_LINES = 400
_SAMPLE_CHARACTERS = 1 << 19
_PLAIN = re.compile(r"[-+]?((0|[1-9]\d{0,14})(\.\d*)?|\.\d+)([eE][-+]?\d+)?")
_WHOLE_OR_GROUPED = re.compile(r"[-+]?(\d+|[1-9]\d{0,2}\.\d{3})")
_WITH_COMMA = re.compile(r"[-+]?[\d.]+,\d+")
_COMMA_DECIMALS = re.compile(r".*,(\d\d?|\d{4,})")
_POINTED = re.compile(r"[^.]*\d\.(\d\d?|\d{4,})\D*")
_SWAPPED = str.maketrans(",.", ".,")
_NULLS = sorted({form(mark) for mark in NUMBER_GAPS for form in (str.lower, str.upper, str.title)} | {"NaN"})
_REMEDY = (
    "Every line needs as many values as the header; check that line and data.delimiter. "
    "For lines above the header, set data.skip_rows."
)


class Wanted(NamedTuple):
    """The columns that a config or a saved model names."""

    names: set[str]
    as_text: set[str]  # to be left as they were typed
    is_all_text: bool = False

    def text_positions(self, names: list[str]) -> set[int]:
        keys = set(map(name_key, self.as_text))
        return {at for at, name in enumerate(names) if self.is_all_text or name_key(name) in keys}


class Parsed(NamedTuple):
    arrow: ArrowTable
    notes: list[str]
    delimiter: str = ""
    decimal: str = "."


def open_text(path: Path | pa.Buffer, encoding: str) -> TextIO:
    return io.TextIOWrapper(pa.input_stream(path), encoding, newline="")


def first_lines(path: Path | pa.Buffer, source: Source) -> list[str]:
    """The lines to skip, and a sample after them."""
    with open_text(path, source.encoding) as text:
        lines, size = list(itertools.islice(text, source.skip_rows or 0)), 0
        for count, line in enumerate(itertools.islice(text, _SAMPLE_LINES)):
            lines.append(line)
            if (size := size + len(line)) > _SAMPLE_CHARACTERS and count > 10:
                break
    return [lines[0].removeprefix("\ufeff"), *lines[1:]] if lines else []


def read_text(path: Path, source: Source, wanted: Wanted) -> Parsed:
    with reading(path, _REMEDY):
        lines = first_lines(path, source)
        dialect = detect(path.name, lines, source, wanted.names)
        dialect.decimal = "," if _has_only_decimal_commas(dialect, source) else "."
        plain, data = _plain_columns(dialect, source, wanted), "".join(lines[dialect.skipped :])
        dialect.quotes_all_text = dialect.names is not None and _quotes_all_text(lines[0], data)
        table = None
        if not _is_padded(data, dialect.delimiter):
            table = _parse_file(path, dialect, source, plain, is_quoted='"' in data)
        if table is None:
            with open_text(path, source.encoding) as text:
                rest = itertools.islice(text, dialect.skipped, None)
                unmarked = (line.removeprefix("\ufeff") for line in rest)
                content = as_csv(record for _, record in records(unmarked, dialect.delimiter))
            rewritten = replace(dialect, delimiter=",", skipped=0, quotes_all_text=False)
            table = _parse(content, rewritten, "utf-8", plain, True)
        _refuse_open_quote(path, table)
        return Parsed(_named(table, dialect, wanted), dialect.notes, dialect.delimiter, dialect.decimal)


def read_grid(path: Path, rows: Iterable[Iterable[Any]], source: Source, wanted: Wanted) -> Parsed:
    """Cells that another format's parser gave, read as a text file's would be."""
    with reading(path, _REMEDY):
        content, source = as_csv(rows), replace(source, delimiter=",", encoding="utf-8")
        dialect = detect(path.name, first_lines(content, source), source, wanted.names)
        table = _parse(content, dialect, "utf-8", _plain_columns(dialect, source, wanted), True)
        return Parsed(_named(table, dialect, wanted), dialect.notes)


def as_csv(rows: Iterable[Iterable[Any]]) -> pa.Buffer:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return pa.py_buffer(text.getvalue().encode())


def _quotes_all_text(header: str, data: str) -> bool:
    bare = re.sub(r'"[^"]*("|$)|NA|NaN|Inf|TRUE|FALSE|e[-+]', "", data)
    return (
        header.startswith('"')
        and '"' in data
        and bool(re.search(r"\d", bare))
        and not re.search(r"[^\W\d]", bare)
    )


def _is_padded(data: str, delimiter: str) -> bool:
    """Arrow cannot skip spaces before a quote, runs of spaces or comments."""
    pattern = r"(?m)^[ #]|  |\t| \r?$" if delimiter == SPACE else re.escape(delimiter) + ' +"'
    return bool(re.search(pattern, data))


def _names(dialect: Dialect) -> list[str]:
    return dialect.names or [str(at) for at in range(dialect.width)]


def _has_only_decimal_commas(dialect: Dialect, source: Source) -> bool:
    """Whether some column of the sample can only be read so, and no cell speaks for a decimal point."""
    columns = _sampled_columns(dialect)
    if source.decimal == "." or any(_POINTED.fullmatch(cell) for cells in columns for cell in cells):
        return False
    return any(_are_plain(cells, ",") and any(map(_COMMA_DECIMALS.fullmatch, cells)) for cells in columns)


def _sampled_columns(dialect: Dialect) -> list[set[str]]:
    return [
        {cell for cell in map(str.strip, cells) if cell.lower() not in NUMBER_GAPS}
        for cells in zip(*dialect.sample, strict=True)
    ]


def _are_plain(cells: set[str], decimal: str) -> bool:
    return all(_PLAIN.fullmatch(cell.translate(_SWAPPED) if decimal == "," else cell) for cell in cells)


def _plain_columns(dialect: Dialect, source: Source, wanted: Wanted) -> set[int]:
    """Those that Arrow may take for numbers, since the sample shows no other way to read them."""
    columns = _sampled_columns(dialect)
    plain = {at for at, cells in enumerate(columns) if _are_plain(cells, dialect.decimal)}
    pointed = {at for at in plain if not all(map(_WHOLE_OR_GROUPED.fullmatch, columns[at]))}
    has_commas = any(_WITH_COMMA.fullmatch(cell) for cells in columns for cell in cells)
    may_group = dialect.delimiter == ";" or any(map(looks_grouped, columns))
    if dialect.decimal == "." and (source.decimal == "," or has_commas or (may_group and not pointed)):
        plain = pointed  # 1.200 may be 1200
    return {at for at in plain - wanted.text_positions(_names(dialect)) if not _may_be_code(columns[at])}


def _may_be_code(cells: set[str]) -> bool:
    """Whole numbers of one width may have leading zeros further down."""
    widths = set(map(len, cells))
    return not cells or (len(widths) == 1 and min(widths) > 2 and all(map(str.isdigit, cells)))


def _parse_file(
    path: Path, dialect: Dialect, source: Source, plain: set[int], is_quoted: bool
) -> ArrowTable | None:
    """None if it is padded after all. Looking out for line breaks in cells is slow, so it waits for need."""
    if not is_quoted:
        with suppress(pa.ArrowInvalid):
            return _parse(path, dialect, source.encoding, plain, False)
    try:
        return _parse(path, dialect, source.encoding, plain, True)
    except pa.ArrowInvalid as error:
        if "Expected" in str(error) and (dialect.delimiter == SPACE or ' "' in str(error)):
            return None
        raise


def _parse(content: Any, dialect: Dialect, encoding: str, plain: set[int], breaks: bool) -> ArrowTable:
    numbers, blank = [str(at) for at in range(dialect.width)], f" \t{dialect.delimiter}"
    if not dialect.sample:
        with open_text(content, encoding) as text:
            if not any(line.strip() for line in itertools.islice(text, dialect.skipped, None)):
                return pa.table({number: pa.array([], pa.string()) for number in numbers})
    remarks: list[str] = []

    def judge(row: Any) -> str:
        is_phrase = row.actual_columns == 1 and re.search(r"\S +[^\W\d]|[^\W\d]:? +\S", row.text)
        if is_phrase and len(remarks) < MOST_CLOSING_ROWS:
            remarks.append(row.text.strip())
            return "skip"
        return "error" if row.text.strip(blank) else "skip"

    table = read_csv(
        content,
        arrow_csv.ReadOptions(
            encoding=encoding,
            skip_rows=dialect.skipped,
            column_names=numbers,
            block_size=max(1 << 21, dialect.width << 13),
        ),
        arrow_csv.ParseOptions(
            delimiter=dialect.delimiter,
            newlines_in_values=breaks,
            invalid_row_handler=judge,
        ),
        arrow_csv.ConvertOptions(
            column_types={number: pa.string() for at, number in enumerate(numbers) if at not in plain},
            null_values=_NULLS,
            decimal_point=dialect.decimal,
            strings_can_be_null=dialect.quotes_all_text,
            quoted_strings_can_be_null=not dialect.quotes_all_text,
        ),
    )
    for column in table.columns:
        if pa.types.is_binary(column.type):  # Arrow's type for text that it could not decode
            b"".join(column.drop_null().to_pylist()).decode()
    if remarks:
        with open_text(content, encoding) as text:
            closing = deque(filter(None, map(str.strip, text)), len(remarks))
        if amid := [remark for remark in remarks if remark not in closing]:
            raise ValueError(f"Expected {dialect.width} columns, got 1: {amid[0]}")
        dialect.notes.append(
            f"{len(remarks)} line(s) below the table were skipped, from {closing[0]!r:.40} on."
        )
    return table


def _named(table: ArrowTable, dialect: Dialect, wanted: Wanted) -> ArrowTable:
    as_text = wanted.text_positions(_names(dialect))
    columns = [column if at in as_text else _as_integers(column) for at, column in enumerate(table.columns)]
    return pa.Table.from_arrays(columns, _names(dialect))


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


def _refuse_open_quote(path: Path, table: ArrowTable) -> None:
    """Arrow takes the rest of the file for that one cell."""
    last = (table[-1][-1].as_py() or "") if table.num_rows and is_text(table[-1]) else ""
    with pa.input_stream(path) as stream:
        if "\n" in last.strip() and not stream.read().rstrip(b"\0\r\n\t ").endswith(b'"'):
            raise InputError(
                f"{path.name}, data row {table.num_rows}: a quote is never closed. Close or remove it."
            )
