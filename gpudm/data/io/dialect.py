"""How a text file's table is laid out: its delimiter, the lines above it, and whether it has a header."""

import csv
import itertools
import re
import statistics
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from gpudm.data.io.cells import NUMBER_GAPS
from gpudm.data.source import Source
from gpudm.errors import InputError

SPACE = " "
_DELIMITERS = "\t;|,"  # on a tie the comma loses, since numbers and names hold commas too
_NUMBER = re.compile(r"[-+(]?[$€£]?[.,]?\d[\d.,' ]*([eE][-+]?\d+)?[%)]?")
_DATE = re.compile(r"\d{1,4}[-/]\d\d?[-/]\d{1,4}([ T].*)?")
_MOST_TITLE_LINES = 30
_LONGEST_CELL = 1 << 24

Record = list[str]


@dataclass
class Dialect:
    delimiter: str
    names: list[str] | None  # None if there is no header
    skipped: int  # lines before the first row of data
    sample: list[Record]  # the first rows of data
    width: int
    notes: list[str]
    decimal: str = "."
    quotes_all_text: bool = False  # as R does, so that a bare NA is a gap


def name_key(name: str) -> str:
    """The same for `Order ID`, `order_id` and `OrderId`."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name)).casefold()


def records(lines: Iterable[str], delimiter: str) -> Iterator[tuple[int, Record]]:
    """Each record, after the count of lines read up to its end. Between spaces, `#` starts a comment."""
    if delimiter == SPACE:
        lines = ("" if line.lstrip().startswith("#") else line.replace("\t", SPACE).strip() for line in lines)
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    for record in reader:
        if record:
            yield reader.line_num, _with_one_label(record) if delimiter == SPACE else record


def _with_one_label(record: Record) -> Record:
    """Numbers that end in several words, as ELKI writes them, have one label."""
    if len(record) < 4 or _NUMBER.fullmatch(record[-1]) or _NUMBER.fullmatch(record[-2]):
        return record
    count = len(list(itertools.takewhile(_NUMBER.fullmatch, record)))
    is_label = count > 1 and all(re.search(r"\[.*\]$", word) for word in record[count:])
    return [*record[:count], SPACE.join(record[count:])] if is_label else record


def detect(name: str, lines: list[str], source: Source, wanted: set[str]) -> Dialect:
    """`lines` are the file's first. A line that holds a `wanted` name is the header."""
    offset = source.skip_rows or 0
    lines = lines[offset:]
    delimiter = source.delimiter or _delimiter(lines, source.decimal)
    found = [(end, record) for end, record in records(lines, delimiter) if _filled(record)]
    if not found:
        raise InputError(f"{name} is empty. Check how it was saved, and data.skip_rows.")
    ends, rows = [end for end, _ in found], [record for _, record in found]
    width = _usual_width(rows)
    first = next(at for at, row in enumerate(rows) if not row[0].startswith("#") or len(row) == width)
    body = [row for row in rows[first:] if len(row) == width]
    if source.header is not False and _has_row_names(lines, rows, width):
        return Dialect(delimiter, ["", *rows[0]], offset + ends[0], body, width, [])
    is_known = _is_named(rows[first], wanted)
    if source.header is False or (
        source.header is None and len(rows[first]) == width and not is_known and _is_data(name, body)
    ):
        notes = [] if source.header is False else ["The file has no header, so its columns count from 0."]
        return Dialect(delimiter, None, offset + (ends[first - 1] if first else 0), body, width, notes)
    is_given = source.header and source.skip_rows is not None
    top = first if is_given else _header_position(name, rows, ends, width, wanted, source.header)
    names = [re.sub(r"^# +", "", rows[top][0]), *rows[top][1:]]
    body = [row for row in rows[top + 1 :] if len(row) == len(names)]
    notes = [f"{top} line(s) above the header were skipped, from {rows[0][0]!r:.40} on."] if top else []
    return Dialect(delimiter, names, offset + ends[top], body, len(names), notes)


def _has_row_names(lines: list[str], rows: list[Record], width: int) -> bool:
    """R's write.table starts each line with a quoted row name, and gives that column no name."""
    names = {row[0] for row in rows[1:] if len(row) == width and row[-1].strip()}
    is_quoted = all(line.startswith('"') for line in lines[:3])
    return (
        is_quoted
        and len(rows[0]) == width - 1
        and len(names) > 0.5 * len(rows)
        and _is_names(rows[0], rows[1:])
    )


def _is_names(record: Record, below: list[Record]) -> bool:
    """Whether it is all words, above a row that is not."""
    return (
        _filled(record) == len(record) and not any(map(_is_value, record)) and any(map(_is_value, below[0]))
    )


def _filled(record: Record) -> int:
    return sum(bool(cell.strip()) for cell in record)


def _usual_width(rows: list[Record]) -> int:
    """On a tie the later rows win, since titles come first."""
    return Counter(map(len, reversed(rows))).most_common(1)[0][0]


def _delimiter(lines: list[str], decimal: str | None) -> str:
    """The one that splits most lines alike, the first among them."""

    def fit(delimiter: str) -> float:
        try:
            rows = [record for _, record in records(lines[:100], delimiter) if _filled(record)]
        except csv.Error:
            return 0
        if not rows or (width := _usual_width(rows)) == 1:
            return 0
        alike = [row for row in rows if len(row) == width]
        if delimiter == SPACE and not any(map(_holds_numbers, zip(*alike[1:] or alike, strict=True))):
            return 0  # one column of phrases
        if delimiter == decimal and len(rows[0]) == 1 and width == 2:
            return 0  # one column of decimal commas
        return len(alike) / len(rows) + 0.2 * (len(rows[0]) == width) - 0.1 * (delimiter == SPACE)

    best = max(_DELIMITERS + SPACE, key=fit)
    return best if fit(best) else ";" if decimal == "," else ","


