"""How a text file's lines divide into cells."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from gpudm.data.io.cells import NUMERIC_NA

SPACE = " "
DELIMITERS = "\t;|,"  # on a tie the comma loses, since numbers and names hold commas too
_VALUE = re.compile(
    r"[-+(]?[$€£]?[.,]?\d[\d.,' ]*([eE][-+]?\d+)?[%)]?|\d{1,4}[-/]\d\d?[-/]\d{1,4}([ T].*)?|\d+:\d\d[\d:.]*"
)
_LONGEST_CELL = 1 << 24

Record = list[str]


class Dialect(NamedTuple):
    delimiter: str
    is_aligned: bool = False  # a run of delimiters counts as one

    def records(self, lines: Iterable[str], strict: bool = False) -> Iterator[tuple[int, Record]]:
        """Each record, after the count of lines read up to its end. Between spaces, `#` starts a comment."""
        if self.delimiter == SPACE:
            lines = ("" if line.lstrip()[:1] == "#" else line.replace("\t", SPACE).strip() for line in lines)
        csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=strict)
        for record in reader:
            cells = filled(record) if self.is_aligned else record
            yield reader.line_num, _with_one_label(cells) if self.delimiter == SPACE else cells


def _with_one_label(record: Record) -> Record:
    """Numbers that end in several words, as ELKI writes them, have one label."""
    if len(record) < 4 or not (record[-1].endswith("]") and record[-2].endswith("]")):
        return record
    count = len(list(itertools.takewhile(is_value, record)))
    return [*record[:count], SPACE.join(record[count:])]


def filled(record: Iterable[str]) -> Record:
    return [cell for cell in record if cell.strip()]


def is_value(cell: str) -> bool:
    """Whether it is a number, a date or a time, by its look."""
    return bool(_VALUE.fullmatch(cell.strip()))


def holds_values(cells: Iterable[str]) -> bool:
    """Whether most cells are values, or most distinct cells: a mark for a missing value recurs."""
    known = [cell for cell in itertools.islice(cells, 100) if cell.strip().lower() not in NUMERIC_NA]
    return any(2 * sum(map(is_value, some)) > len(some) for some in (known, set(known)))


def usual_width(rows: list[Record]) -> int:
    """On a tie the later rows win, since titles come first."""
    return Counter(map(len, reversed(rows))).most_common(1)[0][0]


def detect_dialect(lines: list[str], delimiter: str | None, decimal: str | None) -> Dialect:
    """The one that splits most lines alike, the first among them."""
    is_padded = sum(bool(re.search(r"\d  +[\d-]", line)) for line in lines[:100]) > 0.8 * len(lines[:100])
    bias = 0.1 if is_padded else -0.1  # spaces lose a tie, unless runs of them part the numbers

    def fit(dialect: Dialect) -> float:
        rows = []
        with suppress(csv.Error):
            rows = [record for _, record in dialect.records(lines[:100]) if filled(record)]
        if not rows or (width := usual_width(rows)) == 1:
            return 0
        alike = [row for row in rows if len(row) == width]
        if dialect.delimiter == SPACE and not any(map(holds_values, zip(*alike[1:] or alike, strict=True))):
            return 0  # one column of phrases
        if dialect.delimiter == decimal and len(rows[0]) == 1 and width == 2:
            return 0  # one column of decimal commas
        return len(alike) / len(rows) + 0.2 * (len(rows[0]) == width) + bias * (dialect.delimiter == SPACE)

    candidates = [Dialect(one) for one in delimiter or DELIMITERS + SPACE]
    best = max([*candidates, *[Dialect("\t", True)] * (Dialect("\t") in candidates)], key=fit)
    return best if fit(best) else Dialect(delimiter or (";" if decimal == "," else ","))
