"""Remove what surrounds a table's data: padding, empty rows, repeated headers and a row of totals."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute

from gpudm.backend import Array
from gpudm.data.cells import NUMBER_GAPS, Cells, as_marks, is_blank, is_text
from gpudm.data.dialect import name_key
from gpudm.data.numbers import Written
from gpudm.data.readers import ArrowTable
from gpudm.data.spilling import taken
from gpudm.errors import InputError

_TOTAL_WORDS = ("total", "totals", "grand total", "sum")


def tidy(name: str, table: ArrowTable, wanted: set[str]) -> tuple[ArrowTable, Array, list[str]]:
    """The table, its rows' numbers, and a note of each row left out."""
    table = _with_clean_names(name, table, wanted)
    row_numbers, notes = np.arange(1, table.num_rows + 1), list[str]()
    if not table.num_columns:
        return table, row_numbers, notes
    for what, test in (("empty row(s)", _is_blank), ("repeat(s) of the header", _is_own_name)):
        if (marked := _in_every_column(table, test)) is not None:
            table, row_numbers = taken(table, np.flatnonzero(~marked)), row_numbers[~marked]
            notes.append(f"{marked.sum()} {what} were left out.")
    if _ends_in_totals(name, table):
        table, row_numbers = table[:-1], row_numbers[:-1]
        notes.append("The last row holds the totals of the others, and was left out.")
    return table, row_numbers, notes


def _with_clean_names(name: str, table: ArrowTable, wanted: set[str]) -> ArrowTable:
    """A `wanted` name is found in any letter case and spacing."""
    names = [column.strip() for column in table.column_names]
    absent = {name_key(column): column for column in sorted(wanted - set(names))}
    names = [column if column in wanted else absent.get(name_key(column), column) for column in names]
    # In a file without a header, too, a delimiter can end every line.
    may_be_padding = [not column for column in names]
    if names and names[-1] == str(len(names) - 1) and names[-1] not in wanted:
        may_be_padding[-1] = True
    kept = [at for at, may in enumerate(may_be_padding) if not (may and as_marks(is_blank(table[at])).all())]
    table = table.rename_columns(names).select(kept)
    for column, count in Counter(table.column_names).items():
        if count > 1 and not column:
            raise InputError(
                f"{name} has {count} columns with no name. Name them or, if a title stands above the "
                "header, set data.skip_rows."
            )
        if count > 1:
            raise InputError(f"{name} has {count} columns named '{column}'. Give each its own name.")
    return table


def _is_blank(name: str, column: Any) -> Array:
    return as_marks(is_blank(column))


def _is_own_name(name: str, column: Any) -> Array:
    if not is_text(column) or name.isdecimal():
        return np.zeros(len(column), bool)
    return as_marks(compute.equal(compute.utf8_lower(compute.utf8_trim_whitespace(column)), name.lower()))


def _in_every_column(table: ArrowTable, test: Callable[[str, Any], Array]) -> Array | None:
    """The rows that pass the `test` throughout, if any do. Columns of numbers rule them out soonest."""
    marked = np.ones(table.num_rows, bool)
    for name in sorted(table.column_names, key=lambda name: is_text(table[name])):
        marked &= test(name, table[name])
        if not marked.any():
            return None
    return marked


def _ends_in_totals(name: str, table: ArrowTable) -> bool:
    if table.num_rows < 3:
        return False
    word = next(filter(None, map(_total_word, table.columns)), None)
    sums = (
        is_sum
        for column in sorted(table.columns, key=is_text)
        if (is_sum := _ends_in_its_sum(column)) is not None
    )
    if word is None:  # among few rows or columns, a sum can be chance
        return table.num_rows > 10 and next(sums, False) and next(sums, False) and all(sums)
    if (found := list(sums)) and not any(found):
        raise InputError(
            f"The last row of {name} is marked '{word}', but does not add up the others. "
            "Delete it if it is a summary, or rename it if it is data."
        )
    return bool(found)


def _total_word(column: Any) -> str | None:
    last = column[-1].as_py() if is_text(column) else None
    is_total = last and last.strip(" :").lower() in _TOTAL_WORDS
    return last if is_total and compute.index(column, last).as_py() == len(column) - 1 else None


def _ends_in_its_sum(column: Any) -> bool | None:
    """None unless it holds numbers, also in its last row."""
    if is_text(column):
        if _written(column[-1:]).odd().any() or (written := _written(column)).odd().any():
            return None
        readings = [written.values(sign)[written.cells.index] for sign in written.decimal or ".,"]
    elif pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        readings = [column.cast(pa.float64(), safe=False).to_numpy()]
    else:
        return None
    return None if not np.isfinite(readings[0][-1]) else any(map(_adds_up, readings))


def _written(text: Any) -> Written:
    return Written(Cells.of(text.fill_null("")), list(NUMBER_GAPS))


def _adds_up(numbers: Array) -> bool:
    last, others = numbers[-1], numbers[:-1][np.isfinite(numbers[:-1])]
    return bool(last and abs(others.sum() - last) <= 1e-6 * abs(last) and np.count_nonzero(others) > 1)
