"""The rows that a spreadsheet adds to its data: totals, subtotals, averages and closing remarks."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from gpudm.backend import Array
from gpudm.data.infer.numbers import Written
from gpudm.data.io.cells import NUMBER_GAPS, Cells, as_words, is_text, matches
from gpudm.data.io.readers import ArrowTable
from gpudm.errors import InputError

MOST_CLOSING_ROWS = 10
_FEW_ROWS = 10  # among so few, a sum can be chance
_SUM = (
    "(grand )?totals?|total g[eé]n[eé]ral|totale|totaal|sum|summe|summa|suma|somme|gesamt(summe|ergebnis)?"
    "|ergebnis|итого|合计|总计|合計|總計|汇总|합계"
)
_TOTAL = f"(?i)({_SUM}) ?:?"
_SUBTOTAL = f"(?i)(.+ ({_SUM})|({_SUM}) .+|sub-?total.*|zwischensumme|小计|小計)"
_STATISTIC = (
    "(?i)(average|avg|mean|median|min(imum)?|max(imum)?|count|mittelwert|moyenne|promedio|平均值?) ?:?"
)


def without_remarks(table: ArrowTable) -> int:
    """The count of rows before any closing lines such as `Source: our accounts`."""
    count: int = table.num_rows
    while table.num_columns > 2 and count > max(2, table.num_rows - MOST_CLOSING_ROWS):
        first, *others = _cells_of(table, count - 1)
        if any(others) or not re.search(r"\w: |\w：|^[*©]|(\S+ +){3}\S", first):
            break
        count -= 1
    # In a table that is mostly gaps, such a row is data.
    return count if count and sum(map(bool, _cells_of(table, count - 1))) > 1 else len(table)


def summary_rows(name: str, table: ArrowTable) -> Array:
    """Their positions. A label alone proves nothing: the numbers must follow from the other rows."""
    if table.num_rows < 3:
        return np.zeros(0, int)
    last = table.num_rows - 1
    for column in filter(is_text, table.columns):
        if (rows := _labelled(name, table, column)) is not None:
            return rows
    cells = _cells_of(table, last)
    is_sparse = 2 * sum(map(bool, cells)) <= len(cells)
    sums = (
        any(_adds_up(numbers[:-1], numbers[-1], is_rounded=is_sparse) for numbers in readings)
        for readings in _number_columns(table, last)
    )
    is_sum = last >= _FEW_ROWS and next(sums, False) and (is_sparse or next(sums, False)) and all(sums)
    return np.array([last] if is_sum else [], int)


def _cells_of(table: ArrowTable, row: int) -> list[str]:
    cells = (column[row] for column in table.columns)
    return [str(cell).strip() if cell.is_valid else "" for cell in cells]


def _labelled(name: str, table: ArrowTable, column: Any) -> Array | None:
    """The summary rows that this column names, if it names the first or the last row so."""
    ends = as_words(name, pa.chunked_array([*column[:1].chunks, *column[-1:].chunks]))
    if not matches(ends, f"{_TOTAL}|{_SUBTOTAL}|{_STATISTIC}").any():
        return None
    cells, last = Cells.of(column.fill_null("")), len(column) - 1
    is_single = cells.counts == 1
    is_total = matches(cells.words, _TOTAL)
    totals = np.flatnonzero((is_total & is_single)[cells.index])
    statistics = np.flatnonzero((matches(cells.words, _STATISTIC) & is_single)[cells.index])
    statistics = statistics[statistics > last - MOST_CLOSING_ROWS]
    subtotals = np.flatnonzero(np.where(is_total, ~is_single, matches(cells.words, _SUBTOTAL))[cells.index])
    if not (len(subtotals) and _close_their_groups(table, subtotals)):
        subtotals = subtotals[:0]
    found = np.union1d(np.union1d(totals, statistics), subtotals)
    if len(subtotals):
        return found
    for row in found:
        fits = [
            any(_follows(np.delete(numbers, found), numbers[row], row in totals) for numbers in readings)
            for readings in _number_columns(table, row)
        ]
        if any(fits):
            return found
        if fits and row == last and row in totals:
            raise InputError(
                f"The last row of {name} is marked '{cells.word_at(last)}', but does not add up the others. "
                "Delete it if it is a summary, or rename it if it is data."
            )
    return None


def _close_their_groups(table: ArrowTable, rows: Array) -> bool:
    """Whether in some column each of the rows adds up those since the one before."""
    groups = list(zip(np.r_[0, rows[:-1] + 1], rows, strict=True))
    return any(
        np.count_nonzero(np.nan_to_num(numbers[: rows[-1]])) > 2 * len(rows)
        and all(_adds_up(numbers[start:row], numbers[row], is_rounded=True, least=0) for start, row in groups)
        for readings in _number_columns(table, rows[-1])
        for numbers in readings
    )


def _number_columns(table: ArrowTable, row: int) -> Iterator[list[Array]]:
    """Those with a number in this row, each in every way that it can be read. The quickest come first."""
    for column in sorted(table.columns, key=is_text):
        if is_text(column):
            cell = _written(column[row : row + 1])
            if not cell.is_like_number.any() or (written := _written(column)).odd().any():
                continue
            yield [written.values(sign)[written.cells.index] for sign in written.decimal or ".,"]
        elif pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
            numbers = column.cast(pa.float64(), safe=False).to_numpy()
            if np.isfinite(numbers[row]):
                yield [numbers]


def _written(text: Any) -> Written:
    return Written(Cells.of(text.fill_null("")), list(NUMBER_GAPS))


def _follows(others: Array, value: float, is_total: bool) -> bool:
    if is_total:
        return _adds_up(others, value, is_rounded=True)
    others = others[np.isfinite(others)]
    return len(others) >= _FEW_ROWS and abs(others.mean() - value) <= 0.002 * abs(value)


def _adds_up(others: Array, total: float, is_rounded: bool, least: int = 2) -> bool:
    """A sheet adds the full values, and saves them as it shows them: rounded."""
    others = others[np.isfinite(others)]
    slack = 1e-6 * abs(total)
    if is_rounded:
        unit = next((10.0**-digits for digits in range(3) if (others.round(digits) == others).all()), 1e-3)
        slack += min(0.01 * abs(total), 0.5 + 1.5 * unit * np.sqrt(len(others)))
    return bool(
        (total or not least) and abs(others.sum() - total) <= slack and np.count_nonzero(others) >= least
    )
