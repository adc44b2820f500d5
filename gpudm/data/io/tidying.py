"""Remove what surrounds a table's data: padding, empty rows, repeated headers, totals and remarks."""

from collections.abc import Callable
from typing import Any

import numpy as np
from pyarrow import compute

from gpudm.backend import Array
from gpudm.data.io.cells import ArrowTable, as_mask, is_blank, is_text, name_key
from gpudm.data.io.spilling import taken
from gpudm.data.io.summaries import rows_before_remarks, summary_rows
from gpudm.data.io.tables import some_rows
from gpudm.errors import InputError


def tidy(
    name: str, table: ArrowTable, wanted: set[str], is_whole: bool
) -> tuple[ArrowTable, Array, list[str]]:
    """The table, its rows' numbers, and a note of each row left out. Only whole rows can be judged."""
    table = _with_clean_names(name, table, wanted)
    row_numbers, notes = np.arange(1, table.num_rows + 1), list[str]()
    if not table.num_columns or not is_whole:
        return table, row_numbers, notes
    for what, test in (("empty row(s)", _is_blank), ("repeat(s) of the header", _is_own_name)):
        if (marked := _in_every_column(table, test)) is not None:
            table, row_numbers = taken(table, np.flatnonzero(~marked)), row_numbers[~marked]
            notes.append(f"{marked.sum()} {what} were left out.")
    if (count := rows_before_remarks(table)) < table.num_rows:
        notes.append(
            f"{len(table) - count} closing remark(s) were left out: {some_rows(row_numbers[count:])}."
        )
        table, row_numbers = table[:count], row_numbers[:count]
    if rows := summary_rows(name, table):
        notes.append(f"{len(rows)} total(s) or average(s) were left out: {some_rows(row_numbers[rows])}.")
        kept = np.delete(np.arange(table.num_rows), rows)
        table, row_numbers = taken(table, kept), row_numbers[kept]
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
    kept = [at for at, may in enumerate(may_be_padding) if not (may and as_mask(is_blank(table[at])).all())]
    if sum(not names[at] for at in kept) > 1:
        names = [column or f"Unnamed: {at}" for at, column in enumerate(names)]
    table = table.rename_columns(names).select(kept)
    places = {column: table.schema.get_all_field_indices(column) for column in table.column_names}
    for column, (first, *others) in places.items():
        if not all(table[first].equals(table[at]) for at in others):  # a join writes its key twice
            raise InputError(
                f"{name} has {1 + len(others)} columns named '{column}'. Give each its own name."
            )
    return table.select([first for first, *_ in places.values()])


def _is_blank(name: str, column: Any) -> Array:
    return as_mask(is_blank(column))


def _is_own_name(name: str, column: Any) -> Array:
    if not is_text(column) or name.isdecimal():
        return np.zeros(len(column), bool)
    return as_mask(compute.equal(compute.utf8_lower(compute.utf8_trim_whitespace(column)), name.lower()))


def _in_every_column(table: ArrowTable, test: Callable[[str, Any], Array]) -> Array | None:
    """The rows that pass the `test` throughout, if any do. Columns of numbers rule them out soonest."""
    marked = np.ones(table.num_rows, bool)
    for name in sorted(table.column_names, key=lambda name: is_text(table[name])):
        marked &= test(name, table[name])
        if not marked.any():
            return None
    return marked
