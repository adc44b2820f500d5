"""Remove what surrounds a table's data: padding, empty rows and a row of totals."""

from collections import Counter
from functools import reduce
from typing import Any

import pyarrow as pa
from pyarrow import compute

from gpudm.data.columns import is_blank, is_text
from gpudm.data.readers import ArrowTable
from gpudm.errors import InputError

_TOTAL_WORDS = ("total", "totals", "grand total", "sum")


def tidy(name: str, table: ArrowTable, wanted: set[str]) -> tuple[ArrowTable, list[str]]:
    """The table, and a note of each row left out. A `wanted` name is found in any letter case."""
    names = [column.strip() for column in table.column_names]
    absent = {column.casefold(): column for column in sorted(wanted - set(names))}
    names = [column if column in wanted else absent.get(column.casefold(), column) for column in names]
    kept = [
        at
        for at, column in enumerate(names)
        if column or compute.any(compute.invert(is_blank(table[at]))).as_py()
    ]
    table = table.rename_columns(names).select(kept)
    for column, count in Counter(table.column_names).items():
        if count > 1 and not column:
            raise InputError(
                f"{name} has {count} columns with no name. Name them or, if a title stands above the "
                "header, set data.skip_rows."
            )
        if count > 1:
            raise InputError(f"{name} has {count} columns named '{column}'. Give each its own name.")
    if not table.num_columns:
        return table, []
    notes = []
    blank = reduce(compute.and_, map(is_blank, table.columns))
    if count := compute.sum(blank).as_py():
        table = table.filter(compute.invert(blank))
        notes.append(f"{count} empty row(s) were left out.")
    if _ends_in_totals(name, table):
        table = table[:-1]
        notes.append("The last row holds the totals of the others, and was left out.")
    return table, notes


def _ends_in_totals(name: str, table: ArrowTable) -> bool:
    if table.num_rows < 3:
        return False
    word = next(filter(None, map(_total_word, table.columns)), None)
    numeric = [
        column
        for column in table.columns
        if (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)) and column[-1].is_valid
    ]
    if word is None:  # among few rows or columns, a sum can be chance
        return len(numeric) > 1 and table.num_rows > 10 and all(map(_ends_in_its_sum, numeric))
    if numeric and not any(map(_ends_in_its_sum, numeric)):
        raise InputError(
            f"The last row of {name} is marked '{word}', but does not add up the others. "
            "Delete it if it is a summary, or rename it if it is data."
        )
    return bool(numeric)


def _total_word(column: Any) -> str | None:
    last = column[-1].as_py() if is_text(column) else None
    is_total = last and last.strip(" :").lower() in _TOTAL_WORDS
    return last if is_total and compute.index(column, last).as_py() == len(column) - 1 else None


def _ends_in_its_sum(column: Any) -> bool:
    last, others = column[-1].as_py(), column[:-1].cast(pa.float64(), safe=False)
    is_sum = abs((compute.sum(others).as_py() or 0) - last) <= 1e-6 * abs(last)
    return bool(last and is_sum and compute.sum(compute.not_equal(others, 0)).as_py() > 1)
