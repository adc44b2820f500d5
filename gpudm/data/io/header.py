"""Which of a text file's first rows are titles, names and units, by how they differ from their columns."""

import itertools
import re
import statistics
from collections import Counter
from typing import NamedTuple

from gpudm.data.io.cells import NUMERIC_NA, name_key
from gpudm.data.io.dialect import Record, filled, holds_values, is_value, usual_width
from gpudm.data.source import Source
from gpudm.errors import InputError

MOST_EXTRA_LINES = 30  # above a table, or below it


class Header(NamedTuple):
    names: list[str]  # positions, if the file has none
    n_lines: int  # before the first row of data
    sample: list[Record]  # the first rows of data
    used: int  # the columns after these are empty
    notes: list[str]


def fitted(record: Record, width: int, used: int) -> Record | None:
    """The record as `width` cells, if it has only empty ones too many or too few."""
    if len(record) >= used and not filled(record[width:]):
        return (record + [""] * (width - len(record)))[:width]
    return cells if len(cells := filled(record)) == width else None


def _is_word(cell: str) -> bool:
    return not (cell.lower() in NUMERIC_NA or is_value(cell) or re.fullmatch(r"[.*:]+", cell))


class _Columns:
    """What a sample's columns hold. Its lower rows decide, since the upper ones may be no data."""

    def __init__(self, rows: list[Record]) -> None:
        self._rows, self._copies = rows, Counter(map(tuple, rows))
        self.lower = list(zip(*self._rows[min(len(rows) // 2, MOST_EXTRA_LINES) :], strict=True))
        self.is_numeric = list(map(holds_values, self.lower))
        self._counts = list(map(Counter, zip(*self._rows, strict=True)))

    def recurs(self, row: Record, at: int) -> bool:
        """A copy of the whole row does not count, unless most are: it may be the header of a second file."""
        count, copies = self._counts[at][row[at]], self._copies[tuple(row)]
        return count > (1 if 2 * copies > len(self._rows) else copies)

    def values_in(self, row: Record) -> dict[int, str]:
        return {at: cell for at, cell in enumerate(row) if self.is_numeric[at] and is_value(cell)}

    def words_in(self, row: Record) -> list[int]:
        return [at for at, cell in enumerate(row) if _is_word(cell)]

    def misplaced(self, row: Record) -> list[int]:
        """The columns of numbers, or of a few categories, in which the row has a word of its own."""
        return [
            at
            for at in self.words_in(row)
            if (self.is_numeric[at] or 10 * len(set(self.lower[at])) <= len(self.lower[at]))
            and not self.recurs(row, at)
        ]

    def is_labels(self, names: Record, row: Record) -> bool:
        """Whether it has words where the others have data, and nothing in common with them."""
        if row and re.fullmatch("[-:=]+", "".join(row)):
            return True
        if self.words_in(row) and not any(name for name, cell in zip(names, row, strict=True) if cell):
            return True  # pandas names its index in a row of its own
        misplaced = [at for at in self.misplaced(row) if not re.fullmatch(r"[<>] ?[\d.,]+", row[at])]
        if self.values_in(row) or not misplaced:
            return False
        if any(self.recurs(row, at) for at in self.words_in(row) if row[at] != names[at]):
            return False
        if not any(self.is_numeric[at] for at in misplaced):  # a category may well be rare
            return len(misplaced) == len(row) > 2
        return len(misplaced) + (not row[0]) >= min(2, len(filled(row)))

    def is_names(self, name: str, row: Record) -> bool:
        """Refuses a row that could as well be names as data."""
        if len(self._rows) == 1:
            return 2 * sum(map(is_value, row)) <= len(row)
        values = self.values_in(row)
        over_numbers = [at for at in self.misplaced(row) if self.is_numeric[at]]
        fractions = sum("." in cell for cell in values.values())  # which are seldom names
        if 2 * len(over_numbers) >= max(1, len(values) + 4 * fractions):
            return True
        familiar = [
            self.recurs(row, at)
            for at in self.words_in(row)
            if not self.is_numeric[at] and 2 * len(self._counts[at]) <= len(self._rows) + 1
        ]
        if not values:
            is_common = all(self.recurs(row, at) for at in self.words_in(row))
            return not (is_common or 2 * sum(familiar) > len(familiar))
        cells = list(values.values())
        if cells == list(map(str, range(len(cells)))) and len(cells) >= min(3, len(filled(row))):
            return True  # as pandas names the columns of an array
        signs = (
            _is_series(cells)
            and not any(
                _is_series([other[at] for at in values]) for other in self._rows[-2:] if other != row
            ),
            2 * sum(_is_far(cell, self._counts[at]) for at, cell in values.items()) > len(values),
            bool(over_numbers or (familiar and not any(familiar))),
        )
        if sum(signs) == 1:
            raise InputError(
                f"The first line of {name} could be data or names. Set data.header to false if it is data "
                "(columns are then numbered from 0), or to true if it is names."
            )
        return any(signs)


def _numbers(cells: list[str]) -> list[float]:
    return [float(cell) for cell in cells if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", cell)]


def _is_year(number: float) -> bool:
    return number.is_integer() and 1900 <= number <= 2100


def _is_far(cell: str, counts: Counter[str]) -> bool:
    """From the column's other numbers: far outside their range, a year among amounts, or a date."""
    own, rest = _numbers([cell]), _numbers(list((counts - Counter([cell])).elements()))
    if len(rest) < 5 or not own:
        return len(rest) >= 5 and bool(re.search(r"\d[-/]\d", cell))
    reach = max(rest) - min(rest)
    is_lone_year = _is_year(own[0]) and not _is_year(statistics.median(rest) // 1)
    return is_lone_year or not min(rest) - reach <= own[0] <= max(rest) + reach


def _is_series(cells: list[str]) -> bool:
    """Years, days, or values in even steps such as wavelengths, can name columns."""
    if len(numbers := _numbers(cells)) < len(cells):
        return len(set(cells)) == len(cells) > 2 and all(re.search(r"\d[-/]\d", cell) for cell in cells)
    steps = {round(after - before, 9) for before, after in itertools.pairwise(numbers)}
    return (
        bool(steps) and 0 not in steps and (all(map(_is_year, numbers)) or len(steps) == 1 < len(cells) - 1)
    )


def _is_named(row: Record, wanted: set[str]) -> bool:
    """Whether it has a name that a config or a model asks for. A number may as well be a position."""
    keys = {name_key(column) for column in wanted if column and not column.isdigit()}
    is_all = "0" not in wanted and len(wanted.intersection(row)) == len(row)
    return len(filled(row)) > 1 and (is_all or not keys.isdisjoint(map(name_key, row)))


def find_header(
    name: str, records: list[tuple[int, Record]], source: Source, wanted: set[str], has_row_names: bool
) -> Header:
    """`records` are the file's first, each after the count of lines up to its end."""
    ends, raw = [end for end, _ in records], [[cell.strip() for cell in record] for _, record in records]
    width = usual_width(raw)
    used = max(max(at for at, cell in enumerate(row, 1) if cell) for row in raw if len(row) == width)
    if has_row_names and len(raw[0]) == width - 1 < used and 2 * len({row[0] for row in raw}) > len(raw) + 1:
        raw[0].insert(0, "")
    rows = [fitted(row, width, used) or [] for row in raw]
    first = next(at for at, row in enumerate(raw) if not row[0].startswith("#") or len(row) == width)
    columns = _Columns([row for row in rows[first:] if row])

    def is_names(at: int) -> bool:
        return source.header or _is_named(rows[at], wanted) or columns.is_names(name, rows[at])

    top = first
    if source.header is not False and not (source.header and source.skip_rows is not None):
        after_blank = [
            at for at in range(1, len(rows)) if ends[at] > ends[at - 1] + 1 + "".join(raw[at]).count("\n")
        ]
        found = _likeliest_names(rows, first, after_blank, columns, wanted)
        # A header that is a name short is no title.
        is_apart = found in after_blank or rows[found - 1] or len(filled(raw[found - 1])) < max(2, used - 1)
        is_titled = width > 3 and all(len(row) == 1 for row in raw[:found])  # even if it has no header
        if found > first and (
            is_titled or ((is_apart or columns.misplaced(rows[found])) and is_names(found))
        ):
            top = found
    if not rows[top]:
        raise InputError(
            f"{name} starts with a line of {len(raw[top])} value(s), and most lines have {width}. Every line "
            "needs as many values as the header; check data.delimiter, and data.decimal for decimal commas. "
            "For lines above the table, set data.skip_rows."
        )
    if source.header is False or not is_names(top):
        names, start = list(map(str, range(width))), top
        notes = ["The file has no header, so its columns count from 0."] * (source.header is None)
        notes += [f"{top - first} line(s) above the table were skipped."] * (top > first)
    else:
        # Between spaces, a row of units is short where the first columns have none.
        upper = (
            rows[at] or ([""] * (width - len(raw[at])) + raw[at]) * (len(raw[at]) in range(2, width))
            for at in range(top + 1, min(len(rows) - 1, (top + len(rows)) // 2 + 2))
        )
        below = list(itertools.takewhile(lambda row: columns.is_labels(rows[top], row), upper))
        names, start = _names(rows[top], rows[top - 1] if top else [], below), top + 1 + len(below)
        counts = {"line(s) above the header": top, "row(s) of units or labels under the header": len(below)}
        notes = [f"{count} {what} were skipped." for what, count in counts.items() if count]
    return Header(names, ends[start - 1] if start else 0, list(filter(None, rows[start:])), used, notes)


def _likeliest_names(
    rows: list[Record], first: int, after_blank: list[int], columns: _Columns, wanted: set[str]
) -> int:
    """The first row that names most columns, unless a fuller row of words follows or one is set apart."""
    in_use = sum(map(any, columns.lower))
    most = max(2, in_use // 2) + 1
    full = [
        at
        for at, row in enumerate(rows[first : first + MOST_EXTRA_LINES], first)
        if row and (len(filled(row)) >= min(in_use - (not row[0]), most) or _is_named(row, wanted))
    ]
    if not full:
        return first
    top = full[0]
    for at in full[1:]:
        is_fuller = at == top + 1 and len(set(filled(rows[at]))) > len(set(filled(rows[top])))
        is_apart = at in after_blank and top + 1 not in after_blank[:-1] and all(rows[at][1:in_use])
        if (is_fuller or is_apart) and rows[at] != rows[top] and columns.is_labels(rows[top], rows[at]):
            top = at
    return top


def _names(row: Record, above: Record, below: list[Record]) -> list[str]:
    """A name that repeats takes its group's label, and a missing one that of the row below or above."""
    names, counts = [re.sub(r"^# +", "", row[0]), *row[1:]], Counter(row)
    for at, name in enumerate(names):
        if name and counts[name] > 1:
            names[at] = " ".join(
                filled([*filled(above[: at + 1])[-1:], name, *(other[at] for other in below[:1])])
            )
        elif not name:
            others = [*below, above] if len(filled(above)) > 1 else below  # a lone cell above is a title
            names[at] = "".join(filled(other[at] for other in others)[:1])
    return names