def _is_value(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.strip()) or _DATE.fullmatch(cell.strip()))


def _is_gap(cell: str) -> bool:
    return cell.strip().lower() in NUMBER_GAPS


def _holds_numbers(cells: Iterable[str]) -> bool:
    marks = [_is_value(cell) for cell in itertools.islice(cells, 100) if not _is_gap(cell)]
    return bool(marks) and sum(marks) >= 0.9 * len(marks)


def _is_named(record: Record, wanted: set[str]) -> bool:
    keys = {name_key(column) for column in wanted if column and not column.isdigit()}
    return _filled(record) > 1 and not keys.isdisjoint(map(name_key, record))


def _header_position(
    name: str, rows: list[Record], ends: list[int], width: int, wanted: set[str], header: bool | None
) -> int:
    """The first row that names all columns but one, which may be an index."""
    last = [row for row in rows if len(row) == width][-20:]
    used = sum(bool(_filled(list(column))) for column in zip(*last, strict=True))
    for at, row in enumerate(rows[:_MOST_TITLE_LINES]):
        is_title = _filled(row) < used - (not row[0].strip())
        if len(row) != width or (
            is_title and _filled(row) <= max(2, used / 2) and not _is_named(row, wanted)
        ):
            continue
        # Group labels, each over several columns, stand above the names.
        if (
            is_title
            and len(rows) > at + 2
            and len(rows[at + 1]) == width
            and _is_names(rows[at + 1], rows[at + 2 :])
        ):
            return at + 1
        if not at:
            return 0
        above = rows[at - 1]
        # A header that is a name short is no title, unless a blank line or a comment sign sets it apart.
        is_apart = ends[at] > ends[at - 1] + 1 or above[0].startswith("#") or _is_named(row, wanted)
        body = [other for other in rows[at:] if len(other) == width]
        if not is_apart and _filled(above) >= max(2, used - 1):
            break
        if _is_named(row, wanted) or header or not _is_data(name, body):
            return at
        break
    if len(rows[0]) == width:
        return 0
    raise InputError(
        f"{name} starts with a line of {len(rows[0])} value(s), and most lines have {width}. Every line "
        "needs as many values as the header; check data.delimiter, and data.decimal for decimal commas. "
        "For lines above the table, set data.skip_rows."
    )


def _is_data(name: str, rows: list[Record]) -> bool:
    """Whether the first row is like the others. Refuses if it could as well be names."""
    top = [cell.strip() for cell in rows[0]]
    if len(rows) == 1:
        return 2 * sum(map(_is_value, top)) > len(top)
    may_recur = any(map(_is_value, top))  # else a copy may be the header of a second file
    others = [row for row in rows[1:] if may_recur or row != rows[0]] or rows[1:]
    below = [[cell.strip() for cell in column] for column in zip(*others, strict=True)]
    numeric = [at for at, cells in enumerate(below) if _holds_numbers(cells)]
    if any(not _is_value(top[at]) and not _is_gap(top[at]) for at in numeric):
        return False
    repeating = [
        top[at] in cells
        for at, cells in enumerate(below)
        if at not in numeric and top[at] and 2 * len(set(cells)) <= len(cells)
    ]
    values = {at: top[at] for at in numeric if _is_value(top[at])}
    if not values:
        return 2 * sum(repeating) > len(repeating) or all(map(list.__contains__, below, top))
    # pandas writes 0, 1, 2, ... as the header of a frame that has none.
    if list(values.values()) == list(map(str, range(len(values)))) and len(values) >= min(3, _filled(top)):
        return False
    strange = [_is_far(cell, below[at]) for at, cell in values.items()]
    if (
        _is_scale(list(values.values()))
        or 2 * sum(strange) > len(strange)
        or (repeating and not any(repeating))
    ):
        raise InputError(
            f"The first line of {name} could be data or names. Set data.header to false if it is data "
            "(columns are then numbered from 0), or to true if it is names."
        )
    return True


def _plain_numbers(cells: list[str]) -> list[float]:
    return [float(cell) for cell in cells if re.fullmatch(r"[-+]?\d+(\.\d*)?([eE][-+]?\d+)?", cell)]


def _is_year(number: float) -> bool:
    return number.is_integer() and 1900 <= number <= 2100


def _is_far(cell: str, others: list[str]) -> bool:
    own, rest = _plain_numbers([cell]), _plain_numbers(others)
    if not own or len(rest) < 5:
        return False
    if _is_year(own[0]) and not _is_year(statistics.median(rest) // 1):
        return True
    reach = max(rest) - min(rest)
    return not min(rest) - reach <= own[0] <= max(rest) + reach


def _is_scale(cells: list[str]) -> bool:
    """Years, or values in even steps such as wavelengths, can name columns."""
    numbers = _plain_numbers(cells)
    if len(numbers) > 1 and len(set(numbers)) == len(cells) and all(map(_is_year, numbers)):
        return True
    steps = {round(after - before, 9) for before, after in itertools.pairwise(numbers)}
    return len(numbers) == len(cells) > 2 and len(steps) == 1 and steps != {0}
