"""The rows that a spreadsheet adds to its data: totals, subtotals, averages and closing remarks."""

import re
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from gpudm.backend import Array
from gpudm.data.infer.numbers import ParsedNumbers
from gpudm.data.io.cells import NUMERIC_NA, ArrowTable, Cells, as_mask, is_blank, is_numeric, is_text, matches
from gpudm.data.io.dialect import is_value
from gpudm.data.io.header import MOST_EXTRA_LINES
from gpudm.errors import InputError

_MOST_ROWS = 1 << 20  # that a spreadsheet holds
_CLOSING_ROWS, _COLUMNS_TRIED = 5, 8
_LEAST_TERMS = 8  # a sum of fewer can be chance
_NUMBER = re.compile(r"\W*\d[\d.,'\s]*(e[-+]?\d+)?\D{0,4}")
_TOTAL, _AVERAGE = r"(?i:(grand )?totals?|sum) ?:?", r"(?i:average|avg|mean) ?:?"


def closing_remarks(table: ArrowTable) -> list[int]:
    """The positions of last lines such as `Source: our accounts`."""
    count: int = table.num_rows
    while count > max(2, table.num_rows - MOST_EXTRA_LINES):
        first, *others = _cells_of(table, count - 1)
        if any(others) or not re.search(r"\w: |\w：|^[*©]|(\S+ +){3}\S", first):
            break
        count -= 1
    # In a table that is mostly empty, or of phrases and their labels, such a row is data.
    last = list(filter(None, _cells_of(table, count - 1))) if count else []
    is_data = len(last) < 2 or (table.num_columns == 2 and not is_value(last[0]))
    return [] if is_data else list(range(count, table.num_rows))


def summary_rows(name: str, table: ArrowTable) -> list[int]:
    """Their positions. A label alone proves nothing: the numbers must follow from the other rows."""
    if not 3 <= (count := table.num_rows) <= _MOST_ROWS:
        return []
    if subtotals := _subtotals(table):
        return subtotals
    for row in range(max(2, count - _CLOSING_ROWS), count):
        if _summarises(name, table, row, slice(0, row)):
            later = {at: _cells_of(table, at) for at in range(row + 1, count)}
            more = (at for at, cells in later.items() if "" in cells or _has(cells, f"{_TOTAL}|{_AVERAGE}"))
            return [row, *more]
    return [0] if _summarises(name, table, 0, slice(1, count)) else []


def _cells_of(table: ArrowTable, row: int) -> list[str]:
    cells = (column[row] for column in table.columns)
    return [str(cell).strip() if cell.is_valid else "" for cell in cells]


def _has(cells: list[str], label: str) -> bool:
    return any(map(re.compile(label).fullmatch, cells))


def _summarises(name: str, table: ArrowTable, row: int, others: slice) -> bool:
    cells = _cells_of(table, row)
    columns = _number_columns(table, cells)
    if _has(cells, _AVERAGE):
        known = ((one[others][np.isfinite(one[others])], one[row]) for one in map(_numbers, columns))
        return any(len(rest) > _LEAST_TERMS and np.isclose(rest.mean(), own, 0.002, 0) for rest, own in known)
    if _has(cells, _TOTAL):
        is_total = any(_terms(one[others], one[row]) for one in map(_numbers, columns))
        at = next(at for at, cell in enumerate(cells) if re.fullmatch(_TOTAL, cell))
        if not is_total and columns and row == len(table) - 1 and matches(table[at], _TOTAL).sum() == 1:
            raise InputError(
                f"The last row of {name} is marked '{cells[at]}', but does not add up the others. "
                "Delete it if it is a summary, or rename it if it is data."
            )
        return is_total
    window = max(_LEAST_TERMS, len(table) // 100)  # in a long table, a plain row seldom stands out of so many
    start = max(0, row - window)
    is_bare = all(map(is_value, cells))  # then only the numbers tell it from data, and all must fit exactly

    def terms_in(column: Any) -> int:
        near = abs(np.nan_to_num(_numbers(column[start : row + 1 if row else window])))
        stands_out = (near > near[row - start] / 1.2).sum() == 1  # which spares reading the whole column
        return _terms((numbers := _numbers(column))[others], numbers[row], is_bare) if stands_out else 0

    terms = list(map(terms_in, columns))
    return sum(terms) >= _LEAST_TERMS and (all(terms) or not is_bare)


def _subtotals(table: ArrowTable) -> list[int]:
    """The rows that are labelled or left empty as the last one is, if each adds up its group."""
    cells = _cells_of(table, len(table) - 1)
    labels = [at for at, cell in enumerate(cells) if "total" in cell.lower() and is_text(table[at])]
    empty = [as_mask(is_blank(table[at])) for at, cell in enumerate(cells) if not cell][:_COLUMNS_TRIED]
    rows = np.flatnonzero(matches(table[labels[0]], "(?i).*total.*") if labels else np.all(empty, axis=0))
    groups = [(after + 1, row) for after, row in pairwise([-1, *rows]) if after + 1 < row]
    if len(groups) > 1 and len(rows) <= len(groups) + 1:
        for numbers in map(np.nan_to_num, map(_numbers, _number_columns(table, cells))):
            if np.count_nonzero(numbers) > 2 * len(rows) + 2 and all(
                _terms(numbers[start:row], numbers[row], least=1) or not numbers[start : row + 1].any()
                for start, row in groups
            ):
                return list(rows)
    return []


def _number_columns(table: ArrowTable, cells: list[str]) -> list[Any]:
    """The first few that have a number in this row, the quickest first."""
    found = (column for column, cell in zip(table.columns, cells, strict=True) if _NUMBER.fullmatch(cell))
    return sorted((one for one in found if is_text(one) or is_numeric(one)), key=is_text)[:_COLUMNS_TRIED]


def _numbers(column: Any) -> Array:
    """A sign that could mark decimals or thousands is taken for thousands."""
    if not is_text(column):
        return column.cast(pa.float64(), safe=False).to_numpy()
    parsed = ParsedNumbers(Cells.of(column.fill_null("")), list(NUMERIC_NA))
    decimal = parsed.decimal or ("," if parsed.with_either_meaning(".").any() else ".")
    return parsed.values(decimal)[parsed.cells.index]


def _terms(others: Array, total: float, is_exact: bool = False, least: int = 2) -> int:
    """How many of the others make up the total; 0 if they do not. A sheet saves its numbers rounded."""
    others, slack = others[np.isfinite(others)], 1e-6 * abs(total)
    if not is_exact:
        unit = next(
            (10.0**-digits for digits in range(3) if (others[:99].round(digits) == others[:99]).all()), 1e-3
        )
        slack += min(0.01 * abs(total), 0.5 + 1.5 * unit * np.sqrt(len(others)))
    count = np.count_nonzero(others) if total and abs(others.sum() - total) <= slack < np.inf else 0
    return int(count) if count >= least else 0
